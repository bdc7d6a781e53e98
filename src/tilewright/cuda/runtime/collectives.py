"""What a module's `launch` function is given as `gpu.collectives`."""

from collections.abc import Sequence

from tilewright.ir.collectives import Start
from tilewright.transport.flights import Flights


class Collectives:
    """One call's. The function names each by its place among the module's `starts`."""

    def __init__(self, starts: Sequence[Start], device: str) -> None:
        self._starts, self.flights = starts, Flights(device)

    def start(self, number: int, source: int, target: int, *counts: int) -> None:
        self._starts[number].begin(self.flights, counts, source, target)

    def finish(self, number: int) -> None:
        self.flights.finish(self._starts[number].target)
