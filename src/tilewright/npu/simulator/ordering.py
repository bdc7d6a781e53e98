"""What is sure to happen before what, however long each pipe takes.

Each pipe of each of a task's cores is a lane, and counts what it is given. A lane's clock says how much
of every lane's work is sure to have ended before its own next instruction starts.
"""

from typing import NamedTuple, TypeAlias

from tilewright.ir.statements import Statement
from tilewright.npu.isa import PIPES

Clock: TypeAlias = list[int]


class Turn(NamedTuple):
    """A task's place among the others.

    It follows earlier `epoch`s, and whatever the tasks with a bit in `after` have done by its `start`.
    """

    name: str
    epoch: int
    bit: int = 0
    after: int = 0
    start: float = 0


class Access(NamedTuple):
    """Statement number `stamp` of a lane. One to global memory knows its `end`."""

    turn: Turn
    lane: int
    stamp: int
    statement: Statement
    end: float = 0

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
            is_awaited = bool(earlier.turn.bit & later.turn.after) and earlier.end <= later.turn.start
            return is_awaited or earlier.turn.epoch < later.turn.epoch
        return earlier.lane == later.lane or earlier.stamp <= self.known[later.lane][earlier.lane]
