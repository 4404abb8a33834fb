"""The reads. Each is a function of a store or of its projection, and returns one of the types in results.py."""
