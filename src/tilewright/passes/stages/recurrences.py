"""Cuts a loop along an axis that its trips never mix, such as the batch of a recurrent network.

Each piece then makes all its trips on one core. Its state stays in that core's caches, and no core waits.
"""

from collections.abc import Callable, Iterator, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Loop, Statement, assignments, walk, written_by
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.stages import access
from tilewright.passes.stages.allocation import private_to, touches
from tilewright.passes.stages.groups import Axis, Group
from tilewright.passes.stages.independence import is_parallel

LEAST_TRIPS = 4
# Joining stages takes time that grows with the square of their number.
MOST_STAGES = 64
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


def with_plain_loops(
    body: tuple[Statement, ...], change: Callable[[Loop, set[Buffer]], Loop | None]
) -> tuple[Statement, ...]:
    """`change` may replace each plain loop, given the buffers that only it touches."""
    loops = [s for s in body if isinstance(s, Loop) and _is_plain(s)]
    everywhere = touches(body if loops else ())
    changed: dict[Statement, Loop | None] = {s: change(s, private_to([s], everywhere)) for s in loops}
    return tuple(changed.get(statement) or statement for statement in body)


def connected(stages: Sequence[Assign]) -> Iterator[Group]:
    """The stages, in groups of which none touches what another writes."""
    waiting = [Group.of(stage) for stage in dict.fromkeys(stages)]
    while waiting:
        group = waiting.pop(0)
        while linked := next((other for other in waiting if group.conflicts(other)), None):
            waiting.remove(linked)
            group = group.followed_by(linked, group.conflicts(linked))
        yield group


def is_steady(axis: Axis, group: Group, changing: set[Var]) -> bool:
    """Whether each piece of the axis keeps its own elements, whatever the `changing` variables are."""
    return not group.reduces(axis) and all(
        any(changing.isdisjoint(sym.free(slope) | sym.free(offset)) for _, slope, offset in axis.roles[b])
        for b in group.writes
    )


def changing_needs(value: Expr, stage: Assign, loop: Loop) -> set[Var | Buffer | Expr]:
    """What a value of the stage uses that may differ from trip to trip: variables, buffers and sizes."""
    steering = {v for s in walk([loop]) if not isinstance(s, Assign) for v in s.binds}
    read = {expr.buffer for expr in ex.walk([value]) if isinstance(expr, Element)}
    sizes = (v.size for v in access.used(value, stage) if not steering.isdisjoint(sym.free(v.size)))
    return {*(value.free & steering), *(read & written_by([loop])), *map(ex.index, sizes)}


def _is_plain(loop: Loop) -> bool:
    """Whether it makes enough trips, each of the same stages at the same sizes."""
    if loop.proceed or sym.typical(loop.stop) < LEAST_TRIPS or not 0 < len(loop.body) <= MOST_STAGES:
        return False
    return all(
        isinstance(s, Assign) and all(loop.variable not in sym.free(v.size) for v in s.variables)
        for s in loop.body
    )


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
            shared = Element(buffer, _shifted(index, d, start))
            fetches.append(
                Assign(Element(own_part, index), shared, sym.variables(index), location=loop.location)
            )
    trips = loop.replace(body=tuple(on_piece(stage, axis, start, valid, parts) for stage in stages))
    returns = (fetch.replace(target=fetch.value, value=fetch.target).renewed() for fetch in fetches)
    return Loop(piece, 0, piece.size, (*fetches, trips, *returns), location=loop.location, independent=True)


def piece_of(buffer: Buffer, axis: Axis, size: int) -> tuple[Buffer, int] | None:
    """A buffer for one piece of the axis, and the dimension that is cut."""
    if (d := axis.dimension(buffer)) is None:
        return None
    return Buffer(
        buffer.name, "workspace", buffer.dtype, (*buffer.shape[:d], size, *buffer.shape[d + 1 :])
    ), d


def on_piece(
    stage: Assign, axis: Axis, start: Int, size: Int, parts: dict[Buffer, tuple[Buffer, int]]
) -> Assign:
    def move(element: Element) -> Element:
        if element.buffer not in parts:
            return element
        buffer, dimension = parts[element.buffer]
        return Element(buffer, _shifted(element.index, dimension, -start))

    whole = axis.within(stage)
    inner = Var(whole.name, size)
    return stage.reindexed({whole: start + inner}, {whole: (inner,)}).relocated(move)


def _shifted(index: tuple[Int, ...], dimension: int, by: Int) -> tuple[Int, ...]:
    return (*index[:dimension], index[dimension] + by, *index[dimension + 1 :])
