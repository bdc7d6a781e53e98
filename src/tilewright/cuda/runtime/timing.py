"""Makes calls on a GPU for a profile: kernel by kernel, with events between them."""

from collections.abc import Callable
from typing import Any

import torch

from tilewright.cuda.codegen import Module
from tilewright.cuda.runtime.executor import Executor
from tilewright.cuda.runtime.launching import Kernels, Launching
from tilewright.cuda.stopwatch import MOST_PENDING
from tilewright.ir.levels import Signature
from tilewright.steps import Plan

# More of the GPU's cycles than Python needs for a launch and its two events.
CYCLES_PER_LAUNCH = 200_000


class TimedExecutor(Executor):
    """It is its own `stopwatch.Events`."""

    note = ""
    _records_graphs = False

    def __init__(
        self,
        module: Module,
        unaligned: Callable[[], Module],
        plan: Plan,
        signature: Signature,
        watched: Callable[[Any], Any],
    ) -> None:
        super().__init__(module, unaligned, plan, signature)
        self._watched = watched

    def _launch(self, kernels: Kernels, gpu: Any, *arguments: int) -> Any:
        return super()._launch(kernels, self._watched(gpu) if isinstance(gpu, Launching) else gpu, *arguments)

    def prepare(self, launches: int) -> None:
        """The GPU spins while the host queues the call, so that no kernel waits for Python."""
        torch.cuda._sleep(CYCLES_PER_LAUNCH * (1 + min(launches, MOST_PENDING)))

    def record(self) -> Any:
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def between(self, earlier: Any, later: Any) -> float:
        later.synchronize()
        return float(earlier.elapsed_time(later)) / 1e3
