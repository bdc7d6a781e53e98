"""Tilewright, reached in other ways than by NumPy arrays of the sizes that it was compiled for."""
