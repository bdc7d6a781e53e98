"""Tells what a loop's trips leave steady, and cuts the pieces that can make all the trips by themselves."""

from collections.abc import Callable, Iterator, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Loop, Statement, walk, written_by
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.stages import access
from tilewright.passes.stages.allocation import private_to, touches
from tilewright.passes.stages.groups import Axis, Group

LEAST_TRIPS = 4
# Joining stages takes time that grows with the square of their number.
MOST_STAGES = 64


def with_plain_loops(
    body: tuple[Statement, ...], change: Callable[[Loop, set[Buffer]], Loop | None]
) -> tuple[Statement, ...]:
    """`change` may replace each plain loop, given the buffers that only it touches."""
    loops = [s for s in body if isinstance(s, Loop) and _is_plain(s)]
    everywhere = touches(body if loops else ())
    changed: dict[Statement, Loop | None] = {s: change(s, private_to([s], everywhere)) for s in loops}
    return tuple(changed.get(statement) or statement for statement in body)


def _is_plain(loop: Loop) -> bool:
    """Whether it makes enough trips, each of the same stages at the same sizes."""
    if loop.proceed or sym.typical(loop.stop) < LEAST_TRIPS or not 0 < len(loop.body) <= MOST_STAGES:
        return False
    return all(
        isinstance(s, Assign) and all(loop.variable not in sym.free(v.size) for v in s.variables)
        for s in loop.body
    )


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
        return Element(buffer, shifted(element.index, dimension, -start))

    whole = axis.within(stage)
    inner = Var(whole.name, size)
    return stage.reindexed({whole: start + inner}, {whole: (inner,)}).relocated(move)


def shifted(index: tuple[Int, ...], dimension: int, by: Int) -> tuple[Int, ...]:
    return (*index[:dimension], index[dimension] + by, *index[dimension + 1 :])
