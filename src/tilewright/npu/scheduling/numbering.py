"""Gives the flags of one body their ids. A flag is one bit, so it may be set only when surely clear."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeAlias

from tilewright.npu.isa import Pipe

Route: TypeAlias = tuple[Pipe, Pipe]


class Slot(IntEnum):
    """What stands around each statement, in order. An acknowledgement answers a flag that was waited for."""

    WAIT = 0
    ACKNOWLEDGE = 1
    STATEMENT = 2
    AWAIT_ACKNOWLEDGEMENT = 3
    SET = 4

    def of(self, place: int) -> int:
        return place * len(Slot) + self


@dataclass(eq=False)
class Handshake:
    """A set and its wait, as slots. If the wait stands first, it takes the previous trip's set."""

    source: Pipe
    set: int
    target: Pipe
    wait: int
    numbers: frozenset[int] = field(default_factory=frozenset)

    @property
    def route(self) -> Route:
        return self.source, self.target

    @property
    def carried(self) -> bool:
        return self.wait < self.set

    def spans(self, slot: int) -> bool:
        return (self.set < slot) + (slot <= self.wait) + self.carried == 2


class Numbering:
    """`inner` stands for the flags inside statements, which have their ids. `period` is a loop's slots.

    Where `limit` ids don't do, flags are merged. Failing that, `barriers` on all pipes replace some.
    """

    def __init__(
        self, needed: list[Handshake], inner: list[Handshake], period: int | None, limit: int
    ) -> None:
        self._inner, self._period = inner, period
        self.barriers: list[int] = []
        while True:
            self.flags = [flag for flag in needed if not any(map(flag.spans, self.barriers))]
            self._arrivals: dict[tuple[Pipe, int], Mapping[Pipe, float]] = {}
            self._acknowledge()
            for route in dict.fromkeys(flag.route for flag in self.flags):
                while not self._colour(route, limit) and self._merge_closest(route):
                    pass
            if not (left_over := [flag.wait for flag in self.flags if not flag.numbers]):
                break
            self.barriers.append(min(left_over))

    def _acknowledge(self) -> None:
        """Mostly a flag the other way already shows that one is clear. Elsewhere a new one does."""
        for route in dict.fromkeys(flag.route for flag in self._inner):
            users = [flag for flag in self._inner if flag.route == route]
            successions = [(a, b, 0) for a, b in itertools.pairwise(users)]
            for earlier, later, lap in successions + ([(users[-1], users[0], 1)] if self._period else []):
                if not self._is_clear(earlier, later, lap):
                    self._add(Handshake(earlier.target, earlier.wait + 2, later.source, later.set - 2))
        for flag in list(self.flags) if self._period else ():
            if not self._is_clear(flag, flag, int(not flag.carried)):
                self._add(Handshake(flag.target, flag.wait + 1, flag.source, flag.set - 1))

    def _add(self, flag: Handshake) -> None:
        self.flags.append(flag)
        self._arrivals.clear()

    def _is_clear(self, earlier: Handshake, later: Handshake, laps: int) -> bool:
        """Whether the wait of one surely ends before the set of the other, `laps` trips on."""
        start, period = (earlier.target, earlier.wait), self._period or 0
        deadline = later.set + laps * period
        if any(earlier.wait <= slot + lap < deadline for slot in self.barriers for lap in (0, period)):
            return True
        if start not in self._arrivals:
            arrival = self._arrivals[start] = defaultdict(lambda: math.inf, [start])
            for set_at, wait_at, source, target in sorted(self._in_two_trips()):
                if arrival[source] <= set_at:
                    arrival[target] = min(arrival[target], wait_at)
        # Nothing is issued while the scalar pipe waits.
        return min(self._arrivals[start][later.source], self._arrivals[start]["S"]) <= deadline

    def _in_two_trips(self) -> Iterator[tuple[int, int, Pipe, Pipe]]:
        period = self._period or 0
        for flag, shift in itertools.product(self.flags, {0, period}):
            yield flag.set + shift, flag.wait + shift + flag.carried * period, flag.source, flag.target

    def _can_share(self, one: Handshake, other: Handshake) -> bool:
        earlier, later = sorted((one, other), key=lambda flag: flag.set)
        if earlier.carried or not self._is_clear(earlier, later, 0):
            return False
        return not self._period or self._is_clear(later, earlier, int(not later.carried))

    def _on(self, route: Route) -> list[Handshake]:
        return sorted(
            (flag for flag in self.flags if flag.route == route), key=lambda f: (not f.carried, f.set)
        )

    def _colour(self, route: Route, limit: int) -> bool:
        done = [flag for flag in self._inner if flag.route == route]
        for flag in self._on(route):
            taken = {number for other in done if not self._can_share(flag, other) for number in other.numbers}
            flag.numbers = frozenset([number for number in range(limit) if number not in taken][:1])
            done.append(flag)
        return all(flag.numbers for flag in done)

    def _merge_closest(self, route: Route) -> bool:
        """Two flags become one, which is set with the later and waited for with the earlier."""
        pairs = [
            (a, b)
            for a, b in itertools.pairwise(self._on(route))
            if (a.carried and b.carried) or (not a.carried and b.set < min(a.wait, b.wait))
        ]
        if pairs:
            a, b = min(pairs, key=lambda pair: pair[1].set - pair[0].set + abs(pair[1].wait - pair[0].wait))
            self.flags = [flag for flag in self.flags if flag not in (a, b)]
            self._add(Handshake(a.source, b.set, a.target, min(a.wait, b.wait)))
        return bool(pairs)
