"""Exchanging events between the shared log and its peers: the state branch, anvil's workspace and tracked logs."""
