"""Values that are known while compiling."""

from collections.abc import Iterator, Mapping

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array, Number
from tilewright.ir.evaluator import evaluate
from tilewright.ir.tensor import Full, Graph, IndexMap, Input, Iota, Map, Node, View


def constant(array: Array) -> Node:
    """The array's present contents."""
    if array.size <= 1:
        return Full(array.item() if array.size else None, array.shape, array.dtype)
    data = np.array(array, order="C")
    data.flags.writeable = False
    return Input(Buffer("constant", "constant", data.dtype, data.shape, data=data))


def arguments_read(x: Node) -> Iterator[Buffer]:
    pending, seen = [x], {x}
    while pending:
        node = pending.pop()
        if isinstance(node, Input) and node.buffer.data is None:
            yield node.buffer
        unseen = [operand for operand in node.operands if operand not in seen]
        seen.update(unseen)
        pending += unseen


def is_constant(x: Node) -> bool:
    return next(arguments_read(x), None) is None


def value_of(x: Node, arguments: Mapping[Buffer, Array] | None = None) -> Array:
    """A fresh array of what `x` holds, given all the `arguments` that it reads."""
    if isinstance(x, Input) and x.buffer.data is not None:
        return x.buffer.data.copy()
    arguments = arguments or {}
    graph = Graph("constant", tuple(arguments), ((Buffer("value", "result", x.dtype, x.shape), x),))
    return evaluate(graph, list(arguments.values()))[0]


def uniform_value(x: Node) -> Number | None:
    """The number that every element equals, where that is plain to see."""
    if isinstance(x, Map) and x.to is not None and np.can_cast(x.inputs[0].dtype, x.to):
        return uniform_value(x.inputs[0])
    return x.value if isinstance(x, Full) else None


def integer_bounds(x: Node) -> sym.Bounds:
    """Limits on the elements of an integer tensor, found without computing it."""
    least, greatest = dtypes.limits(x.dtype)
    low, high = least, greatest
    match x:
        case Full(value) if value is not None:
            low = high = value
        case Iota(formula):
            low, high = sym.bounds(formula.index[0])
        case Input(Buffer(data=data)) if data is not None and data.size:
            low, high = int(data.min()), int(data.max())
        case View(source) | Map("cast", (source,)) if not dtypes.is_float(source.dtype):
            low, high = integer_bounds(source)
    return (low, high) if least <= low and high <= greatest else (least, greatest)


def same_value(left: object, right: object) -> bool:
    """Whether two nodes are computed in the same way from the same inputs."""
    if left is right or type(left) is not type(right):
        return left is right
    if isinstance(left, Node) and isinstance(right, Node):
        return same_value(tuple(left.attributes().values()), tuple(right.attributes().values()))
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(map(same_value, left, right))
    if isinstance(left, IndexMap) and isinstance(right, IndexMap):
        return left.same_as(right)
    return left == right
