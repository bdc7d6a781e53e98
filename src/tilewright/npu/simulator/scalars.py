"""Integers and scalar expressions as Python functions, which run much faster than a walk of the tree."""

import builtins
import functools
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.operators import OPERATORS
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.isa import Register


class ScalarUnit(Protocol):
    values: dict[Var | Register, Any]

    def load(self, buffer: Buffer, offset: int) -> Any: ...


Evaluator: TypeAlias = Callable[[ScalarUnit], tuple[Any, ...]]


def raised(failure: ex.Failure) -> Exception:
    error: type[Exception] = getattr(builtins, failure.error)
    return error(str(failure))


def _guard(value: Any, valid: Any, failure: ex.Failure) -> Any:
    if not valid:
        raise raised(failure)
    return value


class _Writer:
    """Writes straight-line Python. Whatever isn't a number goes in by reference, never as text."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.held: dict[str, Any] = {}
        self._names: dict[sym.Atom | ex.Expr, str] = {}

    def __call__(self, value: Int | ex.Expr) -> str:
        if not isinstance(value, sym.Atom | ex.Expr):
            terms = sym.terms(value).items()
            products = ("*".join([*map(self, m), *[str(c)] * (c != 1 or not m)]) for m, c in terms)
            return f"({' + '.join(products) or 0})"
        if value not in self._names:
            text = self._atom(value) if isinstance(value, sym.Atom) else self._expression(value)
            self._names[value] = f"t{len(self.lines)}"
            self.lines.append(f"{self._names[value]} = {text}")
        return self._names[value]

    def _hold(self, thing: Any) -> str:
        self.held[name := f"k{len(self.held)}"] = thing
        return name

    def _atom(self, atom: sym.Atom) -> str:
        match atom:
            case sym.Quotient(left, right):
                return f"{self(left)} // ({self(right)} or 1)"
            case sym.Minimum(left, right):
                return f"min({self(left)}, {self(right)})"
            case ex.Lookup(value):
                return f"int({self(value)})"
        return f"values[{self._hold(atom)}]"

    def _expression(self, expr: ex.Expr) -> str:
        match expr:
            case ex.Constant():
                return self._hold(expr.value)
            case Register():
                return f"values[{self._hold(expr)}]"
            case ex.Element(buffer):
                return f"unit.load({self._hold(buffer)}, {self(expr.address)})"
            case ex.Guarded(value, valid, failure):
                return f"{self._hold(_guard)}({self(value)}, {self(valid)}, {self._hold(failure)})"
            case ex.Index(value):
                return f"{self._hold(expr.dtype.type)}({self(value)})"
            case ex.NonNegative(value):
                return f"{self._hold(expr.dtype.type)}({self(value)} >= 0)"
        assert isinstance(expr, ex.Apply)
        function, operands = OPERATORS[expr.operator].reference, ", ".join(map(self, expr.operands))
        return f"{self._hold(function)}({operands}).astype({self._hold(expr.dtype)})[()]"


@functools.lru_cache(maxsize=4096)
def evaluator(*wanted: Int | ex.Expr) -> Evaluator:
    """Integers come as Python's, and expressions as NumPy scalars."""
    if all(isinstance(value, int) for value in wanted):
        return lambda unit: wanted
    write = _Writer()
    results = "".join(f"{write(value)}, " for value in wanted)
    lines = ["def evaluate(unit):", "values = unit.values", *write.lines, f"return {results}"]
    exec("\n ".join(lines), write.held)
    evaluate: Evaluator = write.held["evaluate"]
    return evaluate
