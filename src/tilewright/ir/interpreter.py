"""Runs statements on NumPy.

A statement's variables are arrays that broadcast against each other, so an expression gives a whole
tile at once. Memory that nothing has written is poisoned, and planned offsets really do overlap.
"""

import builtins
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.operators import identity, reference_value
from tilewright.ir.statements import Allocate, Assign, Check, If, Let, Loop, Nest, Statement
from tilewright.ir.symbolic import Int, Var

POISON = 0xFF
LARGEST_WITHOUT_BLAS = 1 << 16


def _poisoned(size: int) -> Array:
    return np.full(size, POISON, np.uint8)


def _error(failure: ex.Failure) -> Exception:
    error: type[Exception] = getattr(builtins, failure.error)
    return error(str(failure))


class Memory(dict[Buffer, Array]):
    """The caller's arrays keep their own shapes, and are listed in `shaped`. All others are flat."""

    def __init__(self, arrays: Mapping[Buffer, Array] = {}) -> None:
        super().__init__(arrays)
        self.shaped = set(arrays)

    def __missing__(self, buffer: Buffer) -> Array:
        self[buffer] = (
            _poisoned(buffer.nbytes).view(buffer.dtype) if buffer.data is None else buffer.data.ravel()
        )
        return self[buffer]

    def plan(self, offsets: Iterable[tuple[Buffer, int]], size: int) -> None:
        arena = _poisoned(size)
        self.update({b: arena[offset : offset + b.nbytes].view(b.dtype) for b, offset in offsets})

    def passed(self, parameters: Iterable[Buffer], arguments: Iterable[Buffer]) -> "Memory":
        """The memory that a block sees."""
        own = Memory()
        for parameter, argument in zip(parameters, arguments, strict=True):
            own[parameter] = self[argument]
            own.shaped |= {parameter} if argument in self.shaped else set()
        return own


class Values:
    """Values of variables, and of the expressions over them."""

    def __init__(self, memory: Memory, variables: dict[Var, Any]) -> None:
        self.memory, self.variables = memory, variables
        self._values: dict[ex.Expr, Any] = {}

    def integer(self, value: Int) -> Any:
        if isinstance(value, int | Var):
            return self.variables[value] if isinstance(value, Var) else value
        return sum(math.prod(map(self._atom, monomial), start=c) for monomial, c in sym.terms(value).items())

    def _atom(self, atom: sym.Atom) -> Any:
        match atom:
            case sym.Quotient(left, right):
                return self.integer(left) // np.maximum(self.integer(right), 1)
            case sym.Minimum(left, right):
                return np.minimum(self.integer(left), self.integer(right))
            case ex.Lookup(value):
                return self.value(value)
        assert isinstance(atom, Var)
        return self.variables[atom]

    def locate(self, element: ex.Element) -> tuple[Array, tuple[Any, ...]]:
        array = self.memory[element.buffer]
        index = tuple(map(self.integer, element.index))
        if element.buffer not in self.memory.shaped:
            # A block isn't passed a stride that only ever multiplies 0.
            steps = zip(element.index, index, element.buffer.layout, strict=True)
            index = (sum(value * self.integer(stride) for entry, value, stride in steps if entry != 0),)
        if any((entry.min() if isinstance(entry, np.ndarray) else entry) < 0 for entry in index):
            raise IndexError(f"a negative index into {element.buffer.name}")
        return array, index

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
            case ex.Element():
                array, index = self.locate(expr)
                return array[index]
            case ex.Guarded(value, valid, failure):
                if not self.value(valid).all():
                    raise _error(failure)
                return self.value(value)
        assert isinstance(expr, ex.Apply)
        return reference_value(expr.operator, [self.value(operand) for operand in expr.operands], expr.dtype)


def integer(value: Int, variables: dict[Var, Any]) -> Any:
    """The value of an integer that reads no memory. Its variables may be arrays."""
    return Values(Memory(), variables).integer(value)


def at_every_point(assign: Assign, memory: Memory, outer: dict[Var, Any]) -> tuple[Values, list[int]]:
    """Values with a dimension for each of the assignment's variables, and the sizes of those."""
    shape = [Values(memory, outer).integer(variable.size) for variable in assign.variables]
    points = dict(zip(assign.variables, np.indices(shape, sparse=True), strict=True))
    return Values(memory, outer | points), shape


