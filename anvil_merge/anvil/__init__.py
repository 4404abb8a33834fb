"""What exists only because released anvil must be able to open the log."""
