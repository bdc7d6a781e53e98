"""The fewest waits that cover the dependencies among one body's statements: a transitive reduction.

The assembler checks coverage by stricter rules than the hardware's, and these are kept. One wait implies
another only through an instruction between them, and not one of the scalar pipe. Only a barrier, or a flag
that crosses the end of the loop's body, orders two trips.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tilewright.npu.isa import Pipe
from tilewright.npu.scheduling.dependencies import Dependency

# For each pipe, the place up to which its work is known to have ended.
Clock: TypeAlias = dict[Pipe, int]


class Wait(NamedTuple):
    """Before the statement at `before`, `target` waits for what `source` was given up to that at `after`.

    A `carried` one waits for the previous trip. If the two pipes are one, it is a barrier.
    """

    source: Pipe
    after: int
    target: Pipe
    before: int
    carried: bool = False


def needed_waits(graph: Sequence[list[Dependency]], length: int, in_order: set[Pipe]) -> list[Wait]:
    """`graph` is that of a body of `length` statements, or of two trips of it.

    The pipes that are `in_order` end each instruction before they start the next.
    """
    waits: list[list[Wait]] = [[] for _ in range(length)]
    clocks: dict[Pipe, Clock] = defaultdict(dict)
    started: list[dict[Pipe, Clock]] = []

    def learn(wait: Wait, after: int) -> None:
        """`after` counts through both trips. Only the first trip's work is of interest."""
        facts = started[after].get(wait.source, {}) if wait.source not in ("S", wait.target) else {}
        if after < length or wait.source == wait.target:
            facts = {**facts, wait.source: after}
        known = clocks[wait.target]
        clocks[wait.target] = known | {
            p: min(at, length - 1) for p, at in facts.items() if at > known.get(p, -1)
        }

    for place, needs in enumerate(graph):
        trip, here = divmod(place, length)
        if place == length:
            barriers = (wait for found in waits for wait in found if wait.source == wait.target)
            clocks = defaultdict(dict, {wait.target: {wait.source: wait.after} for wait in barriers})
        for wait in waits[here]:
            learn(wait, wait.after + length)
        # The latest source may imply the others, and a flag may make a barrier needless.
        for need in sorted(needs, key=lambda need: (need.source == need.target, -need.place)):
            is_barrier = need.source == need.target
            is_covered = clocks[need.target].get(need.source, -1) >= need.place
            if need.place < length and not is_covered and not (is_barrier and need.source in in_order):
                if is_barrier:
                    waits[here].append(wait := Wait(need.source, here - 1, need.target, here))
                    learn(wait, place - 1)
                else:
                    after = max(need.place, here) if trip else need.place
                    waits[here].append(wait := Wait(need.source, after, need.target, here, carried=trip > 0))
                    learn(wait, need.place)
        started.append(dict(clocks))
    return [wait for found in waits for wait in found]