def _assign(assign: Assign, memory: Memory, outer: dict[Var, Any]) -> None:
    scope, shape = at_every_point(assign, memory, outer)
    kept, over = shape[: len(assign.axes)], tuple(range(len(assign.axes), len(shape)))
    if min(kept if assign.reduces else shape, default=1) <= 0:
        return
    array, index = scope.locate(assign.target)
    combine = getattr(np, assign.reducer or "add")
    if assign.reduces:
        value = _reduced(assign, scope, shape, over).reshape(kept + [1] * len(over))
        if scope.integer(assign.resume) > 0:
            value = combine(array[index], value)
    elif assign.kind == "sort":
        keys = np.broadcast_to(scope.value(assign.value), [*kept, 1, shape[-1]])
        value = np.argsort(keys, kind="stable")[..., : shape[-2]].swapaxes(-1, -2)
    else:
        value = np.broadcast_to(scope.value(assign.value), shape)
    if assign.kind == "scan":
        value = combine.accumulate(value, over[0], _accumulator(assign)).astype(value.dtype)
    index = tuple(np.broadcast_to(entry, value.shape) for entry in index)
    if assign.kind == "scatter" and assign.reducer:
        combine.at(array, index, value)
    else:
        array[index] = value if index else value.reshape(())


def _reduced(assign: Assign, scope: Values, shape: list[int], over: tuple[int, ...]) -> Any:
    assert assign.reducer is not None
    dtype, kept = assign.value.dtype, shape[: len(assign.axes)]
    if 0 in shape:
        return np.full(kept, identity(assign.reducer, dtype), dtype)
    if assign.kind == "contract" and isinstance(assign.value, ex.Apply):
        left, right = (scope.value(factor).astype(_accumulator(assign)) for factor in assign.value.operands)
        return np.asarray(_contracted(left, right, shape, len(kept)), dtype)
    values = np.broadcast_to(scope.value(assign.value), shape)
    return np.asarray(getattr(np, assign.reducer).reduce(values, over, _accumulator(assign)), dtype)


def _accumulator(assign: Assign) -> dtypes.DType:
    """A reference's sums should be more exact than those that it judges."""
    dtype = assign.value.dtype
    return dtypes.F64 if assign.reducer == "add" and dtypes.is_float(dtype) else dtype


def _contracted(left: Array, right: Array, shape: list[int], kept: int) -> Any:
    """einsum never builds the product, which has a dimension for every variable."""
    left, right = (np.array(factor, copy=None, ndmin=len(shape)) for factor in (left, right))
    whole = [
        size if theirs == 1 else ours
        for size, ours, theirs in zip(shape, left.shape, right.shape, strict=True)
    ]
    labels = list(range(len(shape)))
    is_large = bool(math.prod(shape) > LARGEST_WITHOUT_BLAS)
    return np.einsum(np.broadcast_to(left, whole), labels, right, labels, labels[:kept], optimize=is_large)


# Runs a kernel, a call or whatever else a level adds to the common statements.
Runner = Callable[[Statement, Memory, dict[Var, Any]], None]


def run(
    statements: Iterable[Statement], memory: Memory, variables: dict[Var, Any], other: Runner
) -> dict[Var, Any]:
    """Gives the variables as they are at the end."""
    for statement in statements:
        now = Values(memory, variables)
        match statement:
            case Assign():
                _assign(statement, memory, variables)
            case Let(variable, value):
                variables = variables | {variable: int(now.value(value))}
            case Check(valid, failure):
                if not now.value(valid):
                    raise _error(failure)
            case Allocate(buffer, size):
                memory[buffer] = _poisoned(max(0, now.integer(size)) * buffer.dtype.itemsize).view(
                    buffer.dtype
                )
            case Loop(variable, start, stop, body, proceed):
                for step in range(now.integer(start), now.integer(stop)):
                    if proceed is not None and not Values(memory, variables).value(proceed):
                        break
                    run(body, memory, variables | {variable: step}, other)
            case If(condition, body):
                run(body if now.value(condition) else (), memory, variables, other)
            case Nest(body=body):
                run(body, memory, variables, other)
            case _:
                other(statement, memory, variables)
    return variables
