"""Makes a parallel loop one more axis of each of its stages, so that vectors and tiles can run along it."""

from collections.abc import Iterable, Iterator, Sequence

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
    walk,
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
        inside = [inner for inner in loop.body if not _only_reserves(inner, private)]
        stages = list(_as_choices(inside, set(private))) if all(map(_is_choice, inside)) else inside
        sizes = [(stage.target.buffer, access.points(stage.axes)) for stage in assignments(stages)]
        largest_result = max((size for buffer, size in sizes if buffer not in private), default=0)
        if any(size > largest_result for buffer, size in sizes if buffer in private):
            return [loop]
        return absorbed(loop, stages, private) or [loop]

    return tuple(part for statement in body for part in changed(statement))


def _only_reserves(statement: Statement, private: set[Buffer]) -> bool:
    return isinstance(statement, Allocate) and statement.buffer in private and not statement.buffer.shape


def _is_choice(branch: Statement) -> bool:
    """Whether any branch in it tests values, for a few scalars. One that tests indices may guard a load."""
    if not isinstance(branch, If):
        return True
    parts = list(walk([branch]))
    stages = list(assignments([branch]))
    is_plain = all(
        isinstance(part, If) or (isinstance(part, Assign) and part.kind == "map" and not part.variables)
        for part in parts
    )
    tests = (expr for part in parts if isinstance(part, If) for expr in part.expressions)
    can_fail = any(isinstance(expr, ex.Guarded) for part in parts for expr in part.expressions)
    looks_up = any(element.children for part in parts for element in part.accesses)
    if not is_plain or can_fail or looks_up or any(isinstance(e, ex.NonNegative | ex.Index) for e in tests):
        return False
    # Each stage makes the test anew.
    is_steady = written_by(stages[:-1]).isdisjoint(load.buffer for load in branch.loads)
    return is_steady and all(map(_is_choice, branch.body))


def _as_choices(body: Iterable[Statement], unwritten: set[Buffer], *tests: ex.Expr) -> Iterator[Statement]:
    """Each stage in a branch keeps its target's old value, if there is one, where a test fails."""
    for statement in body:
        if isinstance(statement, If):
            yield from _as_choices(statement.body, unwritten, statement.condition, *tests)
            continue
        if isinstance(statement, Assign) and statement.target.buffer not in unwritten:
            for test in tests:
                statement = statement.replace(
                    value=ex.apply("where", test, statement.value, statement.target)
                )
        unwritten -= written_by([statement])
        yield statement
