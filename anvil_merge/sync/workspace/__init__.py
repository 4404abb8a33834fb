"""The bridge between anvil's own workspace, in local mode, and the clone's shared log. Start at `exchange`."""
