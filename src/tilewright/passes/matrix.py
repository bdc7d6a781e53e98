"""How the matrix unit is fed. The cost model and the block lowering agree through these rules."""

from typing import Any

import numpy as np

from tilewright.ir.dtypes import DType
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.machine import Machine
from tilewright.passes import access

# How many distant rows the hardware prefetcher can follow at once.
STREAMED_ROWS = 8
# Terms this many bytes apart fall into few cache sets, and defeat that prefetcher.
FAR_BYTES = 1024
# With fewer terms at once, loading and storing the sums would show.
LEAST_DEPTH = 256


def depth(columns: Any, dtype: DType, machine: Machine) -> Any:
    """The most terms of a sum to take at once, so that so many `columns` of them stay in private memory."""
    return np.maximum(LEAST_DEPTH, machine.largest_private.size // (2 * columns * dtype.itemsize))


def is_scattered(factor: Element, contraction: Assign) -> bool:
    """Whether successive terms of the sum lie far apart."""
    return (
        min(access.stride(factor, variable) for variable in contraction.over) * factor.dtype.itemsize
        >= FAR_BYTES
    )


def repays_packing(factor: Element, contraction: Assign, uses: Any, machine: Machine) -> Any:
    """Whether to copy a factor that could be read in place, if each element has so many `uses` (or an array of them)."""
    return is_scattered(factor, contraction) and uses > 3 * machine.matrix_tile[0]
