"""What every clone does after a purge: follow the new history, and remove its own copies of the secret."""
