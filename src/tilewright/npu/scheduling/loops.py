"""Leaves as few loops as it can, and as little in them: pipes run dry wherever an inner loop ends."""

from collections import Counter
from collections.abc import Collection

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Check, Let, Loop, Statement, transform, walk
from tilewright.ir.symbolic import Var
from tilewright.npu.guarding import if_below
from tilewright.npu.isa import Body, Instruction, Tile, Window
from tilewright.npu.scheduling.branches import is_arithmetic
from tilewright.npu.scheduling.dependencies import Span, read, written


def is_counted(loop: Loop) -> bool:
    """Whether its bounds alone, which read no memory, say how often it runs."""
    return loop.proceed is None and not any(map(ex.lookups_in, loop.integers))


def most_trips(loop: Loop) -> float:
    return sym.bounds(loop.stop - loop.start)[1]


def without_single_trips(body: Body) -> Body:
    def change(loop: Statement) -> list[Statement]:
        if not isinstance(loop, Loop) or not is_counted(loop) or most_trips(loop) > 1:
            return [loop]
        return if_below(loop.start, loop.stop, (Let(loop.variable, ex.index(loop.start)), *loop.body))

    return transform(body, change)


def pinned(body: Body, shared: Collection[Buffer]) -> Body:
    """Moves out of each loop the loads that no trip changes, and what is computed from them alone.

    Another core may write the `shared` buffers, and any tile that already has an address.
    """
    writers = Counter(
        place.tile
        for statement in walk(body)
        if isinstance(statement, Instruction)
        for place in statement.writes
        if isinstance(place, Window)
    )

    def change(loop: Statement) -> list[Statement]:
        # A check may be what makes a load safe.
        if (
            not isinstance(loop, Loop)
            or not is_counted(loop)
            or any(isinstance(s, Check) for s in walk(loop.body))
        ):
            return [loop]
        exchanged = (storage for storage in read(loop.body) if isinstance(storage, Span))
        changing = {*written(loop.body), loop.variable, *shared, *exchanged} - {"control"}
        moved: list[Statement] = []
        for statement in loop.body:
            if isinstance(statement, Instruction) and statement.pipe in ("MTE2", "V") and statement.reads:
                results = written([statement])
                is_alone = all(isinstance(tile, Tile) and writers[tile] == 1 for tile in results)
                if is_alone and changing.isdisjoint(read([statement])):
                    moved.append(statement)
                    changing -= results
        rest = loop.replace(body=tuple(statement for statement in loop.body if statement not in moved))
        return if_below(loop.start, loop.stop, (*moved, rest)) if moved else [loop]

    return transform(body, change)


def coalesced(body: Body) -> Body:
    """A loop that holds only another becomes one with it, if the inner one's trips vary little."""

    def change(outer: Statement) -> list[Statement]:
        if not isinstance(outer, Loop) or not outer.body or not isinstance(inner := outer.body[-1], Loop):
            return [outer]
        lets, trips = outer.body[:-1], inner.stop - inner.start
        is_perfect = is_counted(outer) and is_counted(inner) and all(map(is_arithmetic, lets))
        if not is_perfect or inner.independent > outer.independent:
            return [outer]
        if not sym.free(trips).isdisjoint([outer.variable, *written(lets)]):
            if most_trips(inner) > 1.25 * sym.typical(trips):
                return [outer]
            trips = sym.most(trips)
        trips = sym.maximum(trips, 1)
        both = Var(inner.variable.name, sym.maximum(outer.stop - outer.start, 0) * trips)
        place = inner.start + both % trips
        rest = if_below(place, inner.stop, (Let(inner.variable, ex.index(place)), *inner.body))
        first = Let(outer.variable, ex.index(outer.start + both // trips))
        return [inner.replace(variable=both, start=0, stop=both.size, body=(first, *lets, *rest))]

    return transform(body, change)
