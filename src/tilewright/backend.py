"""What all back ends share. Each adds a planner, a block lowering and an executor."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar, cast

from tilewright.errors import Tile
from tilewright.ir import printer
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, BlockProgram, Kernel, Level, TaskGraph
from tilewright.ir.tensor import Graph
from tilewright.ir.verifier import verify
from tilewright.machine import Machine
from tilewright.passes import pipeline
from tilewright.passes.kernels.choices import Choices
from tilewright.passes.kernels.planning import Planner
from tilewright.passes.tasks.schedule import schedule
from tilewright.profiles import Timing
from tilewright.steps import Plan

SomeLevel = TypeVar("SomeLevel", bound=Level)


@dataclass(frozen=True)
class Tuning:
    """The options of `tw.jit` that steer a back end, and the `choices` of `tw.tune`, by kernel and machine.

    A `Compiled.tuning` has only the choices that it took. It fits JSON, and builds the same code again.
    """

    tile: Tile = None
    buffers: int | None = None
    precision: str | None = None
    choices: Mapping[str, Sequence[int]] = field(default_factory=dict)


class Native(Protocol):
    """Machine code: `int64 main(void **frame)`, which returns 0, or k to raise `errors[k - 1]`."""

    @property
    def address(self) -> int: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def errors(self) -> Sequence[tuple[type[Exception], str]]: ...


# An executor in Python. It takes one tuple, of a plan's inputs and then its sizes, and gives its outputs.
Hosted: TypeAlias = Callable[[tuple[Any, ...]], Sequence[Any]]
# It takes the same, and makes the call once.
Timer: TypeAlias = Callable[[tuple[Any, ...]], Timing]


class Compiled(ABC):
    """A program at all four levels. No code is generated until it is asked for."""

    is_simulated: ClassVar[bool] = False

    def __init__(self, graph: Graph, machine: Machine, tuning: Tuning) -> None:
        self.graph, self.machine, self.tuning = graph, machine, tuning
        choices = Choices(tuning.choices)
        results = self.passes(_verified(graph), choices)
        self.levels = {step.completes: _verified(level) for step, level in results if step.completes}
        self.tasks = cast(TaskGraph, self.levels["execute"])
        self.tuning, self.questions = replace(tuning, choices=choices.took), choices.questions

    def passes(self, graph: Graph, choices: Choices | None = None) -> Iterator[tuple[pipeline.Pass, Level]]:
        """Takes a graph through the pipeline for this target, one pass at a time."""
        planner = replace(self.planner(), last_word=choices or Choices(self.tuning.choices))
        return pipeline.run(graph, pipeline.Target(planner, self.lower, self.schedule))

    def planner(self) -> Planner:
        return Planner(self.machine, self.tuning.tile)

    @abstractmethod
    def lower(self, kernel: Kernel, parameters: dict[Buffer, Buffer]) -> Block:
        """A block for a kernel that touches only its own locals and `parameters`, which map to arguments."""

    def schedule(self, blocks: BlockProgram) -> TaskGraph:
        return schedule(blocks, self.machine)

    def ir(self, level: str) -> str:
        if level not in self.levels:
            raise ValueError(f"there is no level {level!r}: choose from {', '.join(map(repr, self.levels))}")
        return printer.text(self.levels[level])

    @abstractmethod
    def source(self) -> str: ...

    @property
    def runs_here(self) -> bool:
        """Whether `load` can succeed on this computer."""
        return True

    @property
    def times_its_target(self) -> bool:
        """Whether a timer tells how fast the target is, or is simulated to be. An interpreter's doesn't."""
        return True

    @abstractmethod
    def load(self, plan: Plan) -> Native | Hosted: ...

    @abstractmethod
    def timer(self, plan: Plan) -> Timer:
        """Loads the program anew, in a form that times its tasks."""


def _verified(level: SomeLevel) -> SomeLevel:
    """Verifying takes a few milliseconds, so it waits for `TILEWRIGHT_VERIFY=1`, which the tests set."""
    if os.environ.get("TILEWRIGHT_VERIFY") == "1":
        verify(level)
    return level
