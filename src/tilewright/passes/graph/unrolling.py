"""Writes out very short axes, such as a point's coordinates, so that they need neither memory nor a loop."""

import functools
import itertools
from collections.abc import Iterable, Iterator

from tilewright.composites import views
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import (
    Contract,
    Full,
    Gather,
    Graph,
    IndexMap,
    Iota,
    Map,
    Node,
    Reduce,
    Update,
    View,
)
from tilewright.passes.graph.rewriting import rewrite, users
from tilewright.passes.graph.simplify import lineage

# Up to this length, an axis may be written out, here or by a later pass.
SHORT_AXIS = 4
# With fewer results than this, one vector along the short axis does as well.
FEWEST_RESULTS = 8


def unroll_short_axes(graph: Graph) -> Graph:
    """Short sums become element-wise work, and so does a stack that is reshaped to interleave its parts."""
    nodes = graph.nodes()
    readers, outputs = users(nodes), {node for _, node in graph.outputs}

    def is_short(sizes: Iterable[Int]) -> bool:
        return isinstance(count := sym.product(sizes), int) and 1 < count <= SHORT_AXIS

    def suits(node: Node) -> bool:
        match node:
            case Reduce(_, source, axes) if not _combines_picked_rows(node):
                summed = [source.shape[axis] for axis in axes]
            case Contract():
                summed = [size for label, size in node.sizes().items() if label not in node.labels]
            case Update() if node not in outputs and all(isinstance(user, View) for user in readers[node]):
                *links, _ = lineage(node)[1:]
                is_private = all(len(readers[link]) == 1 and link not in outputs for link in links)
                return is_short(node.shape[-1:]) and is_private and bool(_stacked(node))
            case _:
                return False
        is_stored_whole = dtypes.computed_as(node.dtype) == node.dtype
        return is_short(summed) and is_stored_whole and sym.typical(node.size) >= FEWEST_RESULTS

    def rule(old: Node, node: Node) -> Node:
        if old not in chosen:
            return node
        if isinstance(node, Reduce | Contract):
            reducer = node.reducer if isinstance(node, Reduce) else "add"
            # A sum of negative zeros is a positive one.
            zero = [Full(0.0, node.shape, node.dtype)] * (reducer == "add" and dtypes.is_float(node.dtype))
            return functools.reduce(lambda a, b: Map(reducer, (a, b)), [*zero, *_terms(node)])
        return _chosen_by_place(_stacked(node)) or node

    chosen = set(filter(suits, nodes))
    return rewrite(graph, rule) if chosen else graph


def _combines_picked_rows(node: Reduce) -> bool:
    """Vectors run best along such rows, so the result should have memory of its own."""
    row = sym.product(node.source.shape[max(node.axes, default=0) + 1 :])
    sources = [node.source, *node.source.operands]
    return sym.typical(row) > SHORT_AXIS and any(isinstance(source, Gather) for source in sources)


def _terms(node: Reduce | Contract) -> Iterator[Node]:
    if isinstance(node, Reduce):
        labels = tuple(range(node.source.ndim))
        is_product = isinstance(node.source, Map) and node.source.operator == "multiply"
        operands = [(x, labels) for x in (node.source.operands if is_product else [node.source])]
        sizes = dict(enumerate(node.source.shape))
        kept = tuple(label for label in labels if label not in node.axes)
    else:
        operands = [(node.left, node.left_labels), (node.right, node.right_labels)]
        sizes, kept = node.sizes(), node.labels
    summed = [label for label in sizes if label not in kept]
    for places in itertools.product(*(range(sym.static(sizes[label])) for label in summed)):
        axes = sym.axes_for(node.shape)
        at = dict(zip((*kept, *summed), (*axes, *places), strict=True))
        factors = tuple(View(x, IndexMap(axes, tuple(at[label] for label in own))) for x, own in operands)
        yield Map("multiply", factors) if len(factors) > 1 else factors[0]


def _stacked(node: Node) -> list[Node]:
    """The parts of which the node is a stack along its last axis, if it is one."""
    parts: list[Node] = []
    for place in reversed(range(sym.static(node.shape[-1]))):
        if not isinstance(node, Update) or node.positions or node.reducer:
            return []
        rows = node.map.axes[: node.ndim - 1]
        if node.map.shape not in (node.shape[:-1], (*node.shape[:-1], 1)) or node.map.index != (*rows, place):
            return []
        parts, node = [views.reshape(node.value, node.shape[:-1]), *parts], node.base
    return parts if dtypes.computed_as(node.dtype) == node.dtype else []


def _chosen_by_place(parts: list[Node]) -> Node | None:
    if not parts:
        return None
    shape = (*parts[0].shape, len(parts))
    *others, result = list[Node](View(part, IndexMap.of(shape, lambda *index: index[:-1])) for part in parts)
    place = Iota(IndexMap.of(shape, lambda *index: index[-1:]))
    for number, part in reversed(list(enumerate(others))):
        result = Map("where", (Map("less_equal", (place, Full(number, shape, place.dtype))), part, result))
    return result
