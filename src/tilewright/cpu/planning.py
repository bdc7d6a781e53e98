"""The shared planner, on a program that is first arranged around its weights."""

from tilewright.cpu import weights
from tilewright.ir.statements import Statement, assignments
from tilewright.passes.planning import Planner


class CpuPlanner(Planner):
    def laid_out(self, body: tuple[Statement, ...]) -> tuple[Statement, ...]:
        weights.lay_out(assignments(body), self.machine)
        return weights.pack_constants(body, self.machine)
