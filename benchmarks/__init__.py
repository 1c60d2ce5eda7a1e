"""Measurements on real code. Each module is a command: `python -m benchmarks.NAME`."""
