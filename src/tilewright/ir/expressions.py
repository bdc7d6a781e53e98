"""Index notation: the value of one element, as a function of index variables.

An expression over a statement's axes stands for a whole tile, and its free variables are the axes
along which it varies. Expressions are interned, so a common subexpression is one object.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.errors import Location
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL, I64, DType, Number
from tilewright.ir.interning import Interned
from tilewright.ir.operators import OPERATORS, reference_value
from tilewright.ir.symbolic import Int, Substitution, Var

DEEPEST_QUOTIENT = 2


class Expr(metaclass=Interned):
    dtype: DType

    @property
    def integers(self) -> tuple[Int, ...]:
        return ()

    @functools.cached_property
    def children(self) -> tuple[Expr, ...]:
        """The expressions that this one reads directly, through an index too."""
        return tuple(atom.value for integer in self.integers for atom in lookups_in(integer))

    @functools.cached_property
    def free(self) -> frozenset[Var]:
        return frozenset().union(*map(sym.free, self.integers), *(child.free for child in self.children))

    def rebuilt(self, expr: Callable[[Expr], Expr], integer: Callable[[Int], Int]) -> Expr:
        """This node on replaced parts, simplified."""
        return self


@dataclass(eq=False)
class Constant(Expr):
    """Held as bytes, so that 0.0 and -0.0 differ and NaN equals itself."""

    bits: bytes
    dtype: DType

    @functools.cached_property
    def value(self) -> Any:
        return np.frombuffer(self.bits, self.dtype)[0]


@dataclass(eq=False)
class Index(Expr):
    """An integer as a value. It provably fits `dtype`."""

    value: Int
    dtype: DType

    @property
    def integers(self) -> tuple[Int, ...]:
        return (self.value,)

    def rebuilt(self, expr: Callable[[Expr], Expr], integer: Callable[[Int], Int]) -> Expr:
        return index(integer(self.value), self.dtype)


@dataclass(eq=False)
class NonNegative(Expr):
    """Whether `value >= 0`: the form that every index mask takes."""

    value: Int
    dtype = BOOL

    @property
    def integers(self) -> tuple[Int, ...]:
        return (self.value,)

    def rebuilt(self, expr: Callable[[Expr], Expr], integer: Callable[[Int], Int]) -> Expr:
        return non_negative(integer(self.value))


@dataclass(eq=False)
class Element(Expr):
    """`buffer[index]`. It is a load in a value, and a store as a statement's target."""

    buffer: Buffer
    index: tuple[Int, ...]

    def __post_init__(self) -> None:
        self.dtype = self.buffer.dtype
        self._steps: dict[Var, Int | None] = {}

    @property
    def integers(self) -> tuple[Int, ...]:
        return self.index

    @property
    def address(self) -> Int:
        return self.buffer.address(self.index) if self.buffer.strides is None else self._settled_address

    @functools.cached_property
    def _settled_address(self) -> Int:
        return self.buffer.address(self.index)

    def step(self, variable: Var) -> Int | None:
        """How far the address moves for each step of `variable`; None where that isn't constant."""
        if self.buffer.strides is None or variable not in self._steps:
            step = sym.coefficient(self.address, variable)
            return step if self.buffer.strides is None else self._steps.setdefault(variable, step)
        return self._steps[variable]

    def rebuilt(self, expr: Callable[[Expr], Expr], integer: Callable[[Int], Int]) -> Element:
        return Element(self.buffer, tuple(map(integer, self.index)))

    def substituted(self, values: Substitution) -> Element:
        return Element(self.buffer, tuple(sym.substitute(entry, values) for entry in self.index))


@dataclass(eq=False)
class Apply(Expr):
    operator: str
    operands: tuple[Expr, ...]
    dtype: DType

    @functools.cached_property
    def children(self) -> tuple[Expr, ...]:
        return self.operands

    def rebuilt(self, expr: Callable[[Expr], Expr], integer: Callable[[Int], Int]) -> Expr:
        operands = tuple(map(expr, self.operands))
        return cast(operands[0], self.dtype) if self.operator == "cast" else apply(self.operator, *operands)


