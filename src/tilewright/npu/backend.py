"""The Ascend back end: takes a tensor graph to scheduled instructions, which are printed or simulated."""

import functools
from typing import Any

from tilewright.backend import Compiled, Hosted, Timer, Tuning
from tilewright.hosting import arguments_of, hosted
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, BlockProgram, Kernel, TaskGraph
from tilewright.ir.tensor import Graph
from tilewright.npu import lowering, pto, simulator
from tilewright.npu.isa import Routine
from tilewright.npu.lowering import doubles
from tilewright.npu.machines import Ascend
from tilewright.npu.planning import NpuCutter, NpuPlanner
from tilewright.passes.tasks.schedule import schedule
from tilewright.profiles import Timing
from tilewright.steps import Plan


class NpuCompiled(Compiled):
    machine: Ascend
    is_simulated = True

    def __init__(self, graph: Graph, machine: Ascend, tuning: Tuning) -> None:
        doubles.refuse_arrays(graph)
        super().__init__(graph, machine, tuning)

    def planner(self) -> NpuPlanner:
        return NpuPlanner(self.machine, self.tuning.tile, self.tuning.buffers)

    def lower(self, kernel: Kernel, parameters: dict[Buffer, Buffer]) -> Block:
        return lowering.to_block(kernel, parameters, self.machine)

    def schedule(self, blocks: BlockProgram) -> TaskGraph:
        return schedule(blocks, self.machine, lambda: NpuCutter(self.machine))

    @functools.cached_property
    def routines(self) -> dict[Block, Routine]:
        """The blocks that are missing are scalar tasks, which the control processor runs."""
        blocks = dict.fromkeys(launch.call.block for launch in self.tasks.launches)
        return {
            block: lowering.to_routine(block, self.machine, self.tuning)
            for block in blocks
            if not lowering.is_scalar_task(block.body, block.grid)
        }

    def source(self) -> str:
        return pto.assembly(self.routines.values(), self.machine)

    def load(self, plan: Plan) -> Hosted:
        run = functools.partial(simulator.run, self.tasks, self.routines, self.machine)
        return hosted(run, plan, self.tasks.signature)

    def timer(self, plan: Plan) -> Timer:
        def simulate(call: tuple[Any, ...]) -> Timing:
            arrays, sizes = arguments_of(call, plan, self.tasks.signature)
            profile = simulator.profile(self.tasks, self.routines, self.machine, arrays, sizes)
            return Timing(profile.seconds, lambda: profile)

        return simulate
