"""Chooses how a group runs: the schedule and the tile sizes that the cost model likes best."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from tilewright.errors import Overrides, Tile
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Assign, Loop, Statement, assignments
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Graph
from tilewright.machine import Machine
from tilewright.passes.graph.arithmetic import SHORTEST_ROW
from tilewright.passes.kernels.costs import Amount, Schedule, Tilings, estimate
from tilewright.passes.kernels.schedules import demoted, lane_choices, schedules
from tilewright.passes.stages import access, matrix
from tilewright.passes.stages.groups import Axis, Group

MOST_TILINGS = 4000
NARROWEST_STRIP = 8


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    sizes: dict[Axis, Int | None]  # None leaves an axis whole.
    work: float
    time: float
    name: str = ""  # Of its kind of group on this machine, once it is final.


@dataclass(frozen=True)
class Planner:
    """Plans for a core with caches. Other back ends override its prices and its choices.

    `tile` fixes sizes: see `tw.jit`. `last_word` may replace each final plan: see `choices.Choices`.
    """

    machine: Machine
    tile: Tile = None
    last_word: "Callable[[str, Planner, Plan, set[Buffer]], Plan] | None" = field(
        default=None, kw_only=True, repr=False
    )
    # From this length, a row is multiplied by its divisor's reciprocal.
    shortest_reciprocal_row: ClassVar[float] = SHORTEST_ROW
    # Whether a tile may compute the halo that its stencil reads.
    overlaps_tiles: ClassVar[bool] = False

    @functools.cached_property
    def traits(self) -> str:
        """Everything of its own that can affect a plan."""
        return repr(self)

    def within(self, overrides: Overrides) -> Self:
        """The planner for the part of a program that a scope steers."""
        return self if overrides.tile is None else replace(self, tile=overrides.tile)

    def suited(self, graph: Graph) -> Graph:
        """The traced graph, in the forms that the machine is best at."""
        return graph

    def laid_out(self, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        """The program's stages, once every intermediate has its layout."""
        access.lay_out_workspace(assignments(body))
        return body

    def plan(self, group: Group, private: set[Buffer]) -> Plan:
        """Only the group touches `private` buffers. The time is infinite if a core can't hold a tile."""
        plans = (self.best_of(each, self.options(each)) for each in self.schedules(group, private))
        return min(plans, key=lambda plan: plan.time)

    def demoted(self, stage: Assign) -> Assign:
        """A contraction that the matrix unit can't help with is an ordinary sum."""
        return demoted(stage)

    def parts(self, stage: Assign) -> list[Assign]:
        """The stage, as the stages that the machine would rather run."""
        return [self.demoted(stage)]

    def scatters_in_copies(self, stage: Assign) -> bool:
        """Whether the stage is a scatter that tiles should share, each with a copy of the target."""
        return False

    def stays_in_control(self, loop: Loop) -> bool:
        """Whether a loop has something in it that no task can do."""
        return False

    def fills_machine(self, runs: int) -> bool:
        """Whether so many parallel runs of a loop are better given a core each than all cores in turn."""
        return runs >= self.machine.cores

    def always_merges(self, group: Group) -> bool:
        """Whether stages that lose no axis by merging can do so unpriced."""
        return True

    def schedules(self, group: Group, private: set[Buffer]) -> Iterator[Schedule]:
        return schedules(group, private, lane_choices(group))

    def quantum(self, axis: Axis, schedule: Schedule) -> int:
        """What a tile's size should be a multiple of."""
        return _quantum(axis, schedule, self.machine)

    def candidates(self, axis: Axis, schedule: Schedule) -> list[int]:
        return _candidates(axis, self.quantum(axis, schedule))

    def estimate(self, tilings: Tilings) -> tuple[Amount, Amount]:
        """The cycles of all tiles together, and how long the machine takes over them."""
        return estimate(tilings)

    def settled(self, sizes: dict[Axis, int], schedule: Schedule) -> dict[Axis, Int | None]:
        """Makes sizes that were chosen for likely lengths fit any length."""
        group, plain = schedule.group, not schedule.lanes and not schedule.stream
        settled: dict[Axis, Int | None] = dict(sizes)
        cut = [axis for axis, size in sizes.items() if size < axis.typical]
        for axis in (axis for axis in sizes if axis not in cut):
            is_row = plain and bool(cut) and schedule.axes.index(axis) > schedule.axes.index(cut[-1])
            if axis in schedule.grid and (isinstance(axis.size, int) or group.reduces(axis) or is_row):
                settled[axis] = None
            else:
                size = sym.round_up(sizes[axis], self.quantum(axis, schedule))
                settled[axis] = min(size, max(1, sym.most(axis.size)))
        if plain and cut and not group.reduces(cut[-1]):
            # A tile takes as many whole rows as keep it at the size that was planned.
            tiled = {
                variable for axis, size in settled.items() if size is not None for variable in axis.variables
            }
            stage = max(group.stages, key=lambda stage: access.points(stage.variables))
            row = sym.product(variable.size for variable in stage.variables if variable not in tiled)
            if not isinstance(row, int) and sym.most(row) > access.LARGEST_PADDED:
                rows = sizes[cut[-1]] * sym.typical(row) // sym.maximum(1, row)
                # Whole columns still need a strip that is some cache lines wide.
                unit = self.quantum(cut[-1], schedule)
                least = 1 if unit == 1 else min(sizes[cut[-1]], NARROWEST_STRIP * unit)
                settled[cut[-1]] = sym.maximum(least, sym.minimum(rows // unit * unit, cut[-1].size))
        return settled

    def options(self, schedule: Schedule) -> dict[Axis, list[int]]:
        """The sizes to price for each axis."""
        options = {axis: self.candidates(axis, schedule) for axis in schedule.axes}
        split = [axis for axis in schedule.grid if schedule.group.reduces(axis)]
        # Parts of one term each would leave all the work to the stage that combines them.
        options |= {axis: [size for size in options[axis] if size > 1] or [1] for axis in split}
        if (tile := self.tile) is not None:
            free = [axis for axis in schedule.axes if axis not in split]
            given = (tile,) * len(free) if isinstance(tile, int) else tile
            options |= {
                axis: [min(size, max(1, sym.most(axis.size)))]
                for axis, size in zip(free, given, strict=False)
            }
        while math.prod(map(len, options.values())) > MOST_TILINGS:
            longest = max(options, key=lambda axis: len(options[axis]))
            sizes = options[longest]
            options[longest] = [*sizes[:-1:2], sizes[-1]] if len(sizes) > 2 else sizes[-1:]
        return options

    def prices(self, schedule: Schedule, options: dict[Axis, list[int]]) -> tuple[Any, Any]:
        """The estimate's work and time, as arrays with a dimension for each axis."""
        grids = np.ix_(*(np.array(sizes, np.float64) for sizes in options.values()))
        tilings = Tilings(schedule, dict(zip(options, grids, strict=True)), self.machine)
        work, time, *_ = np.broadcast_arrays(*self.estimate(tilings), *grids)
        return work, time

    def best_of(self, schedule: Schedule, options: dict[Axis, list[int]]) -> Plan:
        work, time = self.prices(schedule, options)
        best = np.unravel_index(np.argmin(time), time.shape)
        chosen = {axis: sizes[place] for (axis, sizes), place in zip(options.items(), best, strict=True)}
        return Plan(schedule, self.settled(chosen, schedule), float(work[best]), float(time[best]))


def _quantum(axis: Axis, schedule: Schedule, machine: Machine) -> int:
    """What a tile's size should be a multiple of, to fill the matrix unit, vectors and cache lines."""
    quantum = 1
    stages = [stage for stage in schedule.group.stages if axis.of(stage) is not None]
    for stage in stages:
        variable = axis.within(stage)
        if variable in schedule.lanes:
            return machine.panel(stage.value.dtype)
        if packed := matrix.packed_factor(stage):
            # Rows run on from one variable to the next, and strips adapt to their number.
            quantum = math.lcm(quantum, sym.static(packed.buffer.shape[-1]) if variable in stage.over else 1)
        elif stage.kind == "contract" and any(variable in own for own in access.own_variables(stage)):
            quantum = 2 * machine.matrix_tile[0]
    # Only the largest accesses matter; a row's total or scale doesn't.
    accesses = [(e, s) for s in stages for e in s.accesses if e.buffer not in schedule.locals]
    largest = max((access.points(access.used(*pair)) for pair in accesses), default=0)
    for element, stage in accesses:
        large = 8 * access.points(access.used(element, stage)) >= largest
        if large and stage.kind != "contract" and access.stride(element, axis.within(stage)) == 1:
            return math.lcm(quantum, machine.alignment // max(4, element.dtype.itemsize))
    return quantum


def _candidates(axis: Axis, quantum: int) -> list[int]:
    """Sizes that cut the axis into 1, 2, 3, 4, 6, 8, 12, ... nearly equal tiles, and the smallest ones."""
    size = axis.typical
    counts = [base << shift for shift in range(size.bit_length()) for base in (1, 3) if base << shift <= size]
    even = {sym.round_up(-(-size // count), quantum) for count in counts}
    return sorted({min(size, candidate) for candidate in even | {quantum, 2 * quantum, 4 * quantum}})
