"""The secret gate."""
