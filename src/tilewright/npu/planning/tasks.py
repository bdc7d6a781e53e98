"""Cuts launches into tasks: a run of tiles for each core, so that its loads, sums and stores overlap."""

from collections.abc import Sequence

from tilewright.ir import symbolic as sym
from tilewright.ir.levels import Block, Launch
from tilewright.ir.statements import If, Loop, assignments, walk
from tilewright.ir.symbolic import Int
from tilewright.npu.lowering.caching import panel_count
from tilewright.npu.machines import Ascend
from tilewright.passes.tasks.schedule import Cutter

# Where tiles differ in their work, cores that finish early need more tasks to take.
UNEVEN_TASKS_PER_CORE = 8


class NpuCutter(Cutter):
    def __init__(self, machine: Ascend) -> None:
        super().__init__(machine.cores)
        self._machine = machine

    def surplus(self, launches: Sequence[Launch]) -> Int:
        """The control processor has no arithmetic of its own to fall back on."""
        return 1

    def wanted(self, launch: Launch) -> tuple[Int, int]:
        block = launch.call.block
        on_cube = any(stage.kind == "contract" for stage in assignments(block.body))
        tasks = self._machine.cube_cores if on_cube else self._machine.cores
        tasks *= UNEVEN_TASKS_PER_CORE if _is_uneven(block) else panel_count(block)
        return tasks, tasks


def _is_uneven(block: Block) -> bool:
    """Whether a branch or the length of a loop differs from tile to tile."""
    return any(
        isinstance(s, If) or (isinstance(s, Loop) and not sym.free(s.stop - s.start) <= set(block.scalars))
        for s in walk(block.body)
    )
