"""The actions, the fold that applies them, who wins, and snapshots. Nothing here reads a file or a clock."""
