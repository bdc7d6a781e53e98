"""How the matrix unit is fed. The cost model and the block lowering agree through these rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.ir import expressions as ex
from tilewright.ir import ranges
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I16, I32, DType, is_bfloat16
from tilewright.ir.expressions import Apply, Element, Expr
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.stages import access

# How many distant rows the hardware prefetcher can follow at once.
STREAMED_ROWS = 8
# Terms this many bytes apart fall into few cache sets, and defeat that prefetcher.
FAR_BYTES = 1024
# With fewer terms at once, loading and storing the sums would show.
LEAST_DEPTH = 256
SHORTEST_RUN = 48
# Memory delivers no faster along more long runs than this.
MOST_PANELS_AT_ONCE = 3
# Below this many multiply-adds, or terms in each sum, calling the matrix unit costs more than it saves.
LEAST_PRODUCTS, LEAST_TERMS = 512, 4
# Up to FEW_ROWS, weights are best read where they are. With MANY_ROWS, the time to pack them hardly shows.
FEW_ROWS, MANY_ROWS = 12, 120


def depth(columns: Any, dtype: DType, machine: Machine) -> Any:
    """The most terms of a sum to take at once, so that so many `columns` of them stay in private memory."""
    return np.maximum(LEAST_DEPTH, machine.largest_private.size // (2 * columns * dtype.itemsize))


def term_bytes(factor: Element, contraction: Assign) -> float:
    """How far apart successive terms of the sum lie."""
    return min(access.stride(factor, variable) for variable in contraction.over) * factor.dtype.itemsize


def is_scattered(factor: Element, contraction: Assign) -> bool:
    return term_bytes(factor, contraction) >= FAR_BYTES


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


def changing_rows(contraction: Assign, machine: Machine) -> list[Var]:
    """The rows that meet a large matrix of weights, if their number may be another at each call."""
    sides = access.own_variables(contraction)
    if not all(sides) or sum(map(len, sides)) < len(contraction.axes):
        return []
    for rows, weights in zip(sides, reversed(access.factors(contraction)), strict=True):
        buffers = (part.buffer for part in ex.walk([weights]) if isinstance(part, Element))
        is_large = any(b.space != "local" and b.typical_bytes > 4 * machine.nearest.size for b in buffers)
        if is_large and any(sym.changes_by_call(row.size) for row in rows):
            return rows
    return []


def narrowest(factor: Expr) -> Expr:
    """The factor before any casts that keep every value."""
    match factor:
        case Apply("cast", (source,)) if np.can_cast(source.dtype, factor.dtype):
            return narrowest(source) if source.dtype.itemsize < factor.dtype.itemsize else factor
    return factor


def takes_pairs(contraction: Assign) -> bool:
    """Whether it can use the instruction that multiplies two pairs of int16 and adds the products."""
    return sym.known_divisor(contraction.over[-1].size) % 2 == 0 and has_short_factors(contraction)


def has_short_factors(contraction: Assign) -> bool:
    factors = access.factors(contraction)
    return contraction.value.dtype == I32 and all(ranges.within(ranges.value_range(f), I16) for f in factors)


def terms_together(stored: DType) -> int:
    """How many successive terms of a packed column share one lane of a vector."""
    return 2 if stored == I16 or is_bfloat16(stored) else 1


def packed_index(
    batch: Sequence[Var], column: Var, over: Sequence[Var], stored: DType, panel: int
) -> tuple[Int, ...]:
    """Where a packed buffer has an element. A panel's terms follow each other in memory."""
    together = terms_together(stored)
    return *batch, column // panel, *over[:-1], over[-1] // together, column % panel, over[-1] % together


def packed_factor(contraction: Assign) -> Element | None:
    return next((load for load in contraction.loads if load.buffer.packed), None)


def packed_column(contraction: Assign) -> Var | None:
    """The variable that a packed factor has along its panels."""
    if (packed := packed_factor(contraction)) is None:
        return None
    return next((v for v in contraction.axes if v in sym.free(packed.index[-2])), None)


def panels_at_once(rows: Any, machine: Machine) -> Any:
    """How many panels the registers can take side by side, where there are few rows."""
    return np.clip(machine.matrix_tile[0] // rows, 1, MOST_PANELS_AT_ONCE)
