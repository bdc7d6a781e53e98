"""Runs task graphs natively.

A wave is data (`tables`) that shared, generated routines walk: in order on the caller's thread
(`sequential`), or on several threads at once (`sharing`) that a `pool` supplies. A program that is more
than one fixed wave gets code of its own to steer them (`control`). All generated code may call the
`services`. `executable` puts these together with a program's blocks, and for a profile with `timing`.
"""
