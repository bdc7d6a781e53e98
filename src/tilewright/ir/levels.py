"""Programs at the tile, block and execute levels. The tensor level's is `tensor.Graph`."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from tilewright.errors import Location
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.statements import Allocate, Compound, Loop, Statement, assignments, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Graph


@dataclass(frozen=True)
class Signature:
    """The buffers that a call passes in, and those that it gets back."""

    name: str
    arguments: tuple[Buffer, ...]
    results: tuple[Buffer, ...]
    sizes: tuple[Var, ...] = ()

    @functools.cached_property
    def reported(self) -> tuple[Var, ...]:
        """The variables of the results' shapes that only a run can tell, oldest first."""
        used = {variable for buffer in self.results for size in buffer.shape for variable in sym.free(size)}
        return tuple(sorted(used.difference(self.sizes), key=lambda variable: variable.order))

    def is_late(self, result: Buffer) -> bool:
        """Whether only a run can tell its shape."""
        return any(variable not in self.sizes for size in result.shape for variable in sym.free(size))

    @staticmethod
    def of(graph: "Level") -> "Signature":
        if not isinstance(graph, Graph):
            return graph.signature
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
    `plans` names the choices of tile sizes that shaped it, for `tw.tune`.
    """

    grid: tuple[Var, ...]
    body: tuple[Statement, ...]
    cycles: float
    lanes: frozenset[Var] = frozenset()
    plans: tuple[str, ...] = ()

    @property
    def integers(self) -> tuple[Int, ...]:
        return tuple(variable.size for variable in self.grid)

    @property
    def binds(self) -> tuple[Var, ...]:
        return self.grid

    @property
    def locations(self) -> tuple[Location, ...]:
        """The user's lines that it computes. A sum starts at zero long before its line's turn."""
        stages = sorted(assignments(self.body), key=lambda stage: not stage.loads)
        places = filter(None, (stage.location for stage in stages))
        return tuple(dict.fromkeys(part for place in places for part in place.parts))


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
        return sym.product(sym.maximum(0, variable.size) for variable in self.grid)

    @property
    def scratch_bytes(self) -> int:
        return max((offset + buffer.nbytes for buffer, offset in self.locals), default=0)


@dataclass(frozen=True, eq=False)
class Call(Statement):
    """A block over its whole grid. Calls of equal blocks share one `Block` object.

    So a block's own locations are those of its first call. `kernel` is what this call was lowered from.
    """

    block: Block
    arguments: tuple[Buffer, ...]
    cycles: float
    scalars: tuple[Int, ...] = ()
    kernel: Kernel | None = None

    @property
    def locations(self) -> tuple[Location, ...]:
        return self.kernel.locations if self.kernel else ()

    @property
    def integers(self) -> tuple[Int, ...]:
        return self.scalars

    @functools.cached_property
    def tiles(self) -> Int:
        return sym.substitute(self.block.tiles, dict(zip(self.block.scalars, self.scalars, strict=True)))


@dataclass(frozen=True)
class BlockProgram:
    """The tile level's control program, with a call for each kernel."""

    signature: Signature
    body: tuple[Statement, ...]


@dataclass(frozen=True)
class Wait:
    """A task may start once tasks `start` up to `stop` of its wave's launch number `launch` have finished.

    The bounds are functions of the waiting launch's `task` variable, within the producer's task count.
    """

    launch: int
    start: Int
    stop: Int


@dataclass(frozen=True, eq=False)
class Launch(Statement):
    """A call of about `cycles`, cut into `task.size` tasks of `grain` consecutive tiles.

    The last task may have fewer. Even without tiles there is one, so that waits carry through it.
    """

    call: Call
    cycles: Int
    grain: Int
    task: Var
    waits: tuple[Wait, ...] = ()

    @property
    def integers(self) -> tuple[Int, ...]:
        return *self.call.scalars, self.cycles, self.call.tiles, self.grain, self.task.size


@dataclass(frozen=True, eq=False)
class Wave(Compound):
    """Launches that have all finished when the next statement starts. They are shared out if `surplus > 0`.

    They wait only on earlier ones, so running them in order is always right.
    """

    body: tuple[Launch, ...]
    surplus: Int = 0

    @property
    def cycles(self) -> Int:
        return sym.total(launch.cycles for launch in self.body)

    @property
    def may_share(self) -> bool:
        return sym.bounds(self.surplus)[1] > 0

    @property
    def integers(self) -> tuple[Int, ...]:
        return self.surplus, self.cycles


@dataclass(frozen=True)
class TaskGraph:
    """The execute level: a control program of waves.

    `workspace` gives the byte offset of each intermediate that has no Allocate.
    """

    signature: Signature
    body: tuple[Statement, ...]
    workspace: tuple[tuple[Buffer, int], ...]

    @functools.cached_property
    def waves(self) -> list[Wave]:
        return [statement for statement in walk(self.body) if isinstance(statement, Wave)]

    @property
    def launches(self) -> list[Launch]:
        return [launch for wave in self.waves for launch in wave.body]

    @property
    def workspace_bytes(self) -> int:
        return max((offset + buffer.nbytes for buffer, offset in self.workspace), default=0)


Level: TypeAlias = Graph | TileProgram | BlockProgram | TaskGraph


def calls_in(body: Iterable[Statement]) -> Iterator[Call]:
    for statement in walk(body):
        if isinstance(statement, Call | Launch):
            yield statement if isinstance(statement, Call) else statement.call


def buffers_in(body: Iterable[Statement]) -> list[Buffer]:
    """What a control program touches or passes to blocks, in order of first use."""
    touched = (
        [s.buffer] if isinstance(s, Allocate) else [access.buffer for access in s.accesses]
        for s in walk(body)
    )
    passed = (call.arguments for call in calls_in(body))
    return list(dict.fromkeys(buffer for buffers in (*passed, *touched) for buffer in buffers))


def workspace_lives(body: Iterable[Statement]) -> list[tuple[Buffer, int, int]]:
    """Each intermediate without an Allocate, with the first and the last step that needs it.

    A loop is one step, as any of its runs may read what an earlier one left.
    """

    def steps(statements: Iterable[Statement]) -> Iterator[list[Buffer]]:
        for statement in statements:
            if isinstance(statement, Compound) and not isinstance(statement, Loop):
                yield [load.buffer for load in statement.loads]
                yield from steps(statement.body)
            else:
                yield buffers_in([statement])

    body = tuple(body)
    allocated = allocated_by(body)
    uses: dict[Buffer, list[int]] = {}
    for step, buffers in enumerate(steps(body)):
        for buffer in buffers:
            if buffer.space == "workspace" and buffer not in allocated:
                uses.setdefault(buffer, []).append(step)
    return [(buffer, used[0], used[-1]) for buffer, used in uses.items()]


def allocated_by(body: Iterable[Statement]) -> set[Buffer]:
    return {statement.buffer for statement in walk(body) if isinstance(statement, Allocate)}
