"""Programs at the tile, block and execute levels. The tensor level's is `tensor.Graph`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Compound, Statement
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Graph


@dataclass(frozen=True)
class Signature:
    """The buffers that a call passes in, and those that it gets back."""

    name: str
    arguments: tuple[Buffer, ...]
    results: tuple[Buffer, ...]
    sizes: tuple[Var, ...] = ()

    @property
    def reported(self) -> tuple[Var, ...]:
        """The variables of the results' shapes that only a run can tell, oldest first."""
        used = {variable for buffer in self.results for size in buffer.shape for variable in sym.free(size)}
        return tuple(sorted(used.difference(self.sizes), key=lambda variable: variable.order))

    @staticmethod
    def of(graph: Graph) -> "Signature":
        return Signature(
            graph.name,
            graph.arguments,
            tuple(b for b, _ in graph.outputs if b.space == "result"),
            graph.sizes,
        )


@dataclass(frozen=True, eq=False)
class Kernel(Compound):
    """`body` runs once for each point of `grid`. These tiles are independent, and each has its own locals.

    `cycles` estimates the work of all tiles together. `lanes` are the variables, one to a
    contraction, that the tile sizes were chosen to put along the matrix unit's columns.
    """

    grid: tuple[Var, ...]
    body: tuple[Statement, ...]
    cycles: float
    lanes: frozenset[Var] = frozenset()

    @property
    def integers(self) -> tuple[Int, ...]:
        return tuple(variable.size for variable in self.grid)

    @property
    def binds(self) -> tuple[Var, ...]:
        return self.grid


@dataclass(frozen=True)
class TileProgram:
    """`body` is the control program: kernels, and the Let, Check, Allocate, Loop and If that steer them."""

    signature: Signature
    body: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Block:
    """What one core does for one tile. It touches only its locals and `parameters`, which lie anywhere.

    `locals` gives each local's byte offset in the core's scratch memory; those that never live at
    the same time may overlap. `streamed` parameters are written past the caches. A local that
    `locals` lacks gets its memory from an Allocate. `scalars` are the integers that it needs from outside.
    """

    name: str
    parameters: tuple[Buffer, ...]
    grid: tuple[Var, ...]
    body: tuple[Statement, ...]
    locals: tuple[tuple[Buffer, int], ...]
    streamed: tuple[Buffer, ...] = ()
    scalars: tuple[Var, ...] = ()

    @property
    def tiles(self) -> Int:
        """Tiles are numbered through the grid in C order."""
        return sym.product(variable.size for variable in self.grid)

    @property
    def scratch_bytes(self) -> int:
        return max((offset + buffer.nbytes for buffer, offset in self.locals), default=0)


@dataclass(frozen=True, eq=False)
class Call(Statement):
    """A block over its whole grid. Calls of equal blocks share one `Block` object."""

    block: Block
    arguments: tuple[Buffer, ...]
    cycles: float
    scalars: tuple[Int, ...] = ()

    @property
    def integers(self) -> tuple[Int, ...]:
        return self.scalars


def workspace_lives(calls: Iterable[Call]) -> list[tuple[Buffer, int, int]]:
    """Each intermediate, with the numbers of the first and the last call that it is passed to."""
    steps: dict[Buffer, list[int]] = {}
    for step, call in enumerate(calls):
        for buffer in call.arguments:
            if buffer.space == "workspace":
                steps.setdefault(buffer, []).append(step)
    return [(buffer, used[0], used[-1]) for buffer, used in steps.items()]


@dataclass(frozen=True)
class BlockProgram:
    """The tile level's control program, with a call for each kernel."""

    signature: Signature
    body: tuple[Statement, ...]


@dataclass(frozen=True)
class Wait:
    """A task may start once tasks `start` up to `stop` of launch number `launch` have finished.

    The bounds are functions of the waiting launch's `task` variable, within the producer's task count.
    """

    launch: int
    start: Int
    stop: Int


@dataclass(frozen=True, eq=False)
class Launch:
    """A call, cut into `task.size` tasks of `grain` consecutive tiles. The last may have fewer."""

    call: Call
    grain: int
    task: Var
    waits: tuple[Wait, ...]


@dataclass(frozen=True)
class TaskGraph:
    """The execute level. Launches wait only on earlier ones, so running them in order is always right.

    `workspace` gives each intermediate's byte offset. Where the work is too small to be worth
    sharing out, `parallel` is false.
    """

    signature: Signature
    launches: tuple[Launch, ...]
    workspace: tuple[tuple[Buffer, int], ...]
    parallel: bool

    @property
    def workspace_bytes(self) -> int:
        return max((offset + buffer.nbytes for buffer, offset in self.workspace), default=0)

    @property
    def cycles(self) -> float:
        return sum(launch.call.cycles for launch in self.launches)


Level: TypeAlias = Graph | TileProgram | BlockProgram | TaskGraph
