"""Python ints and bools whose values arrive when the program runs: sizes, loop counters and elements."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable
from typing import Any

from tilewright.composites import elementwise as el
from tilewright.composites import guards, sizes
from tilewright.composites.checks import require
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.trace import require_active
from tilewright.frontend.traced import NeedsValue, Traced, TracedNumber
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import F64, I64
from tilewright.ir.symbolic import Int, Sym
from tilewright.ir.tensor import Node

__all__ = ["Boolean", "Integer", "NeedsValue", "unwrap", "wrap", "wrap_all"]

_TOO_LARGE = "this integer doesn't fit in an int64"


class Integer(TracedNumber):
    """A traced Python int. Where Python needs the number itself, a size is guarded to keep its value."""

    def __init__(self, value: Int) -> None:
        super().__init__()
        self._value = value

    @property
    def value(self) -> Int:
        require_active(self.trace)
        return self._value

    @property
    def node(self) -> Node:
        return sizes.as_node(self.value)

    def known(self, purpose: str = "Python", way_out: str = "Use NumPy's functions on it") -> Any:
        # Pinning `n % 2` is weaker than pinning `n`.
        pinned = guards.pin(self.value)
        return super().known(purpose, way_out) if pinned is None else pinned

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __bool__(self) -> bool:
        return bool(operator.ne(self, 0))


class Boolean(Integer):
    """A traced Python bool, in a 0-d bool tensor. In arithmetic it counts as 0 or 1."""

    def __init__(self, node: Node) -> None:
        TracedNumber.__init__(self)
        self._node = node

    @property
    def value(self) -> Int:
        return sizes.read(self.node, 0, 2)

    @property
    def node(self) -> Node:
        require_active(self.trace)
        return self._node

    def known(self, purpose: str = "Python", way_out: str = "Use NumPy's functions on it") -> Any:
        return TracedNumber.known(self, purpose, way_out)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return bool

    def __bool__(self) -> bool:
        return Traced.__bool__(self)


def wrap(value: Int) -> Any:
    """An `int`, or an `Integer` that stands for one."""
    return Integer(value) if isinstance(value, Sym) else value


def wrap_all(values: Iterable[Int]) -> tuple[Any, ...]:
    return tuple(map(wrap, values))


def unwrap(obj: Any) -> Int:
    """Whatever `operator.index` takes, without pinning it."""
    if isinstance(obj, Integer):
        return obj.value
    if isinstance(obj, Traced):
        return perform(_element, obj)
    return obj if isinstance(obj, Sym) else operator.index(obj)


def require_int64(estimate: Node) -> None:
    require(el.less(el.absolute(estimate), 2.0**63), OverflowError, _TOO_LARGE)


def require_int64_product(left: Int, right: Int) -> None:
    """A constant factor needs no float64, which would keep a loop off the cores of a chip that has none."""
    number, factor = (right, left) if isinstance(left, int) else (left, right)
    if isinstance(factor, int):
        node, most = el.as_node(number, I64), (2**63 - 1) // abs(factor)
        require(el.both(el.less_equal(-most, node), el.less_equal(node, most)), OverflowError, _TOO_LARGE)
    else:
        require_int64(el.multiply(el.as_node(left, F64), el.as_node(right, F64)))


def comparable(number: Any) -> Int:
    """`unwrap`, for `min`, `max` and `abs`. Past an int64, NumPy's ints wrap and Python's raise."""
    value = unwrap(number)
    if not isinstance(number, int):
        return sizes.as_computed(value, number.node if isinstance(number, Traced) else None)
    for part in sizes.overflowing(value):
        require_int64(functools.reduce(el.add, itertools.starmap(_estimate, sym.terms(part).items())))
    return sizes.as_computed(value)


def _estimate(factors: Iterable[Int], coefficient: int) -> Node:
    floats = (el.as_node(factor, F64) for factor in factors)
    return functools.reduce(el.multiply, floats, el.as_node(float(coefficient), F64))


def _element(traced: Traced) -> Int:
    node = traced.node
    if node.shape or node.dtype.kind not in "iu":
        raise TypeError(
            f"only integer scalars can be interpreted as an integer, not {node.dtype}{list(node.shape)}"
        )
    return sizes.as_int(node)
