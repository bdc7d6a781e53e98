"""Brings a contraction with a packed factor into the form that the panel routine takes.

Afterwards its value is `multiply(a, b)` on two plain elements, each perhaps under a widening cast. `b` is
packed along the last of `axes`, and `a` is contiguous along the last of `over`.
"""

import math

import numpy as np

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I16, I32
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes import access, matrix, staging

# Pairs take about a cycle for each element to pack, and each row then saves a thirtieth of one.
LEAST_ROWS_FOR_PAIRS = 48


def with_panels(stage: Assign, lane: Var, machine: Machine) -> tuple[list[Assign], Assign] | None:
    """The copies that come first, and the stage. None unless the panel routine suits it."""
    copies: list[Assign] = []
    if not matrix.packed_factor(stage) and _repays_pairs(stage, lane, machine):
        fill, stage = _in_pairs(stage, lane, machine)
        copies.append(fill)
    if not _is_aligned(stage, lane, machine):
        return None
    a, b = access.factors(stage)
    if matrix.narrowest(b).dtype == I16:
        a = ex.cast(matrix.narrowest(a), I16)
    if not isinstance(a, Element) or not staging.is_linear(a, stage.variables) or a.step(stage.over[-1]) != 1:
        rows = staging.local("rows", a.dtype, access.used(a, stage), stage)
        a, copies = rows, [*copies, staging.copy(rows, a, stage)]
    axes = tuple(staging.innermost(stage.axes, lane))
    return copies, stage.replace(axes=axes, value=ex.apply("multiply", ex.cast(a, b.dtype), b))


def _is_aligned(stage: Assign, lane: Var, machine: Machine) -> bool:
    """Whether a factor is packed, and the tile starts at the start of a panel and holds whole pairs."""
    if (packed := matrix.packed_factor(stage)) is None:
        return False
    *_, column, half = packed.index
    together = matrix.terms_together(packed.dtype)
    starts = column == lane % machine.panel(stage.value.dtype) and half == stage.over[-1] % together
    return starts and sym.known_divisor(stage.over[-1].size) % together == 0


def _repays_pairs(stage: Assign, lane: Var, machine: Machine) -> bool:
    """Whether to pack narrow integers on the way, for the instruction that multiplies two at once."""
    factors = access.factors(stage)
    if stage.value.dtype != I32 or lane in stage.over or sym.known_divisor(stage.over[-1].size) % 2:
        return False
    wide = access.used(max(factors, key=lambda factor: lane in factor.free), stage)
    most = math.prod(sym.most(variable.size) for variable in wide)
    return (
        all(np.can_cast(matrix.narrowest(factor).dtype, I16) for factor in factors)
        and most * I16.itemsize <= machine.shared.size // machine.cores
        and all(sym.at_most(1, variable.size) for variable in stage.over)
        and access.points(v for v in stage.axes if v not in wide) >= LEAST_ROWS_FOR_PAIRS
    )


def _in_pairs(stage: Assign, lane: Var, machine: Machine) -> tuple[Assign, Assign]:
    """The statement that packs the factor with the lanes, and the stage on that copy."""
    a, b = sorted(access.factors(stage), key=lambda factor: lane in factor.free)
    batch, panel = [v for v in stage.axes if v in b.free and v is not lane], machine.panel(I32)
    index = matrix.packed_index(batch, lane, stage.over, I16, panel)
    shape = (*(sym.most(entry) + 1 for entry in index[:-2]), panel, 2)
    packed = Element(Buffer("pairs", "local", I16, shape, sym.dense_strides(shape), packed=True), index)
    term = stage.over[-1]
    pair, half = Var(term.name, term.size // 2), Var("half", 2)
    fill = staging.copy(packed, ex.cast(matrix.narrowest(b), I16), stage)
    return (
        fill.reindexed({term: 2 * pair + half}, {term: (pair, half)}),
        stage.replace(value=ex.apply("multiply", a, ex.cast(packed, I32))),
    )
