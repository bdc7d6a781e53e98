"""The CUDA back end: takes a tensor graph through the lower levels to Triton."""

import functools
from collections.abc import Sequence

from tilewright.backend import Compiled, Hosted, Timer
from tilewright.cuda import lowering, machines
from tilewright.cuda.codegen import Module, write_module
from tilewright.cuda.planning import GpuPlanner
from tilewright.cuda.stopwatch import CudaTimer
from tilewright.errors import CompileError
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, BlockProgram, Call, Kernel, Launch, TaskGraph, Wave, workspace_lives
from tilewright.ir.statements import Statement
from tilewright.passes.kernels.planning import Planner
from tilewright.passes.tasks import memory, waves
from tilewright.steps import Plan


class CudaCompiled(Compiled):
    def planner(self) -> Planner:
        return GpuPlanner(self.machine, self.tuning.tile, is_fast=self._is_fast)

    def lower(self, kernel: Kernel, parameters: dict[Buffer, Buffer]) -> Block:
        return lowering.to_block(kernel, parameters, self.machine)

    def schedule(self, blocks: BlockProgram) -> TaskGraph:
        """Launches follow each other on one stream, and the GPU shares out their tiles."""

        def wave(calls: Sequence[Call]) -> list[Statement]:
            tasks = (sym.Var("task", sym.maximum(1, call.tiles)) for call in calls)
            return [
                Wave(tuple(Launch(c, int(c.cycles), 1, task) for c, task in zip(calls, tasks, strict=True)))
            ]

        body = waves.gathered(blocks.body, wave)
        return TaskGraph(blocks.signature, body, memory.plan(workspace_lives(body), self.machine.alignment))

    @property
    def _is_fast(self) -> bool:
        return self.tuning.precision == "fast"

    @functools.cached_property
    def module(self) -> Module:
        return write_module(self.tasks, self.machine, self._is_fast)

    def source(self) -> str:
        return self.module.text

    @property
    def runs_here(self) -> bool:
        return machines.is_interpreted() or machines.has_gpu()

    @property
    def times_its_target(self) -> bool:
        return not machines.is_interpreted()

    def load(self, plan: Plan) -> Hosted:
        self._require_gpu()
        from tilewright.cuda import runtime

        unaligned = functools.partial(write_module, self.tasks, self.machine, self._is_fast, is_aligned=False)
        return runtime.load(self.module, unaligned, plan, self.tasks.signature)

    def timer(self, plan: Plan) -> Timer:
        self._require_gpu()
        from tilewright.cuda import runtime

        write = functools.partial(write_module, self.tasks, self.machine, self._is_fast, is_timed=True)
        module, unaligned = write(), functools.partial(write, is_aligned=False)
        load = functools.partial(runtime.load_timed, module, unaligned, plan, self.tasks.signature)
        return CudaTimer(self.tasks, self.machine, plan, module, load)

    def _require_gpu(self) -> None:
        if not self.runs_here:
            raise CompileError(
                'the target "cuda" needs an NVIDIA GPU and a CUDA build of torch, and this process has none. '
                "Its source can still be read, and TRITON_INTERPRET=1 runs it slowly on the CPU."
            )