@dataclass(frozen=True)
class Failure:
    """An error that a program can raise while it runs. `error` names a built-in exception."""

    error: str
    message: str
    location: Location | None

    def __str__(self) -> str:
        return self.location.describe(self.message) if self.location else self.message


@dataclass(eq=False)
class Guarded(Expr):
    """`value` where `valid` holds. Elsewhere it is 0, and the call fails."""

    value: Expr
    valid: Expr
    failure: Failure

    def __post_init__(self) -> None:
        self.dtype = self.value.dtype

    @functools.cached_property
    def children(self) -> tuple[Expr, ...]:
        return self.value, self.valid

    def rebuilt(self, expr: Callable[[Expr], Expr], integer: Callable[[Int], Int]) -> Expr:
        return Guarded(expr(self.value), expr(self.valid), self.failure)


@dataclass(eq=False, repr=False)
class Lookup(sym.Atom, metaclass=Interned):
    """An int64 value as an index. It lies in [0, extent)."""

    value: Expr
    extent: Int

    def __post_init__(self) -> None:
        self.order = (2, sym.next_serial_number())
        self.free = self.value.free

    @property
    def bounds(self) -> sym.Bounds:
        return 0, max(0, sym.bounds(self.extent)[1] - 1)

    def substituted(self, values: Substitution) -> Int:
        return as_integer(substitute(self.value, values), self.extent)


def lookups_in(value: Int) -> list[Lookup]:
    found: list[Lookup] = []
    for atom in sym.atoms(value):
        if isinstance(atom, Lookup):
            found.append(atom)
        elif isinstance(atom, sym.Pair):
            found += lookups_in(atom.left) + lookups_in(atom.right)
    return found


def constant(value: Number, dtype: DType) -> Constant:
    with np.errstate(all="ignore"):
        return Constant(np.asarray(value).astype(dtype).tobytes(), dtype)


def index(value: Int, dtype: DType = I64) -> Expr:
    return constant(value, dtype) if isinstance(value, int) else Index(value, dtype)


def as_integer(value: Expr, extent: Int) -> Int:
    known = _integer(value)
    return Lookup(value, extent) if known is None else known


def non_negative(value: Int) -> Expr:
    low, high = sym.bounds(value)
    return constant(low >= 0, BOOL) if low >= 0 or high < 0 else NonNegative(value)


def _integer(value: Expr) -> Int | None:
    if isinstance(value, Index):
        return value.value
    return int(value.value) if isinstance(value, Constant) and value.dtype.kind in "iu" else None


def fits(value: Int, dtype: DType) -> bool:
    (low, high), (least, greatest) = sym.bounds(value), dtypes.limits(dtype)
    return dtype.kind in "iu" and least <= low and high <= greatest


def cast(value: Expr, dtype: DType) -> Expr:
    if value.dtype == dtype:
        return value
    if isinstance(value, Constant):
        return constant(value.value, dtype)
    if isinstance(value, Index) and fits(value.value, dtype):
        return Index(value.value, dtype)
    if isinstance(value, Index) and value.dtype.itemsize > 4 and fits(value.value, dtypes.I32):
        value = Index(value.value, dtypes.I32)
    if isinstance(value, Apply) and value.operator == "cast":
        (source,) = value.children
        are_integers = {source.dtype.kind, value.dtype.kind, dtype.kind} <= {"i", "u"}
        if are_integers and np.can_cast(source.dtype, value.dtype):
            return cast(source, dtype)
        if source.dtype == dtype and dtypes.computed_as(dtype) == value.dtype:
            return source
    return Apply("cast", (value,), dtype)


