"""Decides which locals stay in registers, and how many points each statement takes at a time.

A local in registers is one Triton tensor, so a statement that touches it takes all of it at once. The
other locals are in global memory, and any variable that no register fixes can be looped over in chunks.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from tilewright.cuda import factors
from tilewright.cuda.lowering.scatters import is_atomic
from tilewright.cuda.lowering.windows import walkers
from tilewright.cuda.sizes import CHUNK, LARGEST_FACTOR, LARGEST_TILE, LEAST_TERMS, padded, padded_points
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F32
from tilewright.ir.statements import Assign, Statement, assignments, buffers_of, walk
from tilewright.ir.symbolic import Var
from tilewright.passes.stages import access

# The side of a product whose size nothing fixes, and the points of a scatter that are compared in pairs.
PRODUCT_SIDE, ORDERED_POINTS = 128, 64

Lanes: TypeAlias = dict[Var, int]


class Shape(NamedTuple):
    """`lanes` has a statement's variables, outermost first, and how many points of each it takes at once."""

    lanes: Lanes
    is_dot: bool = False

    def points(self, variables: Iterable[Var]) -> int:
        return _points(self.lanes, variables)


class Placement(NamedTuple):
    registers: set[Buffer]
    shapes: dict[Assign, Shape]


def place(body: Sequence[Statement]) -> Placement:
    locals = [b for b in buffers_of(body) if b.space == "local" and padded_points(b.shape) <= LARGEST_TILE]
    registers = set(locals) - {b for statement in walk(body) for b in _addressed(statement)}
    while True:
        shapes = {stage: _shape(stage, registers) for stage in assignments(body)}
        if not (stuck := [stage for stage, shape in shapes.items() if shape is None]):
            return Placement(registers, {stage: shape for stage, shape in shapes.items() if shape})
        held = (buffer for buffer in buffers_of(stuck[:1]) if buffer in registers)
        registers.remove(max(held, key=lambda buffer: padded_points(buffer.shape)))


def _addressed(statement: Statement) -> Iterable[Buffer]:
    """The buffers of which it takes anything but the whole, in order."""
    if isinstance(statement, Assign) and statement.kind == "scatter":
        yield statement.target.buffer
    for element in statement.accesses:
        variables = walkers(element, statement)
        if variables is None or not all(
            (entry == 0 and padded(size) == 1)
            if v is None
            else (entry is v and padded(v.size) <= padded(size))
            for v, entry, size in zip(variables, element.index, element.buffer.shape, strict=True)
        ):
            yield element.buffer


def _points(lanes: Lanes, variables: Iterable[Var]) -> int:
    return math.prod(lanes.get(variable, 1) for variable in variables)


def _shape(stage: Assign, registers: set[Buffer]) -> Shape | None:
    """None if what its registers fix is at odds, or too much."""
    fixed: Lanes = {}
    for element in stage.accesses:
        for entry, size in zip(element.index, element.buffer.shape, strict=True):
            is_held = element.buffer in registers
            if is_held and isinstance(entry, Var) and fixed.setdefault(entry, padded(size)) != padded(size):
                return None
    order = _order(stage)
    if stage.kind == "contract" and factors.passes(stage, False) and (lanes := _dot_lanes(stage, fixed)):
        return Shape({variable: lanes[variable] for variable in order}, True)
    lanes = dict(fixed)
    if stage.kind == "scatter" and not is_atomic(stage):
        if _points(fixed, order) > 1:
            return None
        # Each point is compared with the others of its chunk, for each row that has its own positions.
        lanes |= dict.fromkeys(stage.over[:-1], 1)
        _fill(lanes, stage.over[-1:], ORDERED_POINTS)
        _fill(lanes, [v for v in stage.axes if stage.target.step(v) is None], 1)
    _fill(lanes, order, CHUNK)
    return Shape({v: lanes[v] for v in order}) if _points(lanes, order) <= LARGEST_TILE else None


def _order(stage: Assign) -> tuple[Var, ...]:
    return stage.variables if stage.kind == "contract" else access.memory_order(stage)


def _fill(lanes: Lanes, variables: Sequence[Var], points: int) -> None:
    """Gives lanes to those that have none yet, innermost first, until they have `points` together."""
    for variable in reversed(variables):
        if variable not in lanes:
            lanes[variable] = min(padded(variable.size), max(1, points // _points(lanes, variables)))


def _dot_lanes(stage: Assign, fixed: Lanes) -> Lanes | None:
    rows, columns = access.own_variables(stage)
    batch = [variable for variable in stage.axes if variable not in rows + columns]
    lanes = dict.fromkeys(batch, 1) | fixed
    whole = padded_points(variable.size for variable in rows + columns)
    for side in (rows, columns):
        _fill(lanes, side, LARGEST_TILE if whole <= LARGEST_TILE else PRODUCT_SIDE)
    height, width = _points(lanes, rows), _points(lanes, columns)
    largest = max(stage.loads, key=lambda load: access.points(access.used(load, stage)), default=stage.target)
    terms = sorted(stage.over, key=lambda variable: -access.stride(largest, variable))
    # A small tile takes more terms at once, to keep as many bytes on their way.
    depth = factors.terms_at_once(stage) * (2 if height + width <= PRODUCT_SIDE else 1)
    _fill(lanes, terms, min(depth, LARGEST_FACTOR // max(height, width)))
    least = LEAST_TERMS * (1 if stage.value.dtype == F32 else 2)
    if (depth := _points(lanes, terms)) < least and terms[-1] not in fixed:
        lanes[terms[-1]] *= least // depth
    depth = _points(lanes, terms)
    fits = height * width <= LARGEST_TILE and max(height, width) * depth <= LARGEST_FACTOR
    return (
        lanes if fits and depth >= least and min(height, width) > 1 and _points(lanes, batch) == 1 else None
    )
