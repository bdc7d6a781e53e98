"""The primitive operators, with broadcasting and with plain numbers as operands."""

import functools
from collections.abc import Callable
from typing import TypeAlias

from tilewright.composites.views import broadcast_shape, broadcast_to
from tilewright.ir.dtypes import DType, Number
from tilewright.ir.symbolic import Int, Sym
from tilewright.ir.tensor import Full, IndexMap, Iota, Map, Node, Shape

# A number takes the dtype of the tensors beside it.
Operand: TypeAlias = Node | Number | Sym


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else Map("cast", (x,), dtype)


def iota(shape: Shape, formula: Callable[..., Int]) -> Node:
    """For example, `iota((n,), lambda i: i)` counts from 0."""
    return Iota(IndexMap.of(shape, lambda *index: [formula(*index)]))


def as_node(x: Operand, dtype: DType) -> Node:
    if isinstance(x, Sym):
        return cast(iota((), lambda: x), dtype)
    return x if isinstance(x, Node) else Full(x, (), dtype)


def _alike(*operands: Operand) -> list[Node]:
    dtype = next(x.dtype for x in operands if isinstance(x, Node))
    return [as_node(x, dtype) for x in operands]


def _map(operator: str, inputs: list[Node]) -> Node:
    shape = broadcast_shape(*(x.shape for x in inputs))
    return Map(operator, tuple(broadcast_to(x, shape) for x in inputs))


def apply(operator: str, *operands: Operand) -> Node:
    return _map(operator, _alike(*operands))


def where(condition: Node, chosen: Operand, otherwise: Operand) -> Node:
    return _map("where", [condition, *_alike(chosen, otherwise)])


def primitive(operator: str) -> Callable[..., Node]:
    return functools.partial(apply, operator)


add, subtract, multiply, divide = map(primitive, ("add", "subtract", "multiply", "divide"))
negative, absolute, copysign = map(primitive, ("negative", "absolute", "copysign"))
maximum, minimum = map(primitive, ("maximum", "minimum"))
equal, not_equal, less, less_equal = map(primitive, ("equal", "not_equal", "less", "less_equal"))
both, either, invert = map(primitive, ("bitwise_and", "bitwise_or", "invert"))
sqrt, exp, log, log1p = map(primitive, ("sqrt", "exp", "log", "log1p"))
