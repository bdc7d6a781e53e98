"""The differential fuzzer: writes random scripts, and compares each target with NumPy on them.

A script defines `program`, `arguments(draw)`, the `CALLS` to make and the `OPTIONS` to compile with.
docs/correctness.md has the commands.
"""
