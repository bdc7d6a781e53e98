"""The CPU back end: takes a tensor graph through the lower levels to native code."""

import functools
import os
from dataclasses import dataclass
from typing import TypeVar

from tilewright.cpu import codegen, lowering, machines
from tilewright.cpu.llvm import engine
from tilewright.cpu.runtime import linking
from tilewright.cpu.runtime.executable import BlockCode, Executable, control_units
from tilewright.errors import CompileError
from tilewright.ir import printer
from tilewright.ir.levels import Block, Level, TaskGraph
from tilewright.ir.tensor import Graph
from tilewright.ir.verifier import verify
from tilewright.machine import Machine
from tilewright.passes import pipeline
from tilewright.passes.planning import Tile
from tilewright.passes.schedule import schedule

__all__ = ["Compiled", "Executable", "compile_graph"]

SomeLevel = TypeVar("SomeLevel", bound=Level)


def compile_graph(graph: Graph, machine: Machine, tile: Tile = None) -> "Compiled":
    simplified, tiles = pipeline.to_tiles(_verified(graph), machine, tile)
    _verified(simplified)
    blocks = lowering.to_blocks(_verified(tiles), machine)
    tasks = _verified(schedule(_verified(blocks), machine))
    return Compiled(machine, {"tensor": simplified, "tile": tiles, "block": blocks, "execute": tasks})


def _verified(level: SomeLevel) -> SomeLevel:
    """Verifying takes a few milliseconds, so it waits for `TILEWRIGHT_VERIFY=1`, which the tests set."""
    if os.environ.get("TILEWRIGHT_VERIFY") == "1":
        verify(level)
    return level


@dataclass(frozen=True, eq=False)
class Compiled:
    """A program at all four levels. No code is generated until it is asked for."""

    machine: Machine
    levels: dict[str, Level]

    def ir(self, level: str) -> str:
        if level not in self.levels:
            raise ValueError(f"there is no level {level!r}: choose from {', '.join(map(repr, self.levels))}")
        return printer.text(self.levels[level])

    def source(self) -> str:
        """The LLVM IR of the blocks, the routines that they call and the control code, as one module."""
        units = [unit for code in self._blocks().values() for unit in code.units]
        by_name = {unit.name: unit for unit in (*units, *control_units(self._tasks, self.machine))}
        return engine.joined({name: str(unit.write()) for name, unit in by_name.items()})

    def assembly(self) -> str:
        return engine.assembly(self.source(), self.machine)

    def load(self) -> Executable:
        if not machines.runs_here(self.machine):
            raise CompileError(
                f"this computer can't run code for {self.machine.name} ({self.machine.triple}, "
                f'{self.machine.processor}). Its source can still be read; to run it, use target="cpu".'
            )
        _standard_routines(self.machine)
        return Executable(self._tasks, self._blocks(), self.machine)

    @property
    def _tasks(self) -> TaskGraph:
        tasks = self.levels["execute"]
        assert isinstance(tasks, TaskGraph)
        return tasks

    def _blocks(self) -> dict[Block, BlockCode]:
        blocks = dict.fromkeys(launch.call.block for launch in self._tasks.launches)
        return {
            block: BlockCode(codegen.units(block, self.machine), codegen.failures(block)) for block in blocks
        }


@functools.cache
def _standard_routines(machine: Machine) -> list[linking.Loaded]:
    """Routines that most programs call are built along with the runtime, and stay loaded."""
    return linking.load_all(codegen.standard_units(machine), machine)
