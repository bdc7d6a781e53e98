"""Computes while compiling what depends on constant arrays alone."""

import math

from tilewright.composites.constants import constant, value_of
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.tensor import (
    Contract,
    Full,
    Gather,
    Graph,
    IndexMap,
    Input,
    Iota,
    Map,
    Node,
    Reduce,
    Scan,
    Update,
    View,
)
from tilewright.passes.graph.rewriting import rewrite, users

# A result may have this many elements, even if its sources have fewer.
ALWAYS_SMALL = 1 << 14
# The evaluator is slow at these, so a larger contraction is left to the program.
MOST_PRODUCTS = 1 << 24

PURE = (Full, Iota, Map, View, Gather, Update, Reduce, Scan, Contract)


def fold_constants(graph: Graph) -> Graph:
    nodes = graph.nodes()
    if not any(isinstance(node, Input) and node.buffer.data is not None for node in nodes):
        return graph
    sources, readers = _largest_sources(nodes), users(nodes)
    outputs = {node for _, node in graph.outputs}
    needed: set[Node] = set()
    for node in reversed(nodes):
        if node in outputs or any(r not in sources or (r in needed and _is_free(r)) for r in readers[node]):
            needed.add(node)
    folded = {node for node in needed if sources.get(node) and not _is_free(node)}
    if not folded:
        return graph
    return rewrite(graph, lambda old, node: constant(value_of(node)) if old in folded else node)


def _largest_sources(nodes: list[Node]) -> dict[Node, int]:
    """For each node that can be computed now, the size of the largest constant array that it comes from."""
    sources: dict[Node, int] = {}
    for node in nodes:
        if isinstance(node, Input) and node.buffer.data is not None:
            sources[node] = node.buffer.data.size
        elif isinstance(node, PURE) and all(x in sources for x in node.operands) and _is_static(node):
            largest = max((sources[operand] for operand in node.operands), default=0)
            if isinstance(node, View | Full) or _is_affordable(node, largest):
                sources[node] = largest
    return sources


def _is_static(node: Node) -> bool:
    maps = [value for value in node.attributes().values() if isinstance(value, IndexMap)]
    closed = all(sym.free(entry) <= {*map.axes, *map.lookups} for map in maps for entry in map.index)
    return closed and not any(map(sym.free, node.shape))


def _is_affordable(node: Node, largest_source: int) -> bool:
    if isinstance(node, Contract) and math.prod(map(sym.static, node.sizes().values())) > MOST_PRODUCTS:
        return False
    return all(sym.static(x.size) <= max(largest_source, ALWAYS_SMALL) for x in (node, *node.operands))


def _is_free(node: Node) -> bool:
    """Whether a reader can as well compute it from its operand, which then needs no second copy."""
    if isinstance(node, Map) and node.operator == "cast":
        return node.dtype.itemsize > node.inputs[0].dtype.itemsize
    # A 16-bit float has more digits than an array of its type could keep.
    unrounded = (
        isinstance(node, Map | Reduce | Scan | Contract) and dtypes.computed_as(node.dtype) != node.dtype
    )
    return unrounded or isinstance(node, Input | View | Full)
