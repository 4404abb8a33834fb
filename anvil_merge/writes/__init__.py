"""The writes. Each is a function that checks a request and adds its events to a transaction."""
