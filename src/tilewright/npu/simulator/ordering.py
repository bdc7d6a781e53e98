"""What is sure to happen before what, however long each pipe takes.

Each pipe of each of a task's cores is a lane, and counts what it is given. A lane's clock says how much
of every lane's work is sure to have ended before its own next instruction starts.
"""

from typing import NamedTuple, TypeAlias

from tilewright.ir.statements import Statement
from tilewright.npu.isa import PIPES

Clock: TypeAlias = list[int]


class Turn(NamedTuple):
    """A task's place among the others. It follows earlier `epoch`s, and the tasks with a bit in `after`."""

    name: str
    epoch: int
    bit: int = 0
    after: int = 0


class Access(NamedTuple):
    """Statement number `stamp` of a lane."""

    turn: Turn
    lane: int
    stamp: int
    statement: Statement

    @property
    def pipe(self) -> str:
        return PIPES[self.lane % len(PIPES)]


class Clocks:
    def __init__(self, turn: Turn, cores: int) -> None:
        lanes = cores * len(PIPES)
        self.turn = turn
        self.counts = [0] * lanes
        self.known = [[0] * lanes for _ in range(lanes)]

    def tick(self, lane: int, statement: Statement) -> Access:
        self.counts[lane] += 1
        return Access(self.turn, lane, self.counts[lane], statement)

    def after(self, lane: int) -> Clock:
        """What is sure once all of the lane's work so far has ended."""
        clock = self.known[lane].copy()
        clock[lane] = self.counts[lane]
        return clock

    def learn(self, lanes: range, clock: Clock) -> None:
        for lane in lanes:
            self.known[lane] = list(map(max, self.known[lane], clock))

    def precedes(self, earlier: Access, later: Access) -> bool:
        """For a `later` of this task. One lane's accesses are taken to be in order."""
        if earlier.turn is not later.turn:
            return earlier.turn.epoch < later.turn.epoch or bool(earlier.turn.bit & later.turn.after)
        return earlier.lane == later.lane or earlier.stamp <= self.known[later.lane][earlier.lane]
