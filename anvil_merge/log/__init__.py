"""Lines, ids, order and locking. This package knows bytes, and nothing of tasks."""
