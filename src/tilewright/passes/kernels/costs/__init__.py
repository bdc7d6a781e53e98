"""The cost model: estimates a group's cycles for many tile sizes at once.

Sizes are NumPy arrays that broadcast against each other, so each formula reads as if for one tiling.
"""

from tilewright.passes.kernels.costs.estimate import estimate
from tilewright.passes.kernels.costs.tilings import Amount, Schedule, Tilings

__all__ = ["Amount", "Schedule", "Tilings", "estimate"]
