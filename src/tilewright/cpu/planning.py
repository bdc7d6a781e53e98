"""The shared planner, on a program that is first arranged around its weights and its vectors."""

import math

import numpy as np

from tilewright.cpu import weights
from tilewright.cpu.padding import fill_only_borders
from tilewright.cpu.turning import turn_reused_operands
from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Apply
from tilewright.ir.statements import Assign, Statement, assignments
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Graph
from tilewright.passes.graph.counting import narrow_sums
from tilewright.passes.graph.frames import merge_frames
from tilewright.passes.graph.ranking import rank_short_rows
from tilewright.passes.graph.unrolling import unroll_short_axes
from tilewright.passes.kernels.costs import Amount, Schedule, Tilings
from tilewright.passes.kernels.partials import repays_copies
from tilewright.passes.kernels.planning import Planner
from tilewright.passes.stages import access, matrix
from tilewright.passes.stages.absorbing import absorb_loops
from tilewright.passes.stages.accumulation import accumulate_at_once
from tilewright.passes.stages.alternation import alternate_states
from tilewright.passes.stages.groups import Axis
from tilewright.passes.stages.pivots import block_pivots
from tilewright.passes.stages.recurrences import split_recurrences
from tilewright.passes.stages.selections import unroll_choices

# The share of its time that a plan may give up, so as to keep all cores busy at other sizes too.
IDLE_CORES = 0.2


class CpuPlanner(Planner):
    overlaps_tiles = True

    def suited(self, graph: Graph) -> Graph:
        graph = unroll_short_axes(rank_short_rows(narrow_sums(graph)))
        return merge_frames(graph, self.machine.largest_private.size * self.machine.cores)

    def laid_out(self, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        machine = self.machine
        body = absorb_loops(accumulate_at_once(body))
        body = alternate_states(unroll_choices(body), machine)
        body = weights.batch_over_trips(split_recurrences(block_pivots(body, machine), machine), machine)
        weights.lay_out(assignments(body), machine)
        body = turn_reused_operands(fill_only_borders(body, machine), machine)
        return weights.pack_invariants(weights.pack_constants(body, machine), machine)

    def demoted(self, stage: Assign) -> Assign:
        if stage.kind == "contract" and not matrix.packed_factor(stage) and _is_better_summed(stage):
            return stage.replace(kind="reduce")
        return super().demoted(stage)

    def estimate(self, tilings: Tilings) -> tuple[Amount, Amount]:
        """A later call may have too few rows to share out, so other axes should be cut as well."""
        work, time = super().estimate(tilings)
        if rows := self._changing_rows(tilings.schedule):
            pieces = math.prod(tilings.counts[axis] for axis in tilings.schedule.grid if axis not in rows)
            time = time * (1 + IDLE_CORES * np.maximum(0, 1 - pieces / self.machine.cores))
        return work, time

    def settled(self, sizes: dict[Axis, int], schedule: Schedule) -> dict[Axis, Int | None]:
        """A later call may also have many rows, which should share each piece of the weights."""
        rows = self._changing_rows(schedule)
        if (
            self.tile is None
            and rows
            and any(sizes[axis] < axis.typical for axis in schedule.grid if axis not in rows)
        ):
            *outer, inner = rows
            many = matrix.MANY_ROWS // math.prod(sizes[axis] for axis in outer)
            if inner.typical <= sizes[inner] < many:
                sizes = sizes | {inner: many}
        return super().settled(sizes, schedule)

    def _changing_rows(self, schedule: Schedule) -> list[Axis]:
        products = (stage for stage in schedule.group.stages if stage.kind == "contract")
        rows = {row for stage in products for row in matrix.changing_rows(stage, self.machine)}
        return [axis for axis in schedule.grid if sym.free(axis.size) and rows.intersection(axis.variables)]

    def scatters_in_copies(self, stage: Assign) -> bool:
        return repays_copies(stage)


def _is_better_summed(product: Assign) -> bool:
    """A matrix that meets only one vector is summed as it is made, if it must be computed at all.

    So is a filter's window: it is contiguous across its results too, so its lanes needn't be summed.
    """
    left, right = access.own_variables(product)
    if left and right:
        return False
    is_computed = any(isinstance(f, Apply) and f.free >= {*left, *right} for f in access.factors(product))
    sliding = (load for load in product.loads if 1 in map(load.step, product.over))
    return is_computed or any(1 in map(load.step, [*left, *right]) for load in sliding)
