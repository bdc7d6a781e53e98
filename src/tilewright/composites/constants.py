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


def upstream(x: Node) -> Iterator[Node]:
    """`x` and all that it is computed from."""
    pending, seen = [x], {x}
    while pending:
        yield (node := pending.pop())
        unseen = [operand for operand in node.operands if operand not in seen]
        seen.update(unseen)
        pending += unseen


def arguments_read(x: Node) -> Iterator[Buffer]:
    return (node.buffer for node in upstream(x) if isinstance(node, Input) and node.buffer.data is None)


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


def same_value(left: Node, right: Node) -> bool:
    """Whether two nodes are computed in the same way from the same inputs."""
    pending: list[tuple[object, object]] = [(left, right)]
    compared = set()
    while pending:
        match pair := pending.pop():
            case a, b if a is b or pair in compared:
                pass
            case Node() as a, Node() as b if type(a) is type(b):
                compared.add(pair)
                pending += zip(a.attributes().values(), b.attributes().values(), strict=True)
            case tuple(a), tuple(b) if len(a) == len(b):
                pending += zip(a, b, strict=True)
            case IndexMap() as a, IndexMap() as b if a.same_as(b):
                pass
            case a, b if a != b:
                return False
    return True
