"""Reshapes loops for the buffer plan: pins what they would load again, and unrolls them for ping and pong."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Collection, Iterator

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import If, Let, Loop, Statement, transform, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.isa import Body, Instruction, Register, Tile, Window
from tilewright.npu.scheduling.dependencies import NextTrip, accesses, touched, written
from tilewright.npu.scheduling.lifetimes import Lifetime, lifetimes

# A longer body isn't doubled. It has freed its inputs long before the next trip wants them.
LONGEST_UNROLLED = 160
MOST_FLATTENED_TRIPS = 8


def pinned(body: Body, scratch: Collection[Buffer]) -> Body:
    """Moves out of each loop the loads that no trip changes, and what is computed from them alone."""
    writers = Counter(
        place.tile
        for statement in walk(body)
        if isinstance(statement, Instruction)
        for place in statement.writes
        if isinstance(place, Window)
    )

    def change(loop: Statement) -> list[Statement]:
        # A check or a signal may be what makes a load safe.
        if (
            not isinstance(loop, Loop)
            or not _is_counted(loop)
            or "control" in (changing := written(loop.body))
        ):
            return [loop]
        changing |= {loop.variable, *scratch}
        moved: list[Statement] = []
        for statement in loop.body:
            if isinstance(statement, Instruction) and statement.pipe in ("MTE2", "V") and statement.reads:
                results, inputs = (
                    written([statement]),
                    {a.storage for a in accesses(statement) if not a.writes},
                )
                is_alone = all(isinstance(tile, Tile) and writers[tile] == 1 for tile in results)
                if is_alone and changing.isdisjoint(inputs):
                    moved.append(statement)
                    changing -= results
        rest = loop.replace(body=tuple(statement for statement in loop.body if statement not in moved))
        return _if_below(loop.start, loop.stop, (*moved, rest)) if moved else [loop]

    return transform(body, change)


def unrolled(body: Body) -> Body:
    """Gives successive trips their own tiles, so that every address can be a constant.

    A short loop that only feeds the cube is written out, and its parent's trips then overlap without a seam.
    """
    return _unrolled(body, lifetimes(body))


def _unrolled(body: Body, lives: dict[Tile, Lifetime]) -> Body:
    result: list[Statement] = []
    for statement in body:
        if not isinstance(statement, Loop | If):
            result.append(statement)
            continue
        inner = statement.replace(body=_unrolled(statement.body, lives))
        own = [life for life in lives.values() if life.scope.loop is statement]
        if not isinstance(inner, Loop) or not _is_counted(inner) or not any(life.is_copied for life in own):
            result.append(inner)
            continue
        outer = {tile for tile, life in lives.items() if not life.scope.is_within(statement)}
        trips, pipes = sym.bounds(inner.stop - inner.start)[1], {a.pipe for a in touched(inner.body)}
        if trips <= MOST_FLATTENED_TRIPS and pipes <= {"S", "MTE1", "M"}:
            result += [s for trip in range(int(trips)) for s in _trip(inner, inner.start + trip, outer)]
        elif trips > 1 and sum(1 for _ in walk(inner.body)) <= LONGEST_UNROLLED:
            result.append(_doubled(inner, outer))
        else:
            result.append(inner)
    return tuple(result)


def _is_counted(loop: Loop) -> bool:
    """Whether its bounds alone, which read no memory, say how often it runs."""
    return loop.proceed is None and not any(map(ex.lookups_in, loop.integers))


def _if_below(place: Int, stop: Int, body: Body) -> list[Statement]:
    return list(body) if sym.at_most(place + 1, stop) else [If(ex.non_negative(stop - place - 1), body)]


def _doubled(loop: Loop, outer: Collection[Tile]) -> Loop:
    pair = Var(f"{loop.variable.name}_pair", sym.ceil_divide(loop.stop - loop.start, 2))
    ping, pong = loop.start + 2 * pair, loop.start + 2 * pair + 1
    first = Let(loop.variable, ex.index(ping)), *loop.body
    return loop.replace(
        variable=pair, start=0, stop=pair.size, body=(*first, NextTrip(), *_trip(loop, pong, outer))
    )


def _fresh(tile: Tile) -> Tile:
    return dataclasses.replace(tile, serial=sym.next_serial_number())


def _trip(loop: Loop, place: Int, outer: Collection[Tile]) -> Iterator[Statement]:
    """A copy of the body for one value of the variable, with fresh names, and fresh tiles but for `outer`."""
    values: dict[Var, Int] = {loop.variable: place}
    if not isinstance(place, int):
        values[loop.variable] = variable = dataclasses.replace(loop.variable)
        yield Let(variable, ex.index(sym.minimum(place, loop.stop - 1)))
    renamed: dict[Var, Var] = {}
    for old in dict.fromkeys(variable for statement in walk(loop.body) for variable in statement.binds):
        extent = None if old.extent is None else sym.substitute(old.extent, values)
        values[old] = renamed[old] = dataclasses.replace(old, extent=extent)
    registers: dict[ex.Expr, ex.Expr] = {
        old: Register.fresh(old.dtype) for old in written(loop.body) if isinstance(old, Register)
    }
    rewriter = ex.Rewriter(values, (lambda expr: registers.get(expr, expr)) if registers else None)
    twin = functools.cache(lambda tile: tile if tile in outer or tile.address is not None else _fresh(tile))

    def change(statement: Statement) -> list[Statement]:
        statement = statement.rewritten(rewriter)
        if isinstance(statement, Let | Loop):
            return [statement.replace(variable=renamed[statement.variable])]
        return [statement.with_tiles(twin) if isinstance(statement, Instruction) else statement]

    yield from _if_below(place, loop.stop, transform(loop.body, change))
