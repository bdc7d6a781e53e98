"""The options of `tw.jit`, checked as soon as they are given."""

from dataclasses import dataclass

from tilewright import targets
from tilewright.backend import Compiled, Tuning
from tilewright.errors import CompileError, Tile, check_tile_and_buffers
from tilewright.ir.tensor import Graph
from tilewright.machine import Machine
from tilewright.winners import Winners


@dataclass(frozen=True)
class Options:
    target: str | Machine | None = None
    dynamic: bool | None = None
    tile: Tile = None
    buffers: int | None = None
    precision: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.target, Machine) or self.target in (None, *targets.TARGETS)):
            names = ", ".join(f'"{name}"' for name in targets.TARGETS)
            raise CompileError(f"the target {self.target!r} is not supported. Use {names} or a tw.Machine.")
        if not (self.dynamic is None or isinstance(self.dynamic, bool)):
            raise ValueError(f"dynamic must be None, True or False, not {self.dynamic!r}")
        check_tile_and_buffers(self.tile, self.buffers)
        if self.precision not in (None, "fast"):
            raise ValueError(f'precision must be None or "fast", not {self.precision!r}')

    def compile(self, graph: Graph, device: str = "cpu") -> Compiled:
        """`device` is where the arguments are, and the default target."""
        machine = targets.machine_of(self.target or device.partition(":")[0])
        if device != "cpu" and machine.back_end != "cuda":
            raise CompileError(
                f"{graph.name} has arguments on {device}, but its target is {machine.name}. "
                "Move them to the CPU, or leave the target out."
            )
        tuning = Tuning(self.tile, self.buffers, self.precision, Winners())
        return targets.compile_graph(graph, machine, tuning)
