"""When each virtual tile holds a value. Statements are numbered as they are written, through all loops."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.ir import expressions as ex
from tilewright.ir.statements import If, Let, Loop, Statement
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import Body, Instruction, Pipe, Tile, Window
from tilewright.npu.scheduling.dependencies import Storage, read

FILLING_PIPES = ("MTE2", "MTE1")
EMPTYING_PIPES = ("MTE3", "FIX")


@dataclass(eq=False)
class Scope:
    """A loop, or the whole routine. `work` lists the places of each pipe's instructions in it."""

    loop: Loop | None
    parent: Scope | None
    start: int
    stop: int = 0
    work: dict[Pipe, list[int]] = field(default_factory=lambda: defaultdict(list))

    @property
    def chain(self) -> list[Scope]:
        """From the routine down to this one."""
        return [*self.parent.chain, self] if self.parent else [self]

    def is_within(self, loop: Statement) -> bool:
        return any(scope.loop is loop for scope in self.chain)


class Use(NamedTuple):
    place: int
    instruction: Instruction
    reads: bool
    scope: Scope
    branches: tuple[If, ...]


@dataclass(frozen=True)
class Lifetime:
    """In each trip of `scope`, a tile is live from place `first` to place `last`."""

    scope: Scope
    first: int
    last: int
    uses: list[Use]

    @property
    def is_input(self) -> bool:
        return any(use.instruction.pipe in FILLING_PIPES and not use.reads for use in self.uses)

    @property
    def is_output(self) -> bool:
        return any(use.instruction.pipe in EMPTYING_PIPES for use in self.uses)

    @property
    def is_copied(self) -> bool:
        return self.is_input or self.is_output


def outer_scopes(lives: dict[Tile, Lifetime]) -> set[Scope]:
    """Those around a loop that has its own copies to overlap."""
    return {scope for life in lives.values() if life.is_copied for scope in life.scope.chain[:-1]}


def lifetimes(body: Body) -> dict[Tile, Lifetime]:
    survey = _Survey(body)
    return {tile: survey.lifetime(uses) for tile, uses in survey.uses.items() if tile.address is None}


class _Survey:
    def __init__(self, body: Body) -> None:
        self.uses: dict[Tile, list[Use]] = defaultdict(list)
        # The depth of the outermost loop that each variable changes with.
        self._depths: dict[Storage, float] = {}
        routine = Scope(None, None, 0)
        routine.stop = self._visit(body, routine, (), 0)

    def _visit(self, body: Body, scope: Scope, branches: tuple[If, ...], place: int) -> int:
        for statement in body:
            place += 1
            match statement:
                case Instruction():
                    self._record(Use(place - 1, statement, False, scope, branches))
                case Let(variable):
                    self._depths[variable] = self._depth(statement)
                case If():
                    place = self._visit(statement.body, scope, (*branches, statement), place)
                case Loop(variable, start):
                    self._depths[variable] = min(
                        len(scope.chain), self._depth(Let(variable, ex.index(start)))
                    )
                    inner = Scope(statement, scope, place - 1)
                    place = inner.stop = self._visit(statement.body, inner, branches, place)
        return place

    def _record(self, use: Use) -> None:
        for scope in use.scope.chain:
            scope.work[use.instruction.pipe].append(use.place)
        sources = {source.tile for source in use.instruction.reads if isinstance(source, Window)}
        for tile in dict.fromkeys(use.instruction.tiles):
            self.uses[tile].append(use._replace(reads=tile in sources))

    def _depth(self, statement: Statement) -> float:
        """What is read from memory may change with any loop."""
        inputs = read([statement]) - {"control"}
        return min(
            (self._depths.get(s, math.inf) if isinstance(s, Var) else 1 for s in inputs), default=math.inf
        )

    def lifetime(self, uses: list[Use]) -> Lifetime:
        first, last = uses[0].scope.chain, uses[-1].scope.chain
        shared = sum(a is b for a, b in zip(first, last, strict=False))
        depth = int(min(shared, self._carried_depth(uses)))
        start = first[depth].start if first[depth:] else uses[0].place
        end = last[depth].stop - 1 if last[depth:] else uses[-1].place
        return Lifetime(first[depth - 1], start, end, uses)

    def _carried_depth(self, uses: list[Use]) -> float:
        """The outermost loop in which a read may find what an earlier trip wrote.

        A write under a condition, such as being a loop's first trip, recurs in all loops that this ignores.
        """
        writes: set[tuple[If, ...]] = set()
        for use in uses:
            if not use.reads:
                writes.add(use.branches)
            elif not any(use.branches[: len(branches)] == branches for branches in writes):
                skippable = {b for path in writes for b in path if any(b not in u.branches for u in uses)}
                return min((self._depth(branch.replace(body=())) for branch in skippable), default=1)
        return math.inf
