"""share and sync."""
