"""The CPU back end: takes a tensor graph through the lower levels to native code."""

import functools

from tilewright.backend import Compiled, Timer
from tilewright.cpu import codegen, lowering, machines
from tilewright.cpu.llvm import engine
from tilewright.cpu.planning import CpuPlanner
from tilewright.cpu.profiling import CpuTimer
from tilewright.cpu.runtime import linking
from tilewright.cpu.runtime.executable import BlockCode, Executable, control_units
from tilewright.cpu.runtime.timing import Log
from tilewright.errors import CompileError
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, Kernel, TaskGraph
from tilewright.machine import Machine
from tilewright.steps import Plan


class CpuCompiled(Compiled):
    def planner(self) -> CpuPlanner:
        return CpuPlanner(self.machine, self.tuning.tile)

    def lower(self, kernel: Kernel, parameters: dict[Buffer, Buffer]) -> Block:
        return lowering.to_block(kernel, parameters, self.machine)

    def source(self) -> str:
        """The LLVM IR of the blocks, the routines that they call and the control code, as one module."""
        units = [unit for code in block_code(self.tasks, self.machine).values() for unit in code.units]
        by_name = {unit.name: unit for unit in (*units, *control_units(self.tasks, self.machine))}
        return engine.joined({name: str(unit.write()) for name, unit in by_name.items()})

    def assembly(self) -> str:
        return engine.assembly(self.source(), self.machine)

    @property
    def runs_here(self) -> bool:
        return machines.runs_here(self.machine)

    def timer(self, plan: Plan) -> Timer:
        return CpuTimer(self.tasks, self.machine, plan, functools.partial(self.load, plan))

    def load(self, plan: Plan, log: Log | None = None) -> Executable:
        if not self.runs_here:
            raise CompileError(
                f"this computer can't run code for {self.machine.name} ({self.machine.triple}, "
                f'{self.machine.processor}). Its source can still be read; to run it, use target="cpu".'
            )
        if not any(buffer.packed for launch in self.tasks.launches for buffer in launch.call.arguments):
            _standard_routines(self.machine)
        return Executable(self.tasks, block_code(self.tasks, self.machine), self.machine, log)


def block_code(graph: TaskGraph, machine: Machine) -> dict[Block, BlockCode]:
    blocks = dict.fromkeys(launch.call.block for launch in graph.launches)
    return {block: BlockCode(codegen.units(block, machine), codegen.failures(block)) for block in blocks}


@functools.cache
def _standard_routines(machine: Machine) -> list[linking.Loaded]:
    """What most programs without packed weights call is built along with the runtime, and stays loaded."""
    return linking.load_all(codegen.standard_units(machine), machine)
