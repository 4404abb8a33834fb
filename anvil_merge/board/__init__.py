"""The board: one HTML file that shows who is on what, what is stuck, and what waits for a person."""
