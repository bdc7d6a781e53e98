"""The state of one run that outlives its tasks."""

import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from tilewright.npu.machines import Ascend
from tilewright.npu.simulator.bandwidth import SharedMemory
from tilewright.profiles import Span, Track

MEAN_DELAY_CYCLES = 2000
DELAYED_SHARE = 0.25


@dataclass
class Chip:
    """`checks` says whether hazards are looked for. With `delays`, pipes stall at random.

    The `timeline` stays empty unless it `records`.
    """

    machine: Ascend
    checks: bool = True
    delays: random.Random | None = None
    records: bool = True
    timeline: defaultdict[Track, list[Span]] = field(default_factory=lambda: defaultdict(list))
    bytes_moved: Counter[str] = field(default_factory=Counter)
    # Each task's launch, and the cycles at which it started and ended.
    tasks: list[tuple[int, float, float]] = field(default_factory=list)
    # How often each launch has run.
    runs: Counter[int] = field(default_factory=Counter)
    # The cycles of each instruction that has run, by its description.
    priced: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.shared = SharedMemory(self.machine)

    def spans(self, core: str, unit: str) -> list[Span] | deque[Span]:
        return self.timeline[Track(core, unit)] if self.records else deque(maxlen=0)

    def delay(self) -> float:
        delays = self.delays
        return delays.expovariate(1 / MEAN_DELAY_CYCLES) if delays and delays.random() < DELAYED_SHARE else 0
