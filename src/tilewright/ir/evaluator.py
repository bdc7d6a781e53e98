"""Runs a program of any level on NumPy: the reference that passes and back ends are tested against."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.ir import symbolic as sym
from tilewright.ir import tensor
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Start, Transfer
from tilewright.ir.dtypes import Array
from tilewright.ir.interpreter import Memory, integer, run
from tilewright.ir.levels import Call, Kernel, Level, Signature, TaskGraph, Wave
from tilewright.ir.literal import Literal
from tilewright.ir.statements import Statement
from tilewright.ir.symbolic import Var
from tilewright.transport.flights import Flights


@dataclass(frozen=True, eq=False)
class Visit(Statement):
    """Lets a tool see, or change, the memory at this point of a run. Only the evaluator runs one."""

    action: Callable[[Memory, dict[Var, Any]], None]


def evaluate(program: Level, arguments: Sequence[Array], sizes: Sequence[int] = ()) -> list[Array]:
    """The program's results. Arguments that it writes are updated in place."""
    results, variables = flat_results(program, arguments, sizes)
    buffers = Signature.of(program).results
    return [_shaped(buffer, flat, variables) for buffer, flat in zip(buffers, results, strict=True)]


def flat_results(
    program: Level, arguments: Sequence[Array], sizes: Sequence[int]
) -> tuple[list[Array], dict[Var, Any]]:
    """The memory of each result, and the variables that its shape may need."""
    program = Literal(program).program() if isinstance(program, tensor.Graph) else program
    signature = program.signature
    memory = Memory(dict(zip(signature.arguments, arguments, strict=True)))
    variables: dict[Var, Any] = dict(zip(signature.sizes, sizes, strict=True))
    for buffer in signature.results:
        if all(sym.free(size) <= variables.keys() for size in buffer.shape):
            memory[buffer] = np.empty(max(0, integer(buffer.span, variables)), buffer.dtype)
    with np.errstate(all="ignore"), Flights() as flights:
        if isinstance(program, TaskGraph):
            memory.plan(program.workspace, program.workspace_bytes)
        variables = run(program.body, memory, variables, functools.partial(_run_steered, flights))
    return [memory[buffer] for buffer in signature.results], variables


def _shaped(buffer: Buffer, flat: Array, variables: dict[Var, Any]) -> Array:
    shape, strides = (
        [int(integer(entry, variables)) for entry in part] for part in (buffer.shape, buffer.layout)
    )
    return np.ndarray(shape, buffer.dtype, flat, 0, [stride * buffer.dtype.itemsize for stride in strides])


def _points(grid: Sequence[Var], variables: dict[Var, Any]) -> list[dict[Var, Any]]:
    ranges = (range(integer(variable.size, variables)) for variable in grid)
    return [variables | dict(zip(grid, point, strict=True)) for point in itertools.product(*ranges)]


def _run_steered(flights: Flights, statement: Statement, memory: Memory, variables: dict[Var, Any]) -> None:
    if isinstance(statement, Start):
        counts = [integer(count, variables) for count in statement.counts]
        statement.begin(
            flights, counts, *(memory[b].ctypes.data for b in (statement.source, statement.target))
        )
    elif isinstance(statement, Transfer):
        flights.finish(statement.target)
    else:
        _run_grid(statement, memory, variables)


def _run_grid(statement: Statement, memory: Memory, variables: dict[Var, Any]) -> None:
    if isinstance(statement, Kernel):
        for point in _points(statement.grid, variables):
            run(statement.body, memory, point, _run_grid)
            for buffer in [buffer for buffer in memory if buffer.space == "local"]:
                del memory[buffer]
    elif isinstance(statement, Visit):
        statement.action(memory, variables)
    elif isinstance(statement, Wave):
        _run_wave(statement, memory, variables)
    else:
        assert isinstance(statement, Call)
        _run_tiles(statement, memory, _tiles(statement, variables))


def _tiles(call: Call, variables: dict[Var, Any]) -> list[dict[Var, Any]]:
    scalars = (integer(value, variables) for value in call.scalars)
    return _points(call.block.grid, dict(zip(call.block.scalars, scalars, strict=True)))


def _run_tiles(call: Call, memory: Memory, points: Iterable[dict[Var, Any]]) -> None:
    block = call.block
    for point in points:
        own = memory.passed(block.parameters, call.arguments)
        own.plan(block.locals, block.scratch_bytes)
        run(block.body, own, point, _run_grid)


def _run_wave(wave: Wave, memory: Memory, variables: dict[Var, Any]) -> None:
    """Runs each task as early as its waits allow, last launch first, so that a missing wait shows."""
    finished: set[tuple[int, int]] = set()
    tiles = [_tiles(launch.call, variables) for launch in wave.body]
    pending = [(n, t) for n, each in enumerate(wave.body) for t in range(integer(each.task.size, variables))]
    if integer(wave.surplus, variables) <= 0:
        pending.reverse()
    while pending:
        number, task = pending[-1]
        launch = wave.body[number]
        at = variables | {launch.task: task}
        producers = (
            (w.launch, t) for w in launch.waits for t in range(integer(w.start, at), integer(w.stop, at))
        )
        if missing := [producer for producer in producers if producer not in finished]:
            pending += missing
        elif pending.pop() not in finished:
            grain = integer(launch.grain, variables)
            _run_tiles(launch.call, memory, tiles[number][task * grain : (task + 1) * grain])
            finished.add((number, task))
