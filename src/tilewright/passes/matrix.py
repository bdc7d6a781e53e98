"""How the matrix unit is fed. The cost model and the block lowering agree through these rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.ir.dtypes import DType
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes import access

# How many distant rows the hardware prefetcher can follow at once.
STREAMED_ROWS = 8
# Terms this many bytes apart fall into few cache sets, and defeat that prefetcher.
FAR_BYTES = 1024
# With fewer terms at once, loading and storing the sums would show.
LEAST_DEPTH = 256
SHORTEST_RUN = 48


def depth(columns: Any, dtype: DType, machine: Machine) -> Any:
    """The most terms of a sum to take at once, so that so many `columns` of them stay in private memory."""
    return np.maximum(LEAST_DEPTH, machine.largest_private.size // (2 * columns * dtype.itemsize))


def is_scattered(factor: Element, contraction: Assign) -> bool:
    """Whether successive terms of the sum lie far apart."""
    return (
        min(access.stride(factor, variable) for variable in contraction.over) * factor.dtype.itemsize
        >= FAR_BYTES
    )


def has_long_runs(factor: Element, over: Sequence[Var]) -> bool:
    """Whether a sum's terms come at even steps: all of them, or enough for a call of the matrix unit."""
    run = [over[-1]]
    for outer in reversed(over[:-1]):
        if (step := factor.step(run[-1])) is None or factor.step(outer) != step * run[-1].size:
            return access.points(run) >= SHORTEST_RUN
        run.append(outer)
    return True


def repays_packing(factor: Element, contraction: Assign, uses: Any, machine: Machine) -> Any:
    """Whether to copy a factor that could be read in place. `uses` counts those of each element."""
    return is_scattered(factor, contraction) and uses > 3 * machine.matrix_tile[0]
