"""The NumPy front end: runs a function on tracers, and records a tensor-level graph."""
