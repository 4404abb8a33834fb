"""`import`: reading another tool's task list, and adding its issues as tasks and features."""
