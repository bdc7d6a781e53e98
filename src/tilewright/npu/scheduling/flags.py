"""Puts flags and barriers around the statements of each body. A loop or a branch counts as one statement."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import If, Loop, Statement, walk
from tilewright.npu.isa import Barrier, Body, Flag, Pipe, SetFlag, WaitFlag
from tilewright.npu.machines import Ascend
from tilewright.npu.scheduling.dependencies import NextTrip, dependencies, written
from tilewright.npu.scheduling.numbering import Handshake, Numbering, Route, Slot
from tilewright.npu.scheduling.waits import Wait, needed_waits

# An innermost loop leaves this many ids to any loops around it.
IDS_LEFT = 2


class Synchroniser:
    def __init__(self, machine: Ascend, scratch: Collection[Buffer]) -> None:
        self._machine, self._scratch = machine, scratch
        self._in_order: set[Pipe] = {"S"} if machine.vector_barriers else {"S", "V"}

    def __call__(self, body: Body) -> Body:
        return self._body(body, None, 0)[0]

    def _statement(self, statement: Statement, depth: int) -> Body:
        if isinstance(statement, If) and statement.body:
            return (statement.replace(body=self._body(statement.body, None, depth)[0]),)
        if not isinstance(statement, Loop):
            return () if isinstance(statement, NextTrip | If) else (statement,)
        # An empty branch stands for the test, which reads memory between one trip and the next.
        test = () if statement.proceed is None else (If(statement.proceed, ()),)
        body, carried = self._body((*test, *statement.body, *test), statement, depth + 1)
        # The first trip finds the carried flags set, and those that the last trip sets are cleared.
        return *_as(SetFlag, carried), statement.replace(body=body), *_as(WaitFlag, carried)

    def _body(self, body: Body, loop: Loop | None, depth: int) -> tuple[Body, list[Handshake]]:
        """The body with its flags, and those of them that pass from trip to trip."""
        parts = [self._statement(statement, depth) for statement in body]
        waits = self._waits(body, loop) if loop or len(body) > 1 else []
        flags = [
            Handshake(wait.source, Slot.SET.of(wait.after), wait.target, Slot.WAIT.of(wait.before))
            for wait in waits
            if wait.source != wait.target
        ]
        inner = [flag for place, part in enumerate(parts) for flag in _flags_inside(part, place)]
        ids = self._machine.flag_ids - (IDS_LEFT if depth > 1 and not inner else 0)
        numbering = Numbering(flags, inner, Slot.WAIT.of(len(body)) if loop else None, max(ids, 1))
        slots: dict[int, list[Statement]] = defaultdict(list)
        for flag in (flags := numbering.flags):
            slots[flag.set] += _as(SetFlag, [flag])
            slots[flag.wait] += _as(WaitFlag, [flag])
        for slot in numbering.barriers:
            slots[slot].append(Barrier())
        for wait in waits:
            slots[Slot.WAIT.of(wait.before)] += [Barrier(wait.target)] * (wait.source == wait.target)
        slots.update({Slot.STATEMENT.of(place): list(part) for place, part in enumerate(parts)})
        return tuple(s for slot in sorted(slots) for s in slots[slot]), [f for f in flags if f.carried]

    def _waits(self, body: Body, loop: Loop | None) -> list[Wait]:
        if loop is None:
            return needed_waits(dependencies(body), len(body), self._in_order)
        shared = {b for b in written(body) if isinstance(b, Buffer) and b not in self._scratch}
        graph = dependencies(body + body, shared if loop.independent else (), len(body))
        return needed_waits(graph, len(body), self._in_order)


def _as(kind: type[Flag], flags: list[Handshake]) -> list[Statement]:
    return [kind(flag.source, flag.target, number) for flag in flags for number in flag.numbers]


def _flags_inside(part: Body, place: int) -> Iterator[Handshake]:
    numbers: dict[Route, set[int]] = defaultdict(set)
    for statement in walk(part):
        if isinstance(statement, Flag):
            numbers[statement.source, statement.target].add(statement.number)
    slot = Slot.STATEMENT.of(place)
    return (
        Handshake(source, slot, target, slot, frozenset(ids)) for (source, target), ids in numbers.items()
    )
