"""The shared planner, on a program that is first arranged around its weights and its vectors."""

from tilewright.cpu import weights
from tilewright.cpu.padding import fill_only_borders
from tilewright.cpu.turning import turn_reused_operands
from tilewright.ir.expressions import Apply
from tilewright.ir.statements import Assign, Statement, assignments
from tilewright.ir.tensor import Graph
from tilewright.passes.graph.frames import merge_frames
from tilewright.passes.graph.ranking import rank_short_rows
from tilewright.passes.graph.unrolling import unroll_short_axes
from tilewright.passes.kernels.partials import repays_copies
from tilewright.passes.kernels.planning import Planner
from tilewright.passes.stages import access, matrix
from tilewright.passes.stages.alternation import alternate_states
from tilewright.passes.stages.recurrences import split_recurrences
from tilewright.passes.stages.selections import unroll_choices


class CpuPlanner(Planner):
    overlaps_tiles = True

    def suited(self, graph: Graph) -> Graph:
        graph = unroll_short_axes(rank_short_rows(graph))
        return merge_frames(graph, self.machine.largest_private.size * self.machine.cores)

    def laid_out(self, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        machine = self.machine
        body = alternate_states(unroll_choices(body), machine)
        body = weights.batch_over_trips(split_recurrences(body, machine), machine)
        weights.lay_out(assignments(body), machine)
        body = turn_reused_operands(fill_only_borders(body, machine), machine)
        return weights.pack_invariants(weights.pack_constants(body, machine), machine)

    def demoted(self, stage: Assign) -> Assign:
        if stage.kind == "contract" and not matrix.packed_factor(stage) and _is_better_summed(stage):
            return stage.replace(kind="reduce")
        return super().demoted(stage)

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
