"""The bridge: carrying events between the shared log and the workspace that anvil keeps under HOME."""
