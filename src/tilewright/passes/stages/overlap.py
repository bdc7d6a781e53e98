"""Starts each collective as early, and awaits it as late, as the stages around it allow."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from tilewright.ir import symbolic as sym
from tilewright.ir.collectives import Finish, Start, transfers_in
from tilewright.ir.dependence import Footprint
from tilewright.ir.statements import Compound, Statement, buffers_of, free_variables, walk

# Each one holds on to its memory, and to the work that waits for it.
MOST_IN_FLIGHT = 8
# Stands for all that another rank, or the caller of a call that fails, can tell the order of.
_ORDER = "order"


def overlapped(body: Sequence[Statement]) -> tuple[Statement, ...]:
    if not transfers_in(body):
        return tuple(body)
    inside_done = (s.replace(body=overlapped(s.body)) if isinstance(s, Compound) else s for s in body)
    return tuple(step.statement for step in _ordered(map(_Step.of, inside_done)))


class _Step(NamedTuple):
    """A statement, with the buffers and the variables that it reads and writes."""

    statement: Statement
    reads: frozenset[Hashable]
    writes: frozenset[Hashable]

    @staticmethod
    def of(statement: Statement) -> "_Step":
        footprint = Footprint.of([statement])
        sizes = (v for b in buffers_of([statement]) for size in b.shape for v in sym.free(size))
        reads = frozenset[Hashable]({*footprint.reads, *free_variables([statement]), *sizes})
        writes = frozenset[Hashable]({*footprint.writes, *statement.binds})
        if footprint.fails or any(isinstance(s, Start) for s in walk([statement])):
            return _Step(statement, reads, writes | {_ORDER})
        shows = any(buffer.space == "argument" for buffer in footprint.writes)
        return _Step(statement, reads | {_ORDER} if shows else reads, writes)


def _ordered(steps: Iterator[_Step]) -> Iterator[_Step]:
    pending: list[_Step] = []
    for step in steps:
        pending.append(step)
        if not isinstance(step.statement, Start):
            continue
        # Backwards, what the start needs is what is tied to it.
        needed, rest = (part[::-1] for part in _tied(pending[::-1], [step]))
        waiting, free = _waiting(needed)
        yield from (*free, *waiting)
        pending, free = _waiting(rest)
        yield from free
        while 1 + len(_finishes(pending)) >= MOST_IN_FLIGHT:
            yield pending.pop(0)
    waiting, free = _waiting(pending)
    yield from (*free, *waiting)


def _finishes(steps: list[_Step]) -> list[_Step]:
    return [step for step in steps if isinstance(step.statement, Finish)]


def _waiting(steps: list[_Step]) -> tuple[list[_Step], list[_Step]]:
    """The steps that must wait for a collective, and those that can run while all are in flight."""
    return _tied(steps, _finishes(steps))


def _tied(steps: list[_Step], seeds: list[_Step]) -> tuple[list[_Step], list[_Step]]:
    """The seeds with each step that can't pass one of them, directly or through others; and the rest."""
    tied, rest = list[_Step](), list[_Step]()
    reads, writes = set[Hashable](), set[Hashable]()
    for step in steps:
        if step in seeds or step.writes & reads or step.writes & writes or step.reads & writes:
            tied.append(step)
            reads |= step.reads
            writes |= step.writes
        else:
            rest.append(step)
    return tied, rest
