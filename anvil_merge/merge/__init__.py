"""The three-way merge, its fast paths, reconciliation and the driver. Nothing here reads a file or a clock."""
