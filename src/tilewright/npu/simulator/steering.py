"""Finds the few values that a profile needs: those that decide what runs, on how much, and where."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeAlias

from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Start, Transfer
from tilewright.ir.statements import Assign, Statement, walk
from tilewright.npu.isa import Instruction, Region, Register, Window

# A body, and the argument for each of its parameters.
Bound: TypeAlias = tuple[Iterable[Statement], Mapping[Buffer, Buffer]]


def _sources(values: Iterable[ex.Expr]) -> Iterator[Hashable]:
    for expr in ex.walk(values):
        if isinstance(expr, ex.Element | Register):
            yield expr.buffer if isinstance(expr, ex.Element) else expr


def _holder(place: Window | Region | ex.Expr) -> Hashable:
    return place.tile.serial if isinstance(place, Window) else getattr(place, "buffer", place)


def steering(
    bodies: Iterable[Bound], sends_values: bool = False
) -> tuple[frozenset[Statement], set[Hashable]]:
    """The instructions and assignments whose values are needed, and the buffers that those reach.

    If it `sends_values`, other ranks may need whatever a collective gives them.
    """
    needed: list[Hashable] = []
    makers: dict[Hashable, list[tuple[Statement, list[Hashable]]]] = {}
    for body, arguments in bodies:

        def placed(holders: Iterable[Hashable], given: Mapping[Buffer, Buffer] = arguments) -> list[Hashable]:
            return [given.get(each, each) if isinstance(each, Buffer) else each for each in holders]

        for statement in walk(body):
            looked_up = [lookup.value for value in statement.integers for lookup in ex.lookups_in(value)]
            if isinstance(statement, Instruction | Assign):
                reads = map(_holder, statement.reads) if isinstance(statement, Instruction) else ()
                (target,) = placed([_holder(statement.target)])
                sources = placed([*reads, *_sources(statement.values)])
                makers.setdefault(target, []).append((statement, sources))
                needed += placed(_sources(looked_up))
            elif isinstance(statement, Start):
                makers.setdefault(statement.target, []).append((statement, [statement.source]))
                needed += [statement.target] * sends_values
            elif not isinstance(statement, Transfer):
                needed += placed(_sources([*statement.values, *looked_up]))
    computed: set[Statement] = set()
    reached: set[Hashable] = set()
    while needed:
        if (holder := needed.pop()) not in reached:
            reached.add(holder)
            for statement, sources in makers.get(holder, ()):
                computed.add(statement)
                needed += sources
    return frozenset(computed), reached
