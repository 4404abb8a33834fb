"""What the rest of the clone knows: its other worktrees, its branches and its remote-tracking branches.

places.py lists them, commit_logs.py reads their logs from git, and ancestry.py finds what was reverted. line_cache.py
keeps each log as a set of line numbers, so that none is read twice. merged_view.py projects what a merge of them all
would hold. Nothing here writes to a worktree's log or projection, or uses the network.
"""
