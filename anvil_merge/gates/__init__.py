"""The secret gates of a commit, a push and a publish."""
