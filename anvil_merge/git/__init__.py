"""Everything that asks or configures git."""
