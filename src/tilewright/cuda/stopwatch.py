"""Times each kernel of a call, by an event before it and one after it on its stream."""

from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from tilewright.backend import Hosted
from tilewright.cuda.codegen import Module
from tilewright.ir.levels import TaskGraph
from tilewright.machine import Machine
from tilewright.profiles import CUT_SHORT, MOST_SPANS, TASKS, Profile, Tally, Timing, Track, block_times
from tilewright.steps import Plan

# Events are read, and let go, once they are this far behind the host.
MOST_PENDING = 1024


class Events(Protocol):
    """`note` says what a reader of their times must know."""

    note: str

    def prepare(self, launches: int) -> None:
        """Readies the stream for a call with about so many."""

    def record(self) -> Any: ...

    def between(self, earlier: Any, later: Any) -> float:
        """In seconds. It waits for the later one."""


class Stopwatch:
    """One call's kernels. It stands in front of the `gpu` that a timed module's `launch` is given."""

    def __init__(self, events: Events, sites: list[tuple[int, ...]]) -> None:
        self._events, self._site, self._previous = events, 0, None
        self._pending: deque[tuple[int, int, Any, Any]] = deque()
        self.gpu: Any = None
        self.seconds = 0.0
        self.tallies = [Tally(launches, 0.0, 0, 0) for launches in sites]
        self.spans: list[tuple[int, float, float]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.gpu, name)

    def at(self, site: int) -> "Stopwatch":
        self._site = site
        return self

    def launch(self, kernel: Any, programs: int, *values: Any) -> None:
        if programs > 0:
            before = self._events.record()
            self.gpu.launch(kernel, programs, *values)
            self._pending.append((self._site, programs, before, self._events.record()))
            self.settle(MOST_PENDING)

    def settle(self, left: int = 0) -> None:
        while len(self._pending) > left:
            site, programs, before, after = self._pending.popleft()
            seconds = self._events.between(before, after)
            start = self.seconds + (
                0 if self._previous is None else self._events.between(self._previous, before)
            )
            self.seconds, self._previous, old = start + seconds, after, self.tallies[site]
            self.tallies[site] = Tally(
                old.launches, old.seconds + seconds, old.runs + 1, old.tasks + programs
            )
            if len(self.spans) < MOST_SPANS:
                self.spans.append((site, start, self.seconds))


class CudaTimer:
    """`load` is `runtime.load_timed` for the timed `module`, and lacks only its last argument."""

    def __init__(
        self,
        tasks: TaskGraph,
        machine: Machine,
        plan: Plan,
        module: Module,
        load: Callable[[Callable[[Any], Any]], tuple[Hosted, Events]],
    ) -> None:
        self._tasks, self._machine, self._plan = tasks, machine, plan
        numbers = {launch.call: number for number, launch in enumerate(tasks.launches)}
        self._sites = [tuple(numbers[call] for call in calls) for calls in module.sites]
        self._run, self._events = load(self._watched)
        self._watch, self._launches = Stopwatch(self._events, self._sites), 0

    def _watched(self, gpu: Any) -> Stopwatch:
        self._events.prepare(self._launches)
        self._watch.gpu = gpu
        return self._watch

    def __call__(self, call: tuple[Any, ...]) -> Timing:
        watch = self._watch = Stopwatch(self._events, self._sites)
        self._run(call)
        watch.settle()
        watch.gpu, self._launches = None, sum(tally.runs for tally in watch.tallies)
        return Timing(watch.seconds, lambda: self._profile(call, watch))

    def _profile(self, call: tuple[Any, ...], watch: Stopwatch) -> Profile:
        sizes = dict(zip(self._plan.sizes, call[len(self._plan.inputs) :], strict=True))
        blocks = block_times(self._tasks, sizes, watch.tallies)
        is_cut = len(watch.spans) < sum(block.runs for block in blocks)
        return Profile(
            self._tasks.signature.name,
            self._machine.name,
            simulated=False,
            ticks=watch.seconds,
            ticks_per_second=1,
            use={},
            bytes_moved={},
            timeline={Track("stream", TASKS): [(blocks[site].title, a, b) for site, a, b in watch.spans]},
            blocks=blocks,
            note=f"{self._events.note} {CUT_SHORT * is_cut}".strip(),
        )
