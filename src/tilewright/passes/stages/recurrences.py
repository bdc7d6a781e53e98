"""Cuts a loop along an axis that its trips never mix, such as the batch of a recurrent network.

Each piece then makes all its trips on one core. Its state stays in that core's caches, and no core waits.
"""

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Loop, Statement, assignments
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages import access
from tilewright.passes.stages.groups import Axis, Group
from tilewright.passes.stages.independence import is_parallel
from tilewright.passes.stages.pieces import (
    connected,
    is_steady,
    on_piece,
    piece_of,
    shifted,
    with_plain_loops,
)

# About how many points of a stage a core gets through in a cycle.
POINTS_PER_CYCLE = 8
# With this many rows, a product hides the time that its other factor takes to arrive.
HIDING_ROWS = 16
# A piece of a row is no shorter, so that memory delivers it at full speed.
SHORTEST_RUN_BYTES = 1024


def split_recurrences(body: tuple[Statement, ...], machine: Machine) -> tuple[Statement, ...]:
    def split(loop: Loop, own: set[Buffer]) -> Loop | None:
        group, *others = connected(list(assignments(loop.body)))
        if others or is_parallel(loop, own):
            return None
        axes = [axis for axis in group.axes if is_steady(axis, group, {loop.variable})]
        sized = ((axis, size) for axis in axes if (size := _piece_size(axis, group, loop, machine)))
        return next((_in_pieces(loop, axis, size, own) for axis, size in sized), None)

    return with_plain_loops(body, split)


def _piece_size(axis: Axis, group: Group, loop: Loop, machine: Machine) -> int | None:
    """None where the cores do better to share each trip, or one of them to do it all."""
    divided: dict[Buffer, int] = {}
    common: dict[Buffer, int] = {}
    quantum = 1
    for stage, element in ((s, e) for s in group.stages for e in s.accesses):
        size = access.points(access.used(element, stage)) * element.dtype.itemsize
        (divided if axis.within(stage) in element.free else common)[element.buffer] = size
        if element.step(axis.within(stage)) == 1 and element.buffer.space != "workspace":
            quantum = SHORTEST_RUN_BYTES // element.dtype.itemsize
    # What every piece reads is read again for each, so then they are as few as can be.
    shared, near = sum(common.values()), machine.nearest.size
    pieces = sym.round_up(1 if shared > near else max(1, sum(divided.values()) // near), machine.cores)
    size = sym.round_up(-(-axis.typical // pieces), quantum)
    trip = sum(access.points(stage.variables) for stage in group.stages) / machine.cores
    # Pieces that write side by side take cache lines from each other at every trip.
    meets = any(loop.variable in stage.target.free for stage in group.stages)
    repays = trip * (1 if meets else sym.typical(loop.stop)) >= POINTS_PER_CYCLE * machine.dispatch_cycles
    is_fed = shared <= machine.largest_private.size or size >= HIDING_ROWS
    return size if repays and is_fed and axis.typical > size * max(1, machine.cores - 1) else None


def _in_pieces(loop: Loop, axis: Axis, size: int, own: set[Buffer]) -> Loop:
    """Each piece has its state and its intermediates in buffers of its own."""
    piece = Var("piece", sym.ceil_divide(axis.size, size))
    start, stages = piece * size, list(assignments(loop.body))
    valid = size if sym.known_divisor(axis.size) % size == 0 else sym.minimum(size, axis.size - start)
    histories = {stage.target.buffer for stage in stages if loop.variable in stage.target.free}
    written = dict.fromkeys(stage.target.buffer for stage in stages)
    parts = {b: part for b in written if b not in histories and (part := piece_of(b, axis, size))}
    fetches: list[Assign] = []
    for buffer, (own_part, d) in parts.items():
        if buffer not in own:
            index = sym.axes_for((*buffer.shape[:d], valid, *buffer.shape[d + 1 :]))
            shared = Element(buffer, shifted(index, d, start))
            fetches.append(
                Assign(Element(own_part, index), shared, sym.variables(index), location=loop.location)
            )
    trips = loop.replace(body=tuple(on_piece(stage, axis, start, valid, parts) for stage in stages))
    returns = (fetch.replace(target=fetch.value, value=fetch.target).renewed() for fetch in fetches)
    return Loop(piece, 0, piece.size, (*fetches, trips, *returns), location=loop.location, independent=True)
