"""The shared planner, with an Ascend chip's prices and limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from tilewright.errors import Overrides
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Allocate, Assign, Loop, Statement, assignments, walk
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Graph
from tilewright.npu.isa import FRACTAL
from tilewright.npu.lowering import doubles
from tilewright.npu.lowering.contractions import suits_cube
from tilewright.npu.lowering.orientation import column_variable
from tilewright.npu.lowering.strips import WIDTH
from tilewright.npu.machines import Ascend
from tilewright.npu.planning.depth import in_shallow_parts
from tilewright.npu.planning.estimate import estimate
from tilewright.npu.planning.unwritten import with_unwritten_zeroed
from tilewright.passes.graph.bends import cut_off_borders
from tilewright.passes.kernels.costs import Amount, Schedule, Tilings
from tilewright.passes.kernels.planning import Plan, Planner
from tilewright.passes.kernels.schedules import schedules
from tilewright.passes.stages import access
from tilewright.passes.stages.allocation import is_unbounded
from tilewright.passes.stages.groups import Axis, Group
from tilewright.passes.stages.narrowing import narrow_factors

# A task's scratch has room for the most that a changing size can be, up to this.
LONGEST_CHANGING = 1 << 14
WIDEST_PRODUCT = 1024


@dataclass(frozen=True)
class NpuPlanner(Planner):
    """`buffers` fixes the level of the buffer plan, from which the size of a tile follows."""

    machine: Ascend
    buffers: int | None = None
    # Dividing takes less than the two products that a safe reciprocal needs.
    shortest_reciprocal_row = math.inf

    def suited(self, graph: Graph) -> Graph:
        return cut_off_borders(graph)

    def within(self, overrides: Overrides) -> Self:
        planner = super().within(overrides)
        return planner if overrides.buffers is None else replace(planner, buffers=overrides.buffers)

    def laid_out(self, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        return super().laid_out(narrow_factors(with_unwritten_zeroed(body)))

    def plan(self, group: Group, private: set[Buffer]) -> Plan:
        plan = super().plan(group, private)
        return replace(plan, time=math.inf) if _mixes_doubles(group) else plan

    def parts(self, stage: Assign) -> list[Assign]:
        return [self.demoted(p) for part in doubles.with_numbers_apart(stage) for p in in_shallow_parts(part)]

    def demoted(self, stage: Assign) -> Assign:
        return stage if stage.kind != "contract" or suits_cube(stage) else stage.replace(kind="reduce")

    def stays_in_control(self, loop: Loop) -> bool:
        """Only the control processor has float64, and memory for sizes that a task finds out as it runs."""
        changing = {variable for statement in walk([loop]) for variable in statement.binds}
        sizes = (variable.size for stage in assignments(loop.body) for variable in stage.variables)
        return (
            doubles.has_doubles([loop])
            or any(sym.free(size) & changing and sym.most(size) > LONGEST_CHANGING for size in sizes)
            or any(isinstance(s, Allocate) and _grows(s) for s in walk(loop.body))
        )

    def fills_machine(self, runs: int) -> bool:
        """Every kernel of a loop in the control program is a round trip to the control processor."""
        return 8 * runs >= self.machine.cores

    def always_merges(self, group: Group) -> bool:
        """A reduction across the tiles can cost the reductions within them their stream."""
        across = {stage for stage in group.stages for axis in group.axes if axis.of(stage) in stage.over}
        within = {stage for stage in group.stages if stage.reduces} - across
        return not (_mixes_doubles(group) or (across and within))

    def schedules(self, group: Group, private: set[Buffer]) -> Iterator[Schedule]:
        lanes = frozenset(stage.axes[-1] for stage in group.stages if stage.kind == "contract")
        return schedules(group, private, [lanes])

    def quantum(self, axis: Axis, schedule: Schedule) -> int:
        stages = [stage for stage in schedule.group.stages if axis.of(stage) is not None]
        # A vector of row totals has the rows for its columns, but shouldn't decide how many there are.
        rank = min(2, max(len(stage.variables) for stage in schedule.group.stages))
        tiled = (stage for stage in stages if stage.kind != "contract" and len(stage.variables) >= rank)
        if any(column_variable(stage) in axis.variables for stage in tiled):
            return WIDTH
        sides = (side for s in stages if s.kind == "contract" for side in (*access.own_variables(s), s.over))
        return FRACTAL if any(variable in axis.variables for side in sides for variable in side) else 1

    def candidates(self, axis: Axis, schedule: Schedule) -> list[int]:
        quantum = self.quantum(axis, schedule)
        powers = (quantum << shift for shift in range(6) if quantum << shift < axis.typical)
        sizes = sorted({*super().candidates(axis, schedule), *powers})
        if not schedule.lanes:
            return sizes
        # A product has so many tilings that the hopeless ones would crowd out the best.
        if axis in schedule.grid and schedule.group.reduces(axis):
            parts = 1 if self.tile is not None else self.machine.cube_cores
            return [size for size in sizes if size * parts >= axis.typical]
        return [size for size in sizes if size <= WIDEST_PRODUCT]

    def estimate(self, tilings: Tilings) -> tuple[Amount, Amount]:
        return estimate(tilings, self.machine, self.buffers)

    def settled(self, sizes: dict[Axis, int], schedule: Schedule) -> dict[Axis, Int | None]:
        """A tile's room in UB is fixed, so its size can't follow the length of a row."""
        settled = super().settled(sizes, schedule)
        return {axis: sizes[axis] if isinstance(size, sym.Sym) else size for axis, size in settled.items()}


def _mixes_doubles(group: Group) -> bool:
    return any(stage.variables for stage in group.stages) and doubles.has_doubles(group.stages)


def _grows(allocate: Allocate) -> bool:
    return is_unbounded(allocate.buffer) and allocate.size != sym.product(allocate.buffer.shape)
