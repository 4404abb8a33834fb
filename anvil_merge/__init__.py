"""Merge, replay and guard anvil's event log. `anvil_merge.api` is the Python interface."""

__version__ = "0.2.0"
