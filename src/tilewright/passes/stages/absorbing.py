"""Makes a parallel loop one more axis of each of its stages, so that vectors and tiles can run along it."""

from collections.abc import Iterable, Sequence

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import (
    Allocate,
    Assign,
    Compound,
    If,
    Loop,
    Statement,
    assignments,
    written_by,
)
from tilewright.ir.symbolic import Var
from tilewright.passes.stages import access
from tilewright.passes.stages.allocation import private_to, touches
from tilewright.passes.stages.independence import is_parallel


def absorbed(loop: Loop, body: Sequence[Statement], private: set[Buffer]) -> list[Assign] | None:
    """The stages of the loop's `body` for all trips. Each `private` buffer gets a part for every trip."""
    counter, trips = loop.variable, sym.maximum(0, loop.stop)
    stages = [s for s in body if isinstance(s, Assign) and s.kind not in ("scatter", "sort")]
    sizes = (*(v.size for stage in stages for v in stage.variables), *(n for b in private for n in b.shape))
    if len(stages) < len(body) or any(counter in sym.free(size) for size in sizes):
        return None
    if not is_parallel(loop.replace(body=tuple(stages), independent=False), private):
        return None
    wide = {b: Buffer(b.name, b.space, b.dtype, (trips, *b.shape)) for b in private}

    def move(element: Element) -> Element:
        return Element(wide[element.buffer], (counter, *element.index)) if element.buffer in wide else element

    def widened(stage: Assign) -> Assign:
        axis = Var(counter.name, trips)
        return stage.relocated(move).reindexed({counter: axis}, {}).replace(axes=(axis, *stage.axes))

    return list(map(widened, stages))


def absorb_loops(body: Iterable[Statement]) -> tuple[Statement, ...]:
    """From the inside out, all whose intermediates are no larger than their results."""
    body = tuple(body)
    everywhere = touches(body if any(isinstance(statement, Compound) for statement in body) else ())

    def changed(statement: Statement) -> Sequence[Statement]:
        if not isinstance(statement, Compound):
            return [statement]
        loop = statement.replace(body=tuple(part for inner in statement.body for part in changed(inner)))
        if not isinstance(loop, Loop) or loop.independent:
            return [loop]
        own = private_to([statement], everywhere)
        private = {buffer for buffer in written_by(loop.body) if buffer in own or buffer not in everywhere}
        stages = [
            part for inner in loop.body for part in _as_choices(inner) if not _only_reserves(part, private)
        ]
        largest = {True: 0, False: 0}
        for stage in assignments(stages):
            is_private = stage.target.buffer in private
            largest[is_private] = max(largest[is_private], access.points(stage.axes))
        return (largest[True] <= largest[False] and absorbed(loop, stages, private)) or [loop]

    return tuple(part for statement in body for part in changed(statement))


def _only_reserves(statement: Statement, private: set[Buffer]) -> bool:
    return isinstance(statement, Allocate) and statement.buffer in private and not statement.buffer.shape


def _as_choices(branch: Statement) -> Sequence[Statement]:
    """A branch on values, around a few scalars, becomes a choice for each. One on indices may guard a load."""
    if not isinstance(branch, If) or any(
        isinstance(e, ex.NonNegative | ex.Index) for e in branch.expressions
    ):
        return [branch]
    parts = [part for statement in branch.body for part in _as_choices(statement)]
    stages = [part for part in parts if isinstance(part, Assign) and _is_harmless(part)]
    tested = {load.buffer for load in branch.loads}
    if len(stages) < len(parts) or not tested.isdisjoint(written_by(stages[:-1])):
        return [branch]
    return [s.replace(value=ex.apply("where", branch.condition, s.value, s.target)) for s in stages]


def _is_harmless(stage: Assign) -> bool:
    """Whether it is one value, which can be computed where it isn't wanted."""
    looks_up = any(element.children for element in stage.accesses)
    can_fail = any(isinstance(expr, ex.Guarded) for expr in stage.expressions)
    return stage.kind == "map" and not (stage.variables or stage.reducer or looks_up or can_fail)
