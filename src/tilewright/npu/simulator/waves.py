"""Runs a wave: tasks wait for their producers, queue by the cores that they need, and take free ones."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tilewright.npu.simulator.chip import Chip
from tilewright.npu.simulator.global_memory import Stretch
from tilewright.npu.simulator.ordering import Turn
from tilewright.npu.simulator.release import Producers
from tilewright.npu.simulator.tasks import Job, Unit
from tilewright.profiles import TASKS


class Ticket(NamedTuple):
    """A task to run. It waits for ranges of earlier tickets to have done with what it `needs`.

    Faults give its `name`. A profile counts it for the `launch` of that number, and shows it by `title`.
    """

    job: Job
    name: str
    tiles: range
    waits: Sequence[range] = ()
    needs: Sequence[Stretch] = ()
    launch: int = 0
    title: str = ""


@dataclass
class _Awaited(Producers):
    """Counts down the tasks, or the groups of them, that are `unfinished`."""

    unfinished: int = 0
    consumers: list[int] = field(default_factory=list)


class Dispatcher:
    def __init__(self, chip: Chip, tickets: Sequence[Ticket], epoch: int, start: float) -> None:
        self._chip, self._costs, self._tickets, self._epoch = chip, chip.machine.costs, tickets, epoch
        self._start = self._end = start
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers = itertools.count()
        machine = chip.machine
        # Each idle core, and since when.
        self._idle: dict[Unit, dict[int, float]] = {
            "cube": dict.fromkeys(range(machine.cube_cores), start),
            "vector": dict.fromkeys(range(machine.cores), start),
            "control": {0: start},
        }
        self._ready: dict[tuple[Unit, ...], deque[tuple[int, float]]] = {}
        self._before = [_Awaited(unfinished=len(set(ticket.waits))) for ticket in tickets]
        self._awaited: list[list[_Awaited]] = [[] for _ in tickets]
        self._prefetched: set[Job] = set()
        groups: dict[range, _Awaited] = {}
        for number, ticket in enumerate(tickets):
            for wait in set(ticket.waits):
                if wait not in groups:
                    groups[wait] = _Awaited(unfinished=len(wait))
                    for producer in wait:
                        self._awaited[producer].append(groups[wait])
                groups[wait].consumers.append(number)
            if not ticket.waits:
                self._at(start, partial(self._queue, number, start))

    def run(self) -> float:
        """Gives the time at which the last task has been seen to end."""
        while self._events:
            heapq.heappop(self._events)[2]()
        return self._end

    def _at(self, time: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (time, next(self._numbers), event))

    def _queue(self, number: int, time: float) -> None:
        self._ready.setdefault(self._tickets[number].job.code.units, deque()).append((number, time))
        self._dispatch()

    def _free(self, cores: list[tuple[Unit, int]], time: float) -> None:
        for unit, core in cores:
            self._idle[unit][core] = time
        self._dispatch()

    def _dispatch(self) -> None:
        # Mixed tasks choose first, as they need several cores at once.
        for units in sorted(self._ready, key=len, reverse=True):
            queue = self._ready[units]
            while queue and (cores := self._find(units)):
                number, ready = queue.popleft()
                start = max(ready, *(self._idle[unit].pop(core) for unit, core in cores))
                running = self._running(
                    number, cores, start + self._costs.schedule_cycles + self._chip.delay()
                )
                self._resume(running)

    def _find(self, units: tuple[Unit, ...]) -> list[tuple[Unit, int]] | None:
        first, *vectors = units
        pair = self._chip.machine.vectors_per_cube
        for core in self._idle[first]:
            partners = [(unit, core * pair + half) for half, unit in enumerate(vectors)]
            if all(partner in self._idle[unit] for unit, partner in partners):
                return [(first, core), *partners]
        return None

    def _resume(self, running: Iterator[float]) -> None:
        if (time := next(running, None)) is not None:
            self._at(time, partial(self._resume, running))

    def _running(self, number: int, cores: list[tuple[Unit, int]], start: float) -> Iterator[float]:
        chip, (job, name, tiles, *_, launch, title), before = (
            self._chip,
            self._tickets[number],
            self._before[number],
        )
        if job not in self._prefetched:
            self._prefetched.add(job)
            for tensor in job.prefetched:
                chip.shared.prefetch(tensor, start - self._costs.schedule_cycles)
        turn = Turn(name, self._epoch, 1 << number, before.bits, start)
        task = job.start(chip, turn, tiles, [f"{unit} {core}" for unit, core in cores], start)
        yield from job.advance(task)
        for core in task.cores:
            chip.spans(core.name, TASKS).append((title or name, start, core.end))
        end = max(core.end for core in task.cores)
        if chip.records:
            chip.tasks.append((launch, start, end))
        end += self._costs.completion_cycles
        self._end = max(self._end, end)
        self._at(end, partial(self._free, cores, end))
        before.add(turn.bit, start, task.finished_with)
        self._release(number)

    def _release(self, producer: int) -> None:
        for group in self._awaited[producer]:
            group.include(self._before[producer])
            group.unfinished -= 1
            for number in () if group.unfinished else group.consumers:
                before = self._before[number]
                before.include(group)
                before.unfinished -= 1
                if not before.unfinished:
                    time = before.release(self._tickets[number].needs) + self._costs.resolution_cycles
                    self._at(time, partial(self._queue, number, time))
