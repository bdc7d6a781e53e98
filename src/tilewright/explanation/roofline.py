"""Each launch's rate of arithmetic against its intensity, under the machine's limits."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tilewright.explanation.times import Timed, Times

WIDTH, HEIGHT = 540, 340


class Roofs(NamedTuple):
    """Operations and bytes per second, by what limits them. `origin` says where the figures come from."""

    arithmetic: dict[str, float]
    bandwidth: dict[str, float]
    origin: str


class Point(NamedTuple):
    timed: Timed
    intensity: float
    rate: float
    bandwidth: float


class Roofline:
    """Both axes are logarithmic, and span whole powers of ten."""

    def __init__(self, times: Times, roofs: Roofs) -> None:
        self.roofs = roofs
        self.points = [
            Point(
                row,
                row.work.flops / row.work.bytes,
                row.work.flops / row.seconds,
                row.work.bytes / row.seconds,
            )
            for row in times.rows
            if row.work and row.work.bytes and row.seconds
        ]
        self.drawn = [point for point in self.points if point.rate]
        self.peak, self.fastest = max(roofs.arithmetic.values()), max(roofs.bandwidth.values())
        ridges = [rate / speed for rate in roofs.arithmetic.values() for speed in roofs.bandwidth.values()]
        self.across = _decades(
            [min(ridges) / 10, 3 * max(ridges), *(point.intensity for point in self.drawn)]
        )
        self.up = _decades([self.peak / 100, 1.5 * self.peak, *(point.rate for point in self.drawn)])

    def x(self, intensity: float) -> float:
        return round(WIDTH * _along(self.across, intensity), 1)

    def y(self, rate: float) -> float:
        return round(HEIGHT * (1 - _along(self.up, rate)), 1)

    def slopes(self) -> Iterator[tuple[str, float, float, float]]:
        """Each bandwidth, with the intensities at which its line enters the chart and meets the peak."""
        for name, speed in self.roofs.bandwidth.items():
            yield name, speed, max(self.across[0], self.up[0] / speed), self.peak / speed


def _decades(values: list[float]) -> list[float]:
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    return [10.0**power for power in range(low, high + 1)]


def _along(decades: list[float], value: float) -> float:
    return math.log(value / decades[0]) / math.log(decades[-1] / decades[0])
