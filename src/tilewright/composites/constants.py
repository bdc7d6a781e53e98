"""Values that are known while compiling."""

from collections.abc import Callable, Container, Iterator, Mapping, MutableMapping
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from tilewright.ir import control
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Collective
from tilewright.ir.dtypes import Array, Number
from tilewright.ir.evaluator import evaluate
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Full, Graph, IndexMap, Input, Map, Node, inside, located

T = TypeVar("T")


def constant(array: Array) -> Node:
    """The array's present contents."""
    if array.size <= 1:
        return Full(array.item() if array.size else None, array.shape, array.dtype)
    data = np.array(array, order="C")
    data.flags.writeable = False
    return Input(Buffer("constant", "constant", data.dtype, data.shape, data=data))


def upstream(x: Node, but: Container[Node] = ()) -> Iterator[Node]:
    """`x` and all that it is computed from, without going through any node in `but`."""
    pending, seen = [x], {x}
    while pending:
        yield (node := pending.pop())
        unseen = [operand for operand in node.operands if operand not in seen and operand not in but]
        seen.update(unseen)
        pending += unseen


def _summary(x: Node, known: MutableMapping[Node, T], summarise: Callable[[Node], T]) -> T:
    """Each node is summarised once, after its operands, so asking all along a chain takes linear time."""
    if x not in known:
        for node in sorted(upstream(x, but=known), key=lambda node: node.time):
            known[node] = summarise(node)
    return known[x]


def _integers_in(node: Node) -> Iterator[Int]:
    """The node's sizes, and the formulas of its index maps with the maps' own variables left out."""
    yield from node.shape
    for map in node.attributes().values():
        if isinstance(map, IndexMap):
            own = {*map.axes, *map.lookups}
            yield from (variable for entry in map.index for variable in sym.free(entry) - own)


def unknowns(x: Node) -> Iterator[Buffer | Var | Node]:
    """The arguments, integers, and results of control flow and of collectives that `x` depends on."""
    return (unknown for node in upstream(x) for unknown in _own_unknowns(node))


def _own_unknowns(node: Node) -> Iterator[Buffer | Var | Node]:
    if isinstance(node, Input) and node.buffer.data is None:
        yield node.buffer
    elif isinstance(node, control.Carried | control.Result | Collective):
        yield node
    yield from (variable for value in _integers_in(node) for variable in sym.free(value))


class Dependence:
    """Tells whether all of a node's `unknowns` are allowed ones."""

    def __init__(self, is_allowed: Callable[[object], bool]) -> None:
        self._is_allowed = is_allowed
        self._verdicts = WeakKeyDictionary[Node, bool]()

    def __call__(self, x: Node) -> bool:
        return _summary(x, self._verdicts, self._verdict)

    def _verdict(self, node: Node) -> bool:
        inherited = map(self._verdicts.__getitem__, node.operands)
        return all(inherited) and all(map(self._is_allowed, _own_unknowns(node)))


is_constant = Dependence(lambda unknown: False)


def value_of(
    x: Node, arguments: Mapping[Buffer, Array] | None = None, sizes: Mapping[Var, int] | None = None
) -> Array:
    """A fresh array of what `x` holds, given all the `arguments` and `sizes` that it depends on."""
    if isinstance(x, Input) and x.buffer.data is not None:
        return x.buffer.data.copy()
    arguments, sizes = arguments or {}, sizes or {}
    outputs = ((Buffer("value", "result", x.dtype, x.shape), _outside_control_flow(x)),)
    graph = Graph("constant", tuple(arguments), outputs, sizes=tuple(sizes))
    return evaluate(graph, list(arguments.values()), list(sizes.values()))[0]


def _outside_control_flow(x: Node) -> Node:
    if x.scope is None:
        return x
    copies: dict[Node, Node] = {}
    for node in sorted(upstream(x), key=lambda node: node.time):
        with inside(None), located(node.location):
            copies[node] = node.rebuilt(copies.__getitem__)
    return copies[x]


def uniform_value(x: Node) -> Number | None:
    """The number that every element equals, where that is plain to see."""
    if isinstance(x, Map) and x.to is not None and np.can_cast(x.inputs[0].dtype, x.to):
        return uniform_value(x.inputs[0])
    return x.value if isinstance(x, Full) else None


_digests = WeakKeyDictionary[Node, int]()


def digest(x: Node) -> int:
    """Equal for nodes of the `same_value`, and seldom for others."""
    return _summary(x, _digests, lambda node: hash((type(node), *map(_mark, node.attributes().values()))))


def _mark(attribute: object) -> object:
    match attribute:
        case control.Carried() | control.Control():
            return id(attribute)
        case Node():
            return _digests[attribute]
        case tuple():
            return tuple(map(_mark, attribute))
        case IndexMap(axes, _, lookups):
            return attribute([0] * len(axes), [0] * len(lookups))
    return attribute


def same_value(left: Node, right: Node) -> bool:
    """Whether two nodes are computed in the same way from the same inputs."""
    pending: list[tuple[object, object]] = [(left, right)]
    compared = set()
    while pending:
        match pair := pending.pop():
            case a, b if a is b or pair in compared:
                pass
            case control.Carried() | control.Control() | Collective(), _:
                return False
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
