"""Gives successive trips of a loop their own tiles, so that every address can be a constant."""

import dataclasses
import functools
from collections.abc import Callable, Iterator

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import If, Let, Loop, Statement, transform, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.isa import Body, Instruction, Register, Tile
from tilewright.npu.scheduling.dependencies import NextTrip, written
from tilewright.npu.scheduling.lifetimes import lifetimes, outer_scopes
from tilewright.npu.scheduling.loops import if_below, is_counted, most_trips

# In instructions. A longer body isn't doubled: it frees its inputs long before the next trip wants them.
LONGEST_DOUBLED = 200
LONGEST_WRITTEN_OUT = 80


class Unrolled:
    """`origins` gives the tile that each new one was made from."""

    def __init__(self, body: Body) -> None:
        self.origins: dict[Tile, Tile] = {}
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
            result += (
                rule(old, new)
                if isinstance(old, Loop) and isinstance(new, Loop) and is_counted(new)
                else [new]
            )
        return tuple(result)

    def _written_out(self, old: Loop, loop: Loop) -> list[Statement]:
        """A short loop that only feeds the cube goes, so that its parent's trips overlap without a seam."""
        inside = list(walk(loop.body))
        pipes = [statement.pipe for statement in inside if isinstance(statement, Instruction)]
        is_feed = "M" in pipes and "FIX" not in pipes and not any(isinstance(s, Loop) for s in inside)
        if not is_feed or most_trips(loop) * len(pipes) > LONGEST_WRITTEN_OUT:
            return [loop]
        places = (loop.start + number for number in range(int(most_trips(loop))))
        return [statement for place in places for statement in self._trip(old, loop, place)]

    def _doubled(self, old: Loop, loop: Loop) -> list[Statement]:
        """Ping and pong, for an innermost loop that copies, and for the one that drains the cube's sums."""
        gains = any(
            life.scope.loop is old
            and life.is_copied
            and (tile.memory == "L0C" or life.scope not in self._outer)
            for tile, life in self._lives.items()
        )
        if not gains or sum(isinstance(s, Instruction) for s in walk(loop.body)) > LONGEST_DOUBLED:
            return [loop]
        pair = Var(f"{loop.variable.name}_pair", sym.ceil_divide(loop.stop - loop.start, 2))
        ping = Let(loop.variable, ex.index(loop.start + 2 * pair)), *loop.body
        pong = self._trip(old, loop, loop.start + 2 * pair + 1)
        return [loop.replace(variable=pair, start=0, stop=pair.size, body=(*ping, NextTrip(), *pong))]

    def _twin(self, tile: Tile, loop: Loop) -> Tile:
        is_private = tile in self._lives and self._lives[tile].scope.is_within(loop)
        if not is_private and (tile in self._lives or tile.address is not None):
            return tile
        twin = dataclasses.replace(tile, serial=sym.next_serial_number())
        self.origins[twin] = self.origins.get(tile, tile)
        return twin

    def _trip(self, old: Loop, loop: Loop, place: Int) -> Iterator[Statement]:
        """A copy of the body for one value of the variable, with fresh names and its own tiles."""
        values: dict[Var, Int] = {loop.variable: place}
        if not isinstance(place, int):
            values[loop.variable] = variable = dataclasses.replace(loop.variable)
            yield Let(variable, ex.index(sym.minimum(place, loop.stop - 1)))
        renamed: dict[Var, Var] = {}
        for bound in dict.fromkeys(variable for statement in walk(loop.body) for variable in statement.binds):
            extent = None if bound.extent is None else sym.substitute(bound.extent, values)
            values[bound] = renamed[bound] = dataclasses.replace(bound, extent=extent)
        registers: dict[ex.Expr, ex.Expr] = {
            r: Register.fresh(r.dtype) for r in written(loop.body) if isinstance(r, Register)
        }
        rewriter = ex.Rewriter(values, (lambda expr: registers.get(expr, expr)) if registers else None)
        twin = functools.cache(lambda tile: self._twin(tile, old))

        def change(statement: Statement) -> list[Statement]:
            statement = statement.rewritten(rewriter)
            if isinstance(statement, Let | Loop):
                return [statement.replace(variable=renamed[statement.variable])]
            return [statement.with_tiles(twin) if isinstance(statement, Instruction) else statement]

        yield from if_below(place, loop.stop, transform(loop.body, change))
