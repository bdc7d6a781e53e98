"""Gives successive trips of a loop their own tiles, so that every address can be a constant."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import TypeAlias

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import If, Let, Loop, Statement, transform, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.guarding import if_below
from tilewright.npu.isa import Body, Instruction, Register, Tile
from tilewright.npu.scheduling.branches import is_arithmetic
from tilewright.npu.scheduling.dependencies import NextTrip, Storage, read, touched, written
from tilewright.npu.scheduling.lifetimes import lifetimes, outer_scopes
from tilewright.npu.scheduling.loops import is_counted, most_trips

# In instructions. A longer body isn't doubled: it frees its inputs long before the next trip wants them.
LONGEST_DOUBLED = 200
LONGEST_WRITTEN_OUT = 80

Twins: TypeAlias = Callable[[Tile], Tile]


class Unrolled:
    """`origins` gives the tile that each new one was made from.

    With `looks_ahead`, a loop that holds up the scalar pipe issues each trip's loads a trip early.
    """

    def __init__(self, body: Body, looks_ahead: bool) -> None:
        self.origins: dict[Tile, Tile] = {}
        self._looks_ahead = looks_ahead
        for rule in (self._written_out, self._doubled):
            self._lives = lifetimes(body)
            self._outer = outer_scopes(self._lives)
            body = self._apply(rule, body)
        self.body = body

    def _apply(self, rule: Callable[[Loop, Loop], list[Statement]], body: Body) -> Body:
        """`rule` takes each loop as it was when lifetimes were found, and as it is now."""
        result: list[Statement] = []
        for old in body:
            new = old.replace(body=self._apply(rule, old.body)) if isinstance(old, Loop | If) else old
            if isinstance(old, Loop) and isinstance(new, Loop) and is_counted(new):
                result += rule(old, new)
            else:
                result.append(new)
        return tuple(result)

    def _written_out(self, old: Loop, loop: Loop) -> list[Statement]:
        """A short loop that only feeds the cube goes, so that its parent's trips overlap without a seam."""
        inside = list(walk(loop.body))
        pipes = [statement.pipe for statement in inside if isinstance(statement, Instruction)]
        is_feed = "M" in pipes and "FIX" not in pipes and not any(isinstance(s, Loop) for s in inside)
        if not is_feed or most_trips(loop) * len(pipes) > LONGEST_WRITTEN_OUT:
            return [loop]
        places = (loop.start + number for number in range(int(most_trips(loop))))
        return [
            statement for place in places for statement in _trip(loop, loop.body, place, self._twins(old))
        ]

    def _doubled(self, old: Loop, loop: Loop) -> list[Statement]:
        """Ping and pong, for an innermost loop that copies, and for the one that drains the cube's sums."""
        own = {tile: life for tile, life in self._lives.items() if life.scope.loop is old and life.is_copied}
        gains = any(tile.memory == "L0C" or life.scope not in self._outer for tile, life in own.items())
        if not gains or sum(isinstance(s, Instruction) for s in walk(loop.body)) > LONGEST_DOUBLED:
            return [loop]
        pair = Var(f"{loop.variable.name}_pair", sym.ceil_divide(loop.stop - loop.start, 2))
        ping, pong = loop.start + 2 * pair, self._twins(old)
        head = _early_loads(loop.body, set(own)) if self._looks_ahead else ()
        rest = tuple(
            statement for statement in loop.body if statement not in head or is_arithmetic(statement)
        )
        body = (
            *_trip(loop, head, ping + 1, pong),
            Let(loop.variable, ex.index(ping)),
            *rest,
            NextTrip(),
            *_trip(loop, head, ping + 2, _same),
            *_trip(loop, rest, ping + 1, pong),
        )
        doubled = loop.replace(variable=pair, start=0, stop=pair.size, body=body)
        return [*_trip(loop, head, loop.start, _same), doubled]

    def _twins(self, loop: Loop) -> Twins:
        """Fresh tiles for one more trip, in place of those that each trip has to itself."""

        @functools.cache
        def twin(tile: Tile) -> Tile:
            life = self._lives.get(tile)
            if tile.address is not None or (life and not life.scope.is_within(loop)):
                return tile
            fresh = dataclasses.replace(tile, serial=sym.next_serial_number())
            self.origins[fresh] = self.origins.get(tile, tile)
            return fresh

        return twin


def _same(tile: Tile) -> Tile:
    return tile


def _early_loads(body: Body, own: set[Tile]) -> Body:
    """If the body waits to read a scalar from UB: its loads that need no earlier trip, and its arithmetic."""
    changing = written(body)
    if "control" in changing or not any(a.pipe == "S" and isinstance(a.storage, Tile) for a in touched(body)):
        return ()
    head, unread = [], set[Storage](own)
    for statement in body:
        is_load = isinstance(statement, Instruction) and statement.pipe == "MTE2"
        is_movable = is_arithmetic(statement) or (is_load and written([statement]) <= unread)
        if is_movable and changing.isdisjoint(read([statement])):
            head.append(statement)
            changing -= written([statement])
        unread -= read([statement])
    reworked = written(statement for statement in body if statement not in head)
    head = [statement for statement in head if reworked.isdisjoint(written([statement]))]
    return () if all(map(is_arithmetic, head)) else tuple(head)


def _trip(loop: Loop, body: Body, place: Int, twin: Twins) -> Iterator[Statement]:
    """A copy of `body` with fresh names, which runs if the loop reaches `place`."""
    if not body:
        return
    values: dict[Var, Int] = {loop.variable: place}
    if not isinstance(place, int):
        values[loop.variable] = variable = dataclasses.replace(loop.variable)
        yield Let(variable, ex.index(sym.minimum(place, loop.stop - 1)))
    renamed: dict[Var, Var] = {}
    for bound in dict.fromkeys(variable for statement in walk(body) for variable in statement.binds):
        extent = None if bound.extent is None else sym.substitute(bound.extent, values)
        values[bound] = renamed[bound] = dataclasses.replace(bound, extent=extent)
    registers: dict[ex.Expr, ex.Expr] = {
        old: Register.fresh(old.dtype) for old in written(body) if isinstance(old, Register)
    }
    rewriter = ex.Rewriter(values, (lambda expr: registers.get(expr, expr)) if registers else None)

    def change(statement: Statement) -> list[Statement]:
        statement = statement.rewritten(rewriter)
        if isinstance(statement, Let | Loop):
            return [statement.replace(variable=renamed[statement.variable])]
        return [statement.with_tiles(twin) if isinstance(statement, Instruction) else statement]

    yield from if_below(place, loop.stop, transform(body, change))
