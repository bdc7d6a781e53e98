"""Deals a block's instructions to its cube core and its vector cores, with signals where one needs the other.

Both sides run the same loops and branches. A signal stands in the same body as its wait, and no later, so
their counts always match, and neither side can wait for something that lies behind its own wait.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Compound, Loop, Statement, walk
from tilewright.npu.isa import Await, Body, CoreKind, Instruction, Pipe, Region, Signal, Tile

SIDES: tuple[CoreKind, ...] = ("cube", "vector")
_CHANNELS: list[tuple[CoreKind, Pipe]] = [
    ("cube", "FIX"),
    ("cube", "MTE2"),
    ("cube", "S"),
    ("vector", "MTE3"),
    ("vector", "MTE2"),
    ("vector", "S"),
    ("vector", "V"),
    ("cube", "MTE1"),
]


class _Touch(NamedTuple):
    side: CoreKind
    pipe: Pipe
    memory: Buffer | Tile
    writes: bool


Streams: TypeAlias = dict[CoreKind, list[Statement]]


def side_of(instruction: Instruction) -> CoreKind:
    is_cubes = instruction.pipe in ("MTE1", "M", "FIX") or instruction.path == "GM->L1"
    return "cube" if is_cubes else "vector"


def partitioned(body: Sequence[Statement]) -> dict[CoreKind, Body]:
    """The body of each side that has work. A block with only checks is a vector core's."""
    used = {side_of(statement) for statement in walk(body) if isinstance(statement, Instruction)}
    if len(used) < 2:
        return {used.pop() if used else "vector": tuple(body)}
    return {side: tuple(stream) for side, stream in _dealt(body, set())[0].items()}


def _touches(statement: Statement) -> set[_Touch]:
    """Of the statement itself, without any body. Only a tile that both sides use has an address yet."""
    if not isinstance(statement, Instruction):
        return {_Touch(side, "S", load.buffer, False) for side in SIDES for load in statement.loads}
    side, places = side_of(statement), ((statement.reads, False), (statement.writes, True))
    return {_Touch(side, "S", load.buffer, False) for load in statement.loads} | {
        _Touch(side, statement.pipe, place.buffer if isinstance(place, Region) else place.tile, writes)
        for group, writes in places
        for place in group
        if isinstance(place, Region) or place.tile.address is not None
    }


def _dealt(body: Iterable[Statement], pending: set[_Touch]) -> tuple[Streams, set[_Touch]]:
    """`pending` is what one side has done that the other may not have seen the end of."""
    streams: Streams = {side: [] for side in SIDES}
    for statement in body:
        coming = {touch for inner in walk([statement]) for touch in _touches(inner)}
        pending = _synchronise(pending, coming, streams) | _touches(statement)
        if isinstance(statement, Compound):
            inside, pending = _dealt_inside(statement, pending)
            for side in SIDES:
                streams[side] += [statement.replace(body=tuple(inside[side]))] * bool(inside[side])
        else:
            for side in (side_of(statement),) if isinstance(statement, Instruction) else SIDES:
                streams[side].append(statement)
    return streams, pending


def _dealt_inside(compound: Compound, pending: set[_Touch]) -> tuple[Streams, set[_Touch]]:
    """A body may not run at all, and a loop's may follow its own last run."""
    while True:
        inside, after = _dealt(compound.body, pending)
        if not isinstance(compound, Loop):
            return inside, pending | after
        after = _synchronise(after, _touches(compound), inside) | _touches(compound)
        if after <= pending:
            return inside, pending
        pending = pending | _latest(after - pending, compound)


def _latest(touches: set[_Touch], loop: Loop) -> set[_Touch]:
    """All but the writes that a pipe follows with others: a signal for the last may serve for those too."""
    in_order = (touch for statement in walk([loop]) for touch in _touches(statement) & touches)
    last = {(touch.side, touch.pipe): touch for touch in in_order if touch.writes}
    return {touch for touch in touches if not touch.writes or last[touch.side, touch.pipe] == touch}


def _end_of_work(stream: list[Statement], pipe: Pipe) -> int:
    """The place after the pipe's last instruction. A signal there isn't held up by the waits that follow."""

    def works(statement: Statement) -> bool:
        return pipe == "S" or any(getattr(inner, "pipe", None) == pipe for inner in walk([statement]))

    return next((place for place in range(len(stream), 0, -1) if works(stream[place - 1])), 0)


def _synchronise(pending: set[_Touch], coming: set[_Touch], streams: Streams) -> set[_Touch]:
    needed = {
        (done.side, done.pipe)
        for done in pending
        for next in coming
        if done.side != next.side and done.memory is next.memory and (done.writes or next.writes)
    }
    channels = [(number, *channel) for number, channel in enumerate(_CHANNELS) if channel in needed]
    for number, side, pipe in channels:
        streams[side].insert(_end_of_work(streams[side], pipe), Signal(number, pipe))
    for number, side, _ in channels:
        streams[SIDES[side == "cube"]].append(Await(number))
    return {touch for touch in pending if (touch.side, touch.pipe) not in needed}
