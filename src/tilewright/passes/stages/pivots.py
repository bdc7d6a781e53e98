"""Takes several trips at once of a loop whose trip k mixes rows only by reading row k, as eliminations do.

The rows that are about to be read make those trips first, and keep what each trip read. Every other row
then makes them by itself, while it is in the nearest cache. No element's arithmetic changes.
"""

import math
from collections import Counter

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, If, Loop, Statement, assignments, read_by, written_by
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.stages import access, paths, staging
from tilewright.passes.stages.groups import Axis
from tilewright.passes.stages.pieces import connected, is_steady, on_piece, piece_of, with_plain_loops

FEWEST_TRIPS = 3
# One core takes the rows that are read, so they must be a small share of all.
LEAST_BLOCKS = 16


def block_pivots(body: tuple[Statement, ...], machine: Machine) -> tuple[Statement, ...]:
    def blocked(loop: Loop, own: set[Buffer]) -> Loop | None:
        states = written_by(loop.body) - own
        stages = [
            part for stage in assignments(loop.body) for part in _row_apart(stage, loop.variable, states)
        ]
        loop, own = loop.replace(body=tuple(stages)), written_by(stages) - states
        pivots = _pivots(stages, loop.variable, own)
        if states.isdisjoint(read_by(pivots)) or any(stage.kind == "contract" for stage in stages):
            return None
        group, *others = connected([stage for stage in stages if stage not in pivots])
        rows = (a for a in group.axes if all(a.dimension(state) == 0 for state in states))
        axis = next((a for a in rows if is_steady(a, group, {loop.variable})), None)
        if others or axis is None or not all(map(_is_by_rows, states)):
            return None
        size, kept = (sum(buffer.typical_bytes for buffer in each) for each in (states, written_by(pivots)))
        room = machine.nearest.size * 3 // 4 - size // axis.typical
        trips = min(room // max(1, kept), axis.typical // LEAST_BLOCKS)
        repays = size > machine.nearest.size and trips >= FEWEST_TRIPS
        return _blocked(loop, pivots, axis, trips, own) if repays else None

    return with_plain_loops(body, blocked)


def _row_apart(stage: Assign, trip: Var, states: set[Buffer]) -> list[Assign]:
    """A stage that writes a state reads the trip's own row from a copy."""
    loads = (load for load in stage.loads if load.buffer in states and load.index[:1] == (trip,))
    orders = {load: access.used(load, stage) for load in loads if stage.target.buffer in states}
    return staging.set_aside("kept", orders, stage) if orders else [stage]


def _pivots(stages: list[Assign], trip: Var, own: set[Buffer]) -> list[Assign]:
    """The stages that make a value anew in each trip, from nothing that changes but the trip's own row."""
    writers = Counter(stage.target.buffer for stage in stages)
    pivots: list[Assign] = []
    for stage in stages:
        changing = (load for load in stage.loads if load.buffer in writers.keys() - written_by(pivots))
        is_anew = stage.target.index == stage.axes and writers[stage.target.buffer] == 1
        is_at_pivot = all(load.buffer not in own and load.index[:1] == (trip,) for load in changing)
        if is_anew and is_at_pivot and stage.target.buffer in own:
            pivots.append(stage)
    return pivots


def _is_by_rows(buffer: Buffer) -> bool:
    first, *others = (abs(sym.typical(stride)) for stride in buffer.layout)
    return first >= max(others, default=math.inf)


def _blocked(loop: Loop, pivots: list[Assign], axis: Axis, trips: int, own: set[Buffer]) -> Loop:
    block = Var(loop.variable.name, sym.ceil_divide(sym.maximum(0, loop.stop), trips))
    first, row = block * trips, Var("row", axis.size)
    kept = {b: Buffer(b.name, "workspace", b.dtype, (trips, *b.shape)) for b in written_by(pivots)}

    def on_rows(start: Int, count: Int, most: int, with_pivots: bool) -> Loop:
        trip = Var("trip", sym.minimum(trips, loop.stop - first))
        parts = {b: part for b in own if b not in kept and (part := piece_of(b, axis, most))}

        def keep(element: Element) -> Element:
            is_kept = element.buffer in kept
            return Element(kept[element.buffer], (trip, *element.index)) if is_kept else element

        stages = (
            stage if stage in pivots else on_piece(stage, axis, start, count, parts)
            for stage in assignments(loop.body)
            if with_pivots or stage not in pivots
        )
        body = paths.instance((stage.relocated(keep) for stage in stages), {loop.variable: first + trip})
        return Loop(trip, 0, trip.size, body)

    is_other = ex.apply("bitwise_or", ex.non_negative(first - 1 - row), ex.non_negative(row - first - trips))
    others: Statement = If(is_other, (on_rows(row, 1, 1, False),))
    # Later trips may read rows beyond those that the loop writes.
    written = sym.maximum(0, sym.minimum(trips, axis.size - first))
    body = on_rows(first, written, trips, True), Loop(row, 0, row.size, (others,))
    return loop.replace(variable=block, stop=block.size, body=body)
