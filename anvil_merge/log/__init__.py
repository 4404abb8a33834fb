"""The log as bytes: lines, ids, order, locking and the three-way merge."""
