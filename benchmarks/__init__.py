"""Tilewright raced against other tensor libraries: `python -m benchmarks --help`."""
