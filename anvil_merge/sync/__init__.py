"""Shared state: one live log for the clone, carried on the branch `anvil-state`."""

BRANCH = "anvil-state"
