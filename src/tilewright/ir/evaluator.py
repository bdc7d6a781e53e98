"""Runs a program of any level on NumPy: the reference that passes and back ends are tested against."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tilewright.ir import symbolic as sym
from tilewright.ir import tensor
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.interpreter import Memory, integer, run
from tilewright.ir.levels import Call, Kernel, Launch, Level, Signature, TaskGraph
from tilewright.ir.literal import literal_statements
from tilewright.ir.statements import Statement
from tilewright.ir.symbolic import Var


def evaluate(program: Level, arguments: Sequence[Array], sizes: Sequence[int] = ()) -> list[Array]:
    """The program's results. Arguments that it writes are updated in place."""
    signature = Signature.of(program) if isinstance(program, tensor.Graph) else program.signature
    memory = Memory(dict(zip(signature.arguments, arguments, strict=True)))
    variables: dict[Var, Any] = dict(zip(signature.sizes, sizes, strict=True))
    for buffer in signature.results:
        if all(sym.free(size) <= variables.keys() for size in buffer.shape):
            memory[buffer] = np.empty(max(0, integer(buffer.span, variables)), buffer.dtype)
    with np.errstate(all="ignore"):
        if isinstance(program, TaskGraph):
            _run_tasks(program, memory)
        else:
            body = literal_statements(program) if isinstance(program, tensor.Graph) else program.body
            variables = run(body, memory, variables, _run_grid)
    return [_shaped(buffer, memory[buffer], variables) for buffer in signature.results]


def _shaped(buffer: Buffer, flat: Array, variables: dict[Var, Any]) -> Array:
    shape, strides = (
        [int(integer(entry, variables)) for entry in part] for part in (buffer.shape, buffer.layout)
    )
    return np.ndarray(shape, buffer.dtype, flat, 0, [stride * buffer.dtype.itemsize for stride in strides])


def _points(grid: Sequence[Var], variables: dict[Var, Any]) -> list[dict[Var, Any]]:
    ranges = (range(integer(variable.size, variables)) for variable in grid)
    return [variables | dict(zip(grid, point, strict=True)) for point in itertools.product(*ranges)]


def _run_grid(statement: Statement, memory: Memory, variables: dict[Var, Any]) -> None:
    if isinstance(statement, Kernel):
        for point in _points(statement.grid, variables):
            run(statement.body, memory, point, _run_grid)
            for buffer in [buffer for buffer in memory if buffer.space == "local"]:
                del memory[buffer]
    else:
        assert isinstance(statement, Call)
        _run_tiles(statement, memory, _points(statement.block.grid, _scalars(statement, variables)))


def _scalars(call: Call, variables: dict[Var, Any]) -> dict[Var, Any]:
    return {
        own: integer(value, variables) for own, value in zip(call.block.scalars, call.scalars, strict=True)
    }


def _run_tiles(call: Call, memory: Memory, points: Iterable[dict[Var, Any]]) -> None:
    block = call.block
    for point in points:
        own = memory.passed(block.parameters, call.arguments)
        own.plan(block.locals, block.scratch_bytes)
        run(block.body, own, point, _run_grid)


def _run_tasks(program: TaskGraph, memory: Memory) -> None:
    """Runs each task as early as its waits allow, last launch first, so that a missing wait shows."""
    memory.plan(program.workspace, program.workspace_bytes)
    finished: set[tuple[int, int]] = set()
    points = functools.cache(lambda grid: _points(grid, {}))

    def producers(launch: Launch, task: int) -> list[tuple[int, int]]:
        at = {launch.task: task}
        return [(w.launch, t) for w in launch.waits for t in range(integer(w.start, at), integer(w.stop, at))]

    pending = [
        (n, t) for n, launch in enumerate(program.launches) for t in range(sym.static(launch.task.size))
    ]
    if not program.parallel:
        pending.reverse()
    while pending:
        number, task = pending[-1]
        launch = program.launches[number]
        if missing := [producer for producer in producers(launch, task) if producer not in finished]:
            pending += missing
        elif pending.pop() not in finished:
            tiles = points(launch.call.block.grid)[task * launch.grain : (task + 1) * launch.grain]
            _run_tiles(launch.call, memory, tiles)
            finished.add((number, task))
