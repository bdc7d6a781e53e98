"""The options of `tw.jit`, checked as soon as they are given."""

from dataclasses import dataclass

from tilewright.cpu import machines
from tilewright.errors import CompileError
from tilewright.machine import Machine
from tilewright.passes.planning import Tile


@dataclass(frozen=True)
class Options:
    target: str | Machine | None
    dynamic: bool | None
    tile: Tile
    precision: str | None

    def __post_init__(self) -> None:
        if not (isinstance(self.target, Machine) or self.target in (None, "cpu")):
            raise CompileError(f'the target {self.target!r} is not supported. Use "cpu" or a tw.Machine.')
        if not (self.dynamic is None or isinstance(self.dynamic, bool)):
            raise ValueError(f"dynamic must be None, True or False, not {self.dynamic!r}")
        sizes = self.tile if isinstance(self.tile, tuple) and self.tile else (self.tile,)
        if self.tile is not None and not all(type(size) is int and size > 0 for size in sizes):
            raise ValueError(f"tile must be a positive int or a tuple of them, not {self.tile!r}")
        if self.precision not in (None, "fast"):
            raise ValueError(f'precision must be None or "fast", not {self.precision!r}')

    @property
    def machine(self) -> Machine:
        return self.target if isinstance(self.target, Machine) else machines.host()
