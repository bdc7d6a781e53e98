"""Rewrites values into the types and operators that the vector unit has."""
