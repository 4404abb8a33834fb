"""Registering the driver and hooks in a clone, repairing them, and checking them."""
