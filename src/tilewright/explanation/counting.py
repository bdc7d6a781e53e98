"""Counts the work of kernels whose sizes or trips depend on values, by running what decides those."""

import functools
import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import transfers_in
from tilewright.ir.dtypes import Array
from tilewright.ir.evaluator import Visit, evaluate
from tilewright.ir.interpreter import Memory, Values
from tilewright.ir.levels import Kernel, TileProgram
from tilewright.ir.statements import Assign, Check, Loop, Statement, assignments, transform, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.stages.allocation import runnable
from tilewright.profiles import Work
from tilewright.profiles.work import operations_along

# The evaluator runs a loop in Python, so one that takes longer than this stays uncounted.
MOST_SECONDS = 5


class _OutOfTime(Exception):
    pass


def counted(
    program: TileProgram, kernels: Sequence[Kernel], arrays: Sequence[Array], sizes: Sequence[int]
) -> dict[Kernel, Work]:
    """The work of all runs of each of the `kernels`, in this call."""
    if not kernels or transfers_in(program.body):
        return {}
    tallies, deadline = {kernel: _Tally() for kernel in kernels}, time.thread_time() + MOST_SECONDS
    owners = {stage: tallies[kernel] for kernel in kernels for stage in assignments(kernel.body)}
    steering = _steering(program.body)

    def look_at_the_clock(*_: object) -> None:
        if time.thread_time() > deadline:
            raise _OutOfTime

    def change(statement: Statement) -> list[Statement]:
        match statement:
            case Assign(target):
                counts = [Visit(owners[statement].counter(statement))] if statement in owners else []
                return [*counts, *[statement] * (target.buffer in steering)]
            case Kernel(body=body) | Loop(body=body) if body:
                return [statement.replace(body=(Visit(look_at_the_clock), *body))]
        return [] if isinstance(statement, Check | Kernel | Loop) else [statement]

    def started(statement: Statement) -> list[Statement]:
        tally = owners.get(next(assignments([statement]), None)) if isinstance(statement, Kernel) else None  # type: ignore[arg-type]
        return [Visit(tally.start), statement] if tally else [statement]

    body = transform(transform(runnable(program).body, started), change)
    try:
        evaluate(TileProgram(program.signature, body), arrays, sizes)
    except _OutOfTime:
        return {}
    return {kernel: Work(tally.flops, tally.bytes) for kernel, tally in tallies.items()}


def _steering(body: Sequence[Statement]) -> set[Buffer]:
    """The buffers on which sizes, trips and branches depend."""
    deciding = (s for s in walk(body) if not isinstance(s, Assign | Check))
    needed = {load.buffer for statement in deciding for load in statement.loads}
    while (
        more := {e.buffer for s in assignments(body) if s.target.buffer in needed for e in s.loads} - needed
    ):
        needed |= more
    return needed


class _Tally:
    """As in `Work`, a run of the kernel pays once for each part of a buffer that it touches."""

    def __init__(self) -> None:
        self.flops = self.bytes = 0.0
        self._touched: set[object] = set()

    def start(self, *_: object) -> None:
        self._touched.clear()

    def counter(self, stage: Assign) -> Any:
        parts = [
            (
                element,
                [v.size for v in stage.variables if v in element.free],
                element.free - {*stage.variables},
            )
            for element in stage.accesses
            if element.buffer.space != "local"
        ]
        return functools.partial(self._count, operations_along(stage), parts)

    def _count(
        self,
        operations: Counter[tuple[Int, ...]],
        parts: list[Any],
        memory: Memory,
        variables: dict[Var, Any],
    ) -> None:
        size = functools.cache(Values(memory, variables).integer)

        def points(extents: Iterable[Int]) -> int:
            return math.prod(max(0, int(size(extent))) for extent in extents)

        self.flops += sum(count * points(extents) for extents, count in operations.items())
        for place, (element, extents, outer) in enumerate(parts):
            if (key := (element, place == 0, *map(variables.get, outer))) not in self._touched:
                self._touched.add(key)
                self.bytes += points(extents) * element.dtype.itemsize
