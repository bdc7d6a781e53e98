"""The shared planner, on a program that is first arranged around its weights."""

from tilewright.cpu import weights
from tilewright.cpu.borders import fill_only_borders
from tilewright.ir.statements import Statement, assignments
from tilewright.passes.planning import Planner


class CpuPlanner(Planner):
    def laid_out(self, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        weights.lay_out(assignments(body), self.machine)
        return weights.pack_constants(fill_only_borders(body, self.machine), self.machine)
