"""A chip's collectives. Their values travel on the real or the simulated network, and their time on a link.

The link carries one message after another, each once every rank has started it.
"""

from collections import deque
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Start, Transfer
from tilewright.ir.statements import Statement
from tilewright.npu.simulator.cores import Core, S
from tilewright.npu.simulator.programs import Action
from tilewright.npu.simulator.scalars import evaluator
from tilewright.profiles import Track
from tilewright.transport import network, simulated
from tilewright.transport.flights import Flights
from tilewright.transport.links import Link, bytes_carried
from tilewright.transport.messages import Message

LINK_TRACK = Track("link 0", "collectives")


def sends_values() -> bool:
    """Whether even a profile must carry out its collectives in full."""
    rank = simulated.current_rank()
    return not (rank and rank.skips_values)


class _Queued(NamedTuple):
    """`times` gives the cycle at which each rank was ready, and the cycles that its link needs."""

    target: Buffer
    name: str
    times: Callable[[], list[tuple[float, float]]]


class Collectives:
    """Only the starts that are `computed` move values; None stands for all."""

    def __init__(self, computed: Container[Statement] | None) -> None:
        self.flights = Flights()
        self._computed, self._rank = computed, simulated.current_rank()
        self._queue: deque[_Queued] = deque()
        self._landings: dict[Buffer, Message] = {}
        self._arrivals: dict[Buffer, float] = {}
        self._free = 0.0

    def action(self, transfer: Transfer) -> Action:
        if not isinstance(transfer, Start):
            return lambda core: self._finish(transfer.target, core)
        counts = evaluator(*transfer.counts)
        return lambda core: self._start(transfer, counts(core), core)

    def _start(self, start: Start, counts: Sequence[int], core: Core) -> None:
        message, moves = start.message(counts), self._computed is None or start in self._computed
        ready = core.occupy(S, core.chip.machine.costs.schedule_cycles, "start")
        for _, part in message.parts() if core.chip.records else ():
            self._queue.append(
                _Queued(start.target, part.exchange.kind, self._times(part, ready, moves, core))
            )
        if moves:
            _touch(core, start.source, message.lengths[0] * message.columns, writes=False)
            source, target = (core.tensors[buffer] for buffer in (start.source, start.target))
            start.begin(
                self.flights, counts, *(t.allocation.bytes.ctypes.data + t.origin for t in (source, target))
            )
            self._landings[start.target] = message

    def _times(
        self, part: Message, ready: float, moves: bool, core: Core
    ) -> Callable[[], list[tuple[float, float]]]:
        """A rank among real ones takes them to be in step with itself."""
        link, rank = self._rank.link if self._rank else Link(), network.current().rank(part.exchange.group)
        core.chip.bytes_moved["link"] += bytes_carried(part, rank)
        own = ready, link.seconds(part, rank) * core.chip.machine.hertz
        if self._rank is None:
            return lambda: [own]
        return self._rank.meet(part.description + ", without its values" * (not moves), own)

    def _finish(self, target: Buffer, core: Core) -> None:
        while any(queued.target is target for queued in self._queue):
            queued = self._queue.popleft()
            ready, cycles = map(max, zip(*queued.times(), strict=True))
            begins = max(ready, self._free)
            self._free = self._arrivals[queued.target] = begins + cycles
            core.chip.spans(*LINK_TRACK).append((queued.name, begins, self._free))
        core.free[S] = max(core.free[S], self._arrivals.pop(target, 0))
        if message := self._landings.pop(target, None):
            self.flights.finish(target)
            _touch(core, target, message.lengths[1] * message.columns, writes=True)


def _touch(core: Core, buffer: Buffer, elements: int, writes: bool) -> None:
    if elements:
        tensor, size = core.tensors[buffer], buffer.dtype.itemsize
        where = tensor.locate(0, elements * size), (elements,), (size,)
        core.touch(tensor, where, writes, core.access(S), core.free[S])
