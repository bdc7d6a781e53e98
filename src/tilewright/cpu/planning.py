"""The shared planner, on a program that is first arranged around its weights and its vectors."""

from tilewright.cpu import weights
from tilewright.cpu.borders import fill_only_borders
from tilewright.cpu.turning import turn_reused_operands
from tilewright.ir.statements import Statement, assignments
from tilewright.passes.alternation import alternate_states
from tilewright.passes.planning import Planner
from tilewright.passes.unrolling import unroll_choices


class CpuPlanner(Planner):
    longest_unrolled_axis = 4
    overlaps_tiles = True

    def laid_out(self, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        body = alternate_states(unroll_choices(body, self.longest_unrolled_axis), self.machine)
        weights.lay_out(assignments(body), self.machine)
        body = turn_reused_operands(fill_only_borders(body, self.machine), self.machine)
        return weights.pack_constants(body, self.machine)