def apply(operator: str, *operands: Expr) -> Expr:
    """The operator's value, with constants folded and index arithmetic kept symbolic."""
    dtype = OPERATORS[operator].result_type(tuple(operand.dtype for operand in operands))
    if all(isinstance(operand, Constant) for operand in operands):
        values = [operand.value for operand in operands if isinstance(operand, Constant)]
        return constant(reference_value(operator, values, dtype), dtype)
    if operator == "where" and isinstance(operands[0], Constant):
        return operands[1] if operands[0].value else operands[2]
    if operator in ("bitwise_and", "bitwise_or") and dtype == BOOL:
        for known, other in (operands, operands[::-1]):
            if isinstance(known, Constant):
                return other if known.value == (operator == "bitwise_and") else known
    if operator == "invert" and isinstance(operands[0], NonNegative):
        return non_negative(-1 - operands[0].value)
    if (
        len(operands) == 2
        and (a := _integer(operands[0])) is not None
        and (b := _integer(operands[1])) is not None
    ):
        if not (fits(a - b - 1, I64) and fits(b - a - 1, I64)):
            return Apply(operator, operands, dtype)
        if operator in ("less", "less_equal"):
            return non_negative(b - a - (operator == "less"))
        if operator in ("equal", "not_equal"):
            same = apply("bitwise_and", non_negative(a - b), non_negative(b - a))
            return same if operator == "equal" else apply("invert", same)
        if (result := _index_arithmetic(operator, a, b)) is not None and _is_safe(result, dtype):
            return index(result, dtype)
    return Apply(operator, operands, dtype)


def _is_safe(value: Int, dtype: DType) -> bool:
    """Simplifying a quotient can leave a dividend that is larger than the one it began with."""
    dividends = (atom.left for atom in sym.atoms(value) if isinstance(atom, sym.Quotient))
    return fits(value, dtype) and all(fits(dividend, I64) for dividend in dividends)


def _index_arithmetic(operator: str, a: Int, b: Int) -> Int | None:
    match operator:
        case "add":
            return a + b
        case "subtract":
            return a - b
        case "multiply" if isinstance(a, int) or isinstance(b, int):
            return a * b
        case "floor_divide" if sym.at_most(1, b) and sym.depth(a) + sym.depth(b) < DEEPEST_QUOTIENT:
            return a // b
        case "remainder" if sym.at_most(1, b) and sym.depth(a) + sym.depth(b) < DEEPEST_QUOTIENT:
            return a % b
    return None


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Each distinct subexpression once, operands first."""
    seen: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in seen:
            for child in expr.children:
                visit(child)
            seen[expr] = None

    for root in roots:
        visit(root)
    return list(seen)


def cost(roots: Iterable[Expr], along: Var | None = None) -> float:
    """Vector instructions per element; with `along`, only those that vary along it."""
    applied = (
        expr for expr in walk(roots) if isinstance(expr, Apply) and (along is None or along in expr.free)
    )
    return sum(OPERATORS[expr.operator].cost for expr in applied)


class Rewriter:
    """Rebuilds expressions bottom-up: substitutes `values`, then lets `rule` replace each node."""

    def __init__(
        self, values: Substitution | None = None, rule: Callable[[Expr], Expr] | None = None
    ) -> None:
        self._values, self._rule = values or {}, rule
        self._done: dict[Expr, Expr] = {}

    def __call__(self, expr: Expr) -> Expr:
        if self._rule is None and expr.free.isdisjoint(self._values):
            return expr
        if expr not in self._done:
            new = expr.rebuilt(self, self.integer)
            self._done[expr] = self._rule(new) if self._rule else new
        return self._done[expr]

    def integer(self, value: Int) -> Int:
        if self._rule is None or not lookups_in(value):
            return sym.substitute(value, self._values)
        return sym.map_leaves(value, self._leaf)

    def _leaf(self, atom: sym.Atom) -> Int:
        return (
            as_integer(self(atom.value), atom.extent)
            if isinstance(atom, Lookup)
            else atom.substituted(self._values)
        )


def substitute(expr: Expr, values: Substitution) -> Expr:
    return Rewriter(values)(expr)
