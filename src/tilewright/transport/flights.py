"""The collectives of one call, between their start and their finish."""

import contextlib
import contextvars
import time
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tilewright.errors import Location
from tilewright.transport import network
from tilewright.transport.messages import Message, Mismatch
from tilewright.transport.network import Work

MOST_LOGGED = 1 << 16
_BYTE = np.dtype(np.uint8)


@dataclass
class Passage:
    """The times of one collective on the monotonic clock, in nanoseconds. Its finish was `awaited` then."""

    message: Message
    location: Location | None
    started: int
    awaited: int = 0
    finished: int = 0
    arrivals: list[int] = field(default_factory=list)

    @property
    def arrived(self) -> int:
        return min(max(self.arrivals, default=self.finished), self.finished)


_log: contextvars.ContextVar[list[Passage] | None] = contextvars.ContextVar("passages", default=None)


@contextlib.contextmanager
def logged() -> Iterator[list[Passage]]:
    """Gives a list, to which the collectives that start inside the block are added, up to a limit."""
    token = _log.set(passages := list[Passage]())
    try:
        yield passages
    finally:
        _log.reset(token)


@dataclass
class _Flight:
    """Each of `landings` is a part of the target, and the memory where its contents arrive."""

    passage: Passage
    works: list[Work] = field(default_factory=list)
    landings: list[tuple[Any, Any]] = field(default_factory=list)


class Flights:
    """Their memory is the call's, so a call that fails must `abandon` them before it frees any."""

    def __init__(self, device: str = "cpu") -> None:
        self._device = device
        self._flying: dict[Hashable, _Flight] = {}

    def __bool__(self) -> bool:
        return bool(self._flying)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.abandon()

    def start(
        self, key: Hashable, message: Message, source: int, target: int, location: Location | None = None
    ) -> None:
        """`source` and `target` are addresses, which nothing else may touch until the finish."""
        carrier, exchange = network.current(), message.exchange
        if (ranks := carrier.identify(exchange.group)[1]) != exchange.ranks:
            raise RuntimeError(f"this program has an {exchange}, but that group now has {ranks}")
        passage = Passage(message, location, time.monotonic_ns())
        self._flying[key] = flight = _Flight(passage)
        if exchange.is_compared:
            with _blamed(passage):
                carrier.agree(message, self._device)
        if not exchange.reducer:  # Bytes can be moved whatever types the network knows.
            message = message._replace(dtype=_BYTE, columns=message.row_bytes)
        given, got = (
            carrier.view(address, rows * message.columns, message.dtype, self._device)
            for address, rows in zip((source, target), message.lengths, strict=True)
        )
        with _blamed(passage):
            for first, part in message.parts():
                if part == message:
                    carrier.issue(part, given, got, flight.works)
                    continue
                span = slice(first * part.columns, (first + part.rows) * part.columns)
                sent = given.reshape(exchange.blocks[0], -1)[:, span].ravel()
                landing = got[span]
                if exchange.blocks[1] > 1:
                    place = got.reshape(exchange.ranks, -1)[:, span]
                    landing = carrier.empty(part.lengths[1] * part.columns, got)
                    flight.landings.append((place, landing.reshape(place.shape)))
                carrier.issue(part, sent, landing, flight.works)
        if (log := _log.get()) is not None and len(log) < MOST_LOGGED:
            log.append(passage)
            for work in flight.works:
                carrier.on_arrival(work, lambda: passage.arrivals.append(time.monotonic_ns()))

    def finish(self, key: Hashable) -> None:
        flight = self._flying[key]
        flight.passage.awaited = time.monotonic_ns()
        with _blamed(flight.passage):
            for work in flight.works:
                work.wait()
        for place, landing in flight.landings:
            place[...] = landing
        flight.passage.finished = time.monotonic_ns()
        del self._flying[key]

    def abandon(self) -> None:
        """Waits until the network is done with all that is in flight, however that ends."""
        works = [work for flight in self._flying.values() for work in flight.works]
        while works:
            with contextlib.suppress(KeyboardInterrupt):  # The call is ending already.
                with contextlib.suppress(Exception):
                    works[0].wait()
                del works[0]
        self._flying.clear()


@contextlib.contextmanager
def _blamed(passage: Passage) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = f"{passage.message.description} failed"
        if not isinstance(error, Mismatch):
            cause += ". Another rank may have ended, never got here, or got here with another shape or dtype"
        error.add_note(passage.location.describe(cause) if passage.location else cause)
        raise
