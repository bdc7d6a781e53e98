"""What the cost model prices: a schedule, with candidate tile sizes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.kernels.streaming import Stream
from tilewright.passes.stages import access
from tilewright.passes.stages.groups import Axis, Group

Amount: TypeAlias = Any  # A number, or an array of one for each tiling.


@dataclass(frozen=True, eq=False)
class Schedule:
    """A way to run a group, short of its tile sizes.

    `grid` is shared among cores. `lanes` has one variable of each contraction for the matrix unit's
    columns; a summed variable means dot products. `conditions` come from `masks.live_conditions`.
    """

    group: Group
    grid: tuple[Axis, ...]
    locals: frozenset[Buffer]
    lanes: frozenset[Var]
    stream: Stream | None = None
    conditions: tuple[Int, ...] = ()

    @property
    def axes(self) -> tuple[Axis, ...]:
        return (*self.grid, self.stream.axis) if self.stream else self.grid


def ceil(amount: Amount, step: Amount) -> Amount:
    return np.ceil(amount / step)


class Tilings:
    """A schedule's sizes, as one tile sees them."""

    def __init__(self, schedule: Schedule, sizes: dict[Axis, Amount], machine: Machine) -> None:
        self.schedule, self.sizes, self.machine = schedule, sizes, machine
        self.counts = {axis: ceil(axis.typical, size) for axis, size in sizes.items()}
        self._extents = {v: size + axis.halo(v) for axis, size in sizes.items() for v in axis.variables}
        self._variables = {variable for stage in schedule.group.stages for variable in stage.variables}
        self._points: dict[frozenset[Var], Amount] = {}
        stream = schedule.stream
        self._streamed = frozenset(stream.axis.variables if stream else ())
        self._steps = self.counts[stream.axis] * self._live_share() if stream else 1

    def extent(self, variable: Var) -> Amount:
        return self._extents[variable] if variable in self._extents else access.points([variable])

    def points(self, variables: Iterable[Var]) -> Amount:
        own = frozenset(self._variables.intersection(variables))
        if own not in self._points:
            self._points[own] = math.prod(map(self.extent, own))
        return self._points[own]

    def nbytes(self, value: Expr) -> Amount:
        return self.points(value.free) * value.dtype.itemsize

    def footprint(self, element: Element) -> Amount:
        """Its distinct bytes, which are fewer than `nbytes` where windows overlap."""
        share: Amount = 1
        for entry in element.index:
            if len(variables := sym.free(entry) & self._variables) > 1:
                slopes = {v: sym.coefficient(entry, v) for v in variables}
                if all(isinstance(slope, int) for slope in slopes.values()):
                    span = 1 + sum(abs(sym.static(s or 0)) * (self.extent(v) - 1) for v, s in slopes.items())
                    share = share * np.minimum(1, span / self.points(variables))
        return self.nbytes(element) * share

    def run(self, element: Element, stage: Assign) -> Amount:
        """How many elements in a row a tile meets, before its addresses jump."""
        run: Amount = 1
        strides = {variable: access.stride(element, variable) for variable in access.used(element, stage)}
        for variable in sorted(strides, key=strides.__getitem__):
            longer = run * self.extent(variable)
            run = longer if strides[variable] <= 2 else np.where(strides[variable] <= 2 * run, longer, run)
        return run

    def partial_results(self) -> Iterator[tuple[Amount, Amount]]:
        """For each stage, into how many parts the grid cuts its reduction, and their bytes together."""
        for stage in self.schedule.group.stages:
            parts = math.prod(self.counts[a] for a in self.schedule.grid if a.of(stage) in stage.over)
            each = access.points(stage.axes) * stage.value.dtype.itemsize
            # A copy of a scatter's target is also filled, and stored.
            yield parts, parts * (3 * stage.target.buffer.typical_bytes if stage.kind == "scatter" else each)

    def is_streamed(self, variables: Iterable[Var]) -> bool:
        return not self._streamed.isdisjoint(variables)

    def repeats(self, variables: Iterable[Var]) -> Amount:
        """How often in one tile something over these variables is done."""
        return self._steps if self.is_streamed(variables) else 1

    def lane(self, contraction: Assign) -> Var:
        (lane,) = self.schedule.lanes.intersection(contraction.variables)
        return lane

    def _live_share(self) -> Amount:
        """The share of a stream's tiles that its masks leave. Larger tiles blur a mask's edge."""
        share: Amount = 1
        for condition in self.schedule.conditions:
            slopes = {
                v: sym.static(sym.coefficient(condition, v) or 0)
                for v in sym.free(condition) & self._variables
            }
            span = sum(abs(slope) * access.points([v]) for v, slope in slopes.items())
            blur = sum(abs(slope) * self.extent(v) for v, slope in slopes.items() if v not in self._streamed)
            share = share * np.clip(0.5 + (2 * sym.typical(condition) + blur / 2) / span, 0.05, 1)
        return share
