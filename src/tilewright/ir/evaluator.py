"""Runs a program of any level on NumPy: the reference that passes and back ends are tested against.

A statement's variables are arrays that broadcast against each other, so an expression gives a whole
tile at once. Memory that nothing has written is poisoned, and planned offsets really do overlap.
"""

import builtins
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tilewright.ir import dtypes, formulas, tensor
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.levels import BlockProgram, Call, Launch, Level, Signature, TaskGraph, TileProgram
from tilewright.ir.operators import identity, reference_value
from tilewright.ir.statements import Assign, Loop, Statement
from tilewright.ir.symbolic import Int, Var

POISON = 0xFF


def _poisoned(size: int) -> Array:
    return np.full(size, POISON, np.uint8)


def _placed(buffer: Buffer, memory: Array, offset: int = 0) -> Array:
    shape = [sym.most(size) for size in buffer.shape]
    strides = [sym.most(stride) * buffer.dtype.itemsize for stride in buffer.layout]
    return np.ndarray(shape, buffer.dtype, memory, offset, strides)


class Memory(dict[Buffer, Array]):
    def __missing__(self, buffer: Buffer) -> Array:
        self[buffer] = _placed(buffer, _poisoned(buffer.nbytes)) if buffer.data is None else buffer.data
        return self[buffer]

    def plan(self, offsets: Iterable[tuple[Buffer, int]], size: int) -> None:
        arena = _poisoned(size)
        self.update({buffer: _placed(buffer, arena, offset) for buffer, offset in offsets})


class _Scope:
    """Values of variables, and of the expressions over them."""

    def __init__(self, memory: Memory, variables: dict[Var, Any]) -> None:
        self.memory, self.variables = memory, variables
        self._values: dict[ex.Expr, Any] = {}

    def integer(self, value: Int) -> Any:
        return sum(math.prod(map(self._atom, monomial), start=c) for monomial, c in sym.terms(value).items())

    def _atom(self, atom: sym.Atom) -> Any:
        match atom:
            case sym.Quotient(left, right):
                return self.integer(left) // self.integer(right)
            case sym.Minimum(left, right):
                return np.minimum(self.integer(left), self.integer(right))
            case ex.Lookup(value):
                return self.value(value)
        assert isinstance(atom, Var)
        return self.variables[atom]

    def index(self, element: ex.Element) -> tuple[Any, ...]:
        index = tuple(map(self.integer, element.index))
        if any(np.min(entry) < 0 for entry in index):
            raise IndexError(f"a negative index into {element.buffer.name}")
        return index

    def value(self, expr: ex.Expr) -> Any:
        if expr not in self._values:
            self._values[expr] = np.asarray(self._compute(expr)).astype(expr.dtype, copy=False)
        return self._values[expr]

    def _compute(self, expr: ex.Expr) -> Any:
        match expr:
            case ex.Constant():
                return expr.value
            case ex.Index(value):
                return self.integer(value)
            case ex.NonNegative(value):
                return self.integer(value) >= 0
            case ex.Element(buffer):
                return self.memory[buffer][self.index(expr)]
            case ex.Guarded(value, valid, failure):
                if not self.value(valid).all():
                    raise getattr(builtins, failure.error)(str(failure))
                return self.value(value)
        assert isinstance(expr, ex.Apply)
        return reference_value(expr.operator, [self.value(operand) for operand in expr.operands], expr.dtype)


def integer(value: Int, variables: dict[Var, Any]) -> Any:
    """The value of an integer that reads no memory. Its variables may be arrays."""
    return _Scope(Memory(), variables).integer(value)


def _assign(assign: Assign, memory: Memory, outer: dict[Var, Any]) -> None:
    shape = [_Scope(memory, outer).integer(variable.size) for variable in assign.variables]
    scope = _Scope(memory, outer | dict(zip(assign.variables, np.indices(shape, sparse=True), strict=True)))
    kept, over = shape[: len(assign.axes)], tuple(range(len(assign.axes), len(shape)))
    if min(kept if assign.reduces else shape, default=1) <= 0:
        return
    array, index = memory[assign.target.buffer], scope.index(assign.target)
    combine = getattr(np, assign.reducer or "add")
    if assign.reduces:
        value = _reduced(assign, scope, shape, over).reshape(kept + [1] * len(over))
        if scope.integer(assign.resume) > 0:
            value = combine(array[index], value)
    else:
        value = np.broadcast_to(scope.value(assign.value), shape)
    if assign.kind == "scan":
        value = combine.accumulate(value, over[0], value.dtype)
    index = tuple(np.broadcast_to(entry, value.shape) for entry in index)
    if assign.kind == "scatter" and assign.reducer:
        combine.at(array, index, value)
    else:
        array[index] = value if index else value.reshape(())


