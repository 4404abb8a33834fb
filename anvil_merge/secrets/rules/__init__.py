"""What counts as a secret. `rule` defines the type, and `catalogue` lists every built-in rule."""
