"""The fold from events to state, and reconciliation. Pure: no file, clock or randomness."""
