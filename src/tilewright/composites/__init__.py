"""Everyday tensor operations, as plain functions over the primitives of `tilewright.ir.tensor`.

Every front end shares them. Operands broadcast but are never promoted, because each front end has its own
rules for that, and axes are never negative. Operands that don't fit raise ValueError or IndexError.
"""
