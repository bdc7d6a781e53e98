"""Foresees whether more work fits before a deadline, from how long such work has taken."""

import contextlib
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, TypeAlias

Step: TypeAlias = Literal["compile", "turn", "check"]


class Budget:
    def __init__(self, deadline: float) -> None:
        self._deadline, self._taken = deadline, defaultdict[Step, list[float]](list)

    @contextlib.contextmanager
    def step(self, kind: Step) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._taken[kind].append(time.perf_counter() - start)

    def cost(self, kind: Step) -> float:
        """What has yet to be done is taken to last a turn."""
        return statistics.fmean(self._taken[kind] or self._taken["turn"])

    def allows(self, compiles: int = 0, turns: int = 0, checks: int = 0) -> bool:
        needed = compiles * self.cost("compile") + turns * self.cost("turn") + checks * self.cost("check")
        return time.perf_counter() + needed < self._deadline
