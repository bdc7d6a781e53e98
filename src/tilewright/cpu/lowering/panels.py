"""Brings a contraction with a packed factor into the form that the panel routine takes.

Afterwards its value is `multiply(a, b)` on two plain elements, each perhaps under a widening cast. `b` is
packed along the last of `axes`, and `a` is contiguous along the last of `over`.
"""

import math

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I16, DType
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages import access, matrix, staging

# Pairs take about a cycle for each element to pack, and each row then saves a thirtieth of one.
LEAST_ROWS_FOR_PAIRS = 48
MOST_PAIRS_AT_ONCE = 1024


def in_pairs(stage: Assign) -> tuple[Assign, Var, Assign] | None:
    """A sum of short integers, of symbolic length, as its odd term and a loop over runs of pairs."""
    term = stage.over[-1]
    if len(stage.over) > 1 or isinstance(term.size, int) or not matrix.has_short_factors(stage):
        return None
    if matrix.packed_factor(stage) or (
        matrix.takes_pairs(stage) and sym.most(term.size) <= access.LARGEST_PADDED
    ):
        return None
    pairs = term.size // 2
    step = Var("c", sym.ceil_divide(pairs, MOST_PAIRS_AT_ONCE))
    odd = Var(term.name, sym.minimum(1, term.size % 2))
    run = Var(term.name, 2 * sym.minimum(MOST_PAIRS_AT_ONCE, pairs - step * MOST_PAIRS_AT_ONCE))
    last = stage.reindexed({term: 2 * pairs + odd}, {term: (odd,)}).replace(kind="reduce").renewed()
    paired = stage.reindexed({term: 2 * MOST_PAIRS_AT_ONCE * step + run}, {term: (run,)})
    return last, step, paired.replace(resume=1)


def with_panels(stage: Assign, lane: Var, machine: Machine) -> tuple[list[Assign], Assign] | None:
    """The copies that come first, and the stage. None unless the panel routine suits it."""
    copies: list[Assign] = []
    if stored := _worth_packing_as(stage, lane, machine):
        fill, stage = _packed(stage, lane, stored, machine)
        copies.append(fill)
    if not _is_aligned(stage, lane, machine):
        return None
    a, b = access.factors(stage)
    if matrix.narrowest(b).dtype == I16:
        a = ex.cast(a, I16)
    if not isinstance(a, Element) or not _is_read_in_place(a, stage):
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


def _worth_packing_as(stage: Assign, lane: Var, machine: Machine) -> DType | None:
    """The type in which to pack the factor with the lanes on the way, if the panel routine repays that."""
    if (
        matrix.packed_factor(stage)
        or lane in stage.over
        or not all(sym.at_most(1, v.size) for v in stage.over)
    ):
        return None
    a, b = stage.value.children
    rows = access.points(access.own_variables(stage)[0])
    stored = (
        I16
        if rows >= LEAST_ROWS_FOR_PAIRS and matrix.takes_pairs(stage)
        else b.dtype
        if _has_windows(a, stage)
        else None
    )
    most = math.prod(sym.most(variable.size) for variable in access.used(b, stage))
    return stored if stored and most * stored.itemsize <= machine.shared.size // machine.cores else None


def _has_windows(a: Expr, stage: Assign) -> bool:
    """The other routines would take an image's windows a row and a tap at a time, or need a copy."""
    is_image = len(stage.over) > 1 and len(access.own_variables(stage)[0]) > 1
    return is_image and isinstance(a, Element) and _is_read_in_place(a, stage)


def _is_read_in_place(a: Element, stage: Assign) -> bool:
    return staging.is_linear(a, stage.variables) and a.step(stage.over[-1]) == 1


def _packed(stage: Assign, lane: Var, stored: DType, machine: Machine) -> tuple[Assign, Assign]:
    """The statement that packs `b`, and the stage on that copy."""
    (a, b), together = access.factors(stage), matrix.terms_together(stored)
    batch, panel = [v for v in stage.axes if v in b.free and v is not lane], machine.panel(b.dtype)
    index = matrix.packed_index(batch, lane, stage.over, stored, panel)
    shape = (*(sym.most(entry) + 1 for entry in index[:-2]), panel, together)
    packed = Element(Buffer("packed", "local", stored, shape, sym.dense_strides(shape), packed=True), index)
    fill, term = staging.copy(packed, ex.cast(b, stored), stage), stage.over[-1]
    if together > 1:
        pair, half = Var(term.name, term.size // together), Var("half", together)
        fill = fill.reindexed({term: together * pair + half}, {term: (pair, half)})
    return fill, stage.replace(value=ex.apply("multiply", a, ex.cast(packed, b.dtype)))
