"""Runs task graphs natively.

A program is data (`tables`) that shared, generated routines walk: in order on the caller's thread
(`sequential`), or on several threads at once (`sharing`) that a `pool` supplies. `executable` puts
these together with a program's blocks.
"""
