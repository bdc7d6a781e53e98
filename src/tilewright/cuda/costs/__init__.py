"""The cycles that a GPU takes over a group, for many tile sizes at once."""

from tilewright.cuda.costs.estimate import estimate

__all__ = ["estimate"]
