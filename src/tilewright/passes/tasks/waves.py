"""Gathers a control program's calls into as few runs as the statements among them allow."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from tilewright.ir.dependence import Footprint, Footprints
from tilewright.ir.levels import Call
from tilewright.ir.statements import Compound, HostCall, Statement

# A statement is compared with each call that it might overtake, so this keeps the time linear.
MOST_OVERTAKEN = 64


def gathered(
    body: Iterable[Statement], launch: Callable[[Sequence[Call]], Iterable[Statement]]
) -> tuple[Statement, ...]:
    """The body, with `launch(calls)` for each run of calls.

    A Let, Check or Allocate overtakes the calls that it doesn't depend on, and those join the next run.
    """
    footprint = Footprints()

    def launched(calls: Sequence[Call]) -> Iterable[Statement]:
        return launch(calls) if calls else ()

    def gather(statements: Iterable[Statement]) -> Iterator[Statement]:
        pending: list[Call] = []
        for statement in statements:
            if isinstance(statement, Call):
                pending += [statement] * (statement.tiles != 0)
            elif isinstance(statement, Compound):
                yield from launched(pending)
                yield statement.replace(body=tuple(gather(statement.body)))
                pending = []
            elif isinstance(statement, HostCall):  # Its place was chosen for what overlaps with it.
                yield from (*launched(pending), statement)
                pending = []
            else:
                needed = _needed(footprint(statement), pending, footprint)
                yield from launched([call for call in pending if call in needed])
                yield statement
                pending = [call for call in pending if call not in needed]
        yield from launched(pending)

    return tuple(gather(body))


def _needed(wanted: Footprint, calls: Sequence[Call], footprint: Footprints) -> set[Call]:
    """The calls that must come first, directly or through one another."""
    if len(calls) > MOST_OVERTAKEN:
        return set(calls)
    needed = set()
    for call in reversed(calls):
        if wanted.follows(its := footprint(call)):
            needed.add(call)
            wanted = Footprint(
                wanted.reads | its.reads, wanted.writes | its.writes, wanted.fails or its.fails
            )
    return needed
