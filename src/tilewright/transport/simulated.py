"""Ranks that take turns in one process, each on its own thread, and meet in memory."""

import contextvars
import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from tilewright.addresses import memory_at
from tilewright.transport import network
from tilewright.transport.links import Link
from tilewright.transport.messages import DEFAULT_GROUP, Message, Mismatch
from tilewright.transport.network import Work

T = TypeVar("T")


class _Room:
    """What ranks share. Only the one that holds the `turn` runs, and it gives that up to wait.

    A meeting has each rank's description and contribution, until all have `collected` them.
    """

    def __init__(self, size: int) -> None:
        self.size, self.turn = size, threading.Condition()
        self.meetings: defaultdict[int, dict[int, tuple[str, Any]]] = defaultdict(dict)
        self.collected: defaultdict[int, int] = defaultdict(int)
        self.ended: set[int] = set()
        self.errors: list[BaseException] = []


class SimulatedRank:
    """One rank's network. It has the default group only.

    If it `skips_values`, a profile may leave out the values of collectives that steer nothing.
    """

    def __init__(self, room: _Room, rank: int, link: Link, skips_values: bool) -> None:
        self.link, self.skips_values = link, skips_values
        self._room, self._rank, self._meetings = room, rank, 0

    def meet(self, description: str, contribution: T) -> Callable[[], list[T]]:
        """Joins the next meeting. What it gives waits for all ranks, and gives their contributions."""
        room, number = self._room, self._meetings
        self._meetings += 1
        (present := room.meetings[number])[self._rank] = description, contribution
        room.turn.notify_all()

        def collect() -> list[T]:
            room.turn.wait_for(lambda: len(present) == room.size or room.ended - present.keys())
            room.collected[number] += 1
            if room.collected[number] == room.size:
                del room.meetings[number], room.collected[number]
            Mismatch.check({rank: theirs for rank, (theirs, _) in present.items()})
            if absent := room.ended - present.keys():
                raise Mismatch(f"rank {min(absent)} ended without starting {description}")
            return [present[rank][1] for rank in range(room.size)]

        return collect

    def identify(self, group: Any) -> tuple[str, int]:
        if group not in (None, DEFAULT_GROUP):
            raise ValueError("simulated ranks have only the default group. Leave the group out")
        return DEFAULT_GROUP, self._room.size

    def rank(self, group: str) -> int:
        return self._rank

    def view(self, address: int, size: int, dtype: np.dtype[Any], device: str) -> Any:
        if device != "cpu":
            raise ValueError(f"simulated ranks can't exchange arrays on {device}")
        return np.frombuffer(memory_at(address, size * dtype.itemsize), dtype)

    def empty(self, size: int, like: Any) -> Any:
        return np.empty(size, like.dtype)

    def agree(self, message: Message, device: str) -> None:
        self.meet(message.description, None)()

    def issue(self, message: Message, source: Any, target: Any, works: list[Work]) -> None:
        exchange = message.exchange
        ends = np.cumsum(message.sent or [message.rows] * exchange.blocks[0]) * message.columns
        collect = self.meet(message.description, np.split(source.copy(), ends[:-1]))

        @functools.cache
        def wait() -> None:
            blocks = [given[self._rank * exchange.scatters] for given in collect()]
            if exchange.gathers:
                target[...] = np.concatenate(blocks)
            else:
                reduce = np.mean if exchange.reducer == "mean" else getattr(np, exchange.reducer or "").reduce
                with np.errstate(all="ignore"):
                    target[...] = reduce(blocks, 0, target.dtype)

        works.append(SimpleNamespace(wait=wait))

    def on_arrival(self, work: Any, note: Callable[[], None]) -> None:
        """A message arrives when it is awaited."""


def current_rank() -> SimulatedRank | None:
    return rank if isinstance(rank := network.simulation.get(), SimulatedRank) else None


def run_ranks(calls: Sequence[Callable[[], T]], link: Link, skips_values: bool = False) -> list[T]:
    """What each call gives, as the rank of its place. The first error is raised once all have ended."""
    room = _Room(len(calls))

    def run(rank: int) -> Any:
        network.simulation.set(SimulatedRank(room, rank, link, skips_values))
        with room.turn:
            try:
                return calls[rank]()
            except BaseException as error:
                error.add_note(f"This happened on simulated rank {rank}.")
                room.errors.append(error)
            finally:
                room.ended.add(rank)
                room.turn.notify_all()

    with ThreadPoolExecutor(room.size) as threads:
        futures = [threads.submit(contextvars.copy_context().run, run, rank) for rank in range(room.size)]
    if room.errors:
        raise room.errors[0]
    return [future.result() for future in futures]
