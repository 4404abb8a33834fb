"""Whole processes, timed side by side. Run `benchmarks/run.sh`."""