def _reduced(assign: Assign, scope: _Scope, shape: list[int], over: tuple[int, ...]) -> Any:
    assert assign.reducer is not None
    dtype, kept = assign.value.dtype, shape[: len(assign.axes)]
    if 0 in shape:
        return np.full(kept, identity(assign.reducer, dtype), dtype)
    if assign.kind == "contract" and isinstance(assign.value, ex.Apply):
        # einsum never builds the product, which has a dimension for every variable.
        labels = list(range(len(shape)))
        left, right = (np.broadcast_to(scope.value(factor), shape) for factor in assign.value.operands)
        wide = np.float64 if dtypes.is_float(dtype) else dtype
        return np.asarray(np.einsum(left, labels, right, labels, labels[: len(kept)], dtype=wide), dtype)
    values = np.broadcast_to(scope.value(assign.value), shape)
    return np.asarray(getattr(np, assign.reducer).reduce(values, over, dtype))


def _run(statements: Iterable[Statement], memory: Memory, variables: dict[Var, Any]) -> None:
    for statement in statements:
        if isinstance(statement, Assign):
            _assign(statement, memory, variables)
        elif isinstance(statement, Loop):
            integer = _Scope(memory, variables).integer
            for step in range(integer(statement.start), integer(statement.stop)):
                _run(statement.body, memory, variables | {statement.variable: step})
        else:
            _run(statement.body, memory, variables)


def _points(grid: Sequence[Var]) -> list[dict[Var, Any]]:
    ranges = (range(sym.static(variable.size)) for variable in grid)
    return [dict(zip(grid, point, strict=True)) for point in itertools.product(*ranges)]


def _run_graph(graph: tensor.Graph, memory: Memory) -> None:
    homes: dict[tensor.Node, Buffer] = {}

    def read(node: tensor.Node, index: tuple[Int, ...]) -> ex.Expr:
        # Views are read through, so that a broadcast takes no memory.
        return formulas.load(homes[node], index) if node in homes else formulas.element(node, index, read)

    for node in graph.nodes():
        if isinstance(node, tensor.View | tensor.Full):
            continue
        if isinstance(node, tensor.Input):
            homes[node] = Buffer("input", "workspace", node.dtype, node.shape)
            memory[homes[node]] = memory[node.buffer].copy()
            continue
        updates = isinstance(node, tensor.Update)
        home = Buffer(
            "value", "workspace", node.dtype if updates else dtypes.computed_as(node.dtype), node.shape
        )
        if isinstance(node, tensor.Update):
            _assign(formulas.copy(node.base, home, read), memory, {})
        _assign(formulas.define(node, home, read), memory, {})
        homes[node] = home
    for buffer, node in graph.outputs:
        _assign(formulas.copy(node, buffer, read), memory, {})


def _run_tiles(call: Call, memory: Memory, points: Iterable[dict[Var, Any]]) -> None:
    block = call.block
    for point in points:
        own = Memory(zip(block.parameters, (memory[buffer] for buffer in call.arguments), strict=True))
        own.plan(block.locals, block.scratch_bytes)
        _run(block.body, own, point)


def _run_tasks(program: TaskGraph, memory: Memory) -> None:
    """Runs each task as early as its waits allow, last launch first, so that a missing wait shows."""
    memory.plan(program.workspace, program.workspace_bytes)
    finished: set[tuple[int, int]] = set()
    points = functools.cache(_points)

    def producers(launch: Launch, task: int) -> list[tuple[int, int]]:
        integer = _Scope(memory, {launch.task: task}).integer
        return [(w.launch, t) for w in launch.waits for t in range(integer(w.start), integer(w.stop))]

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


def evaluate(program: Level, arguments: Sequence[Array]) -> list[Array]:
    """The program's results. Arguments that it writes are updated in place."""
    signature = Signature.of(program) if isinstance(program, tensor.Graph) else program.signature
    memory = Memory(zip(signature.arguments, arguments, strict=True))
    with np.errstate(all="ignore"):
        match program:
            case tensor.Graph():
                _run_graph(program, memory)
            case TileProgram(kernels=kernels):
                for kernel in kernels:
                    for point in _points(kernel.grid):
                        _run(kernel.body, memory, point)
                        memory = Memory({b: array for b, array in memory.items() if b.space != "local"})
            case BlockProgram(calls=calls):
                for call in calls:
                    _run_tiles(call, memory, _points(call.block.grid))
            case TaskGraph():
                _run_tasks(program, memory)
    return [memory[buffer] for buffer in signature.results]
