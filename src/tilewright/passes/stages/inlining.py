"""Decides which tensors get memory of their own. The rest are computed wherever they are read."""

import itertools
from collections import defaultdict
from typing import Any

from tilewright.ir import symbolic as sym
from tilewright.ir.control import Control, Loop
from tilewright.ir.dtypes import computed_as
from tilewright.ir.formulas import POINTWISE
from tilewright.ir.operators import OPERATORS
from tilewright.ir.tensor import Contract, Full, Gather, Graph, Iota, Map, Node, Scope, View
from tilewright.passes.graph.bends import has_border
from tilewright.passes.graph.rewriting import DEEPEST_INDEX, controls, outwards, varies_along_rows
from tilewright.passes.stages.decisions import Stored, noted

# Storing and loading a value costs about this many instructions, so a cheaper one is recomputed.
STORE_COST = 4
MOST_COPIES = 4
# One instruction on one stored value is never worth memory.
LEAST_STORED_COST = 1.5
# Any more is, where each element is read this often, and so many in all that a further stage costs nothing.
MANY_READS, MUCH_WORK = 8, 1 << 20
DEEPEST_EXPRESSION = 40
# Tiling reads a contraction's operand once for each tile of the other operand.
CONTRACTION_REREADS = 3


def stored_nodes(graph: Graph, nodes: list[Node]) -> set[Node]:
    costs, from_indices = _costs(nodes)
    control_of = controls(nodes)
    stored = {node for node in nodes if not isinstance(node, POINTWISE)}
    stored |= {node for _, node in graph.outputs if isinstance(node, Map | Gather)}
    # Each place that would compute the node, with how often it would compute each element.
    copies: dict[Node, dict[Any, float]] = defaultdict(dict)
    depth: dict[Node, int] = defaultdict(int)
    quotients: dict[Node, int] = defaultdict(int)
    for _, node in graph.outputs:
        copies[node][None] = 1

    def store(node: Node, reason: str) -> None:
        if node not in stored:
            noted(Stored(node, reason, sum(copies[node].values()), costs[node]))
        stored.add(node)

    for node in reversed(nodes):
        is_cheap = (node in from_indices and costs[node] <= 3 * STORE_COST) or _widens(node)
        if isinstance(node, Map | Gather) and not is_cheap:
            repeated = _repays_storing(node, sum(copies[node].values()), costs[node])
            copied = len(copies[node]) > MOST_COPIES and costs[node] > LEAST_STORED_COST
            if repeated or copied:
                store(node, "it is read too often to recompute" if repeated else "it has too many readers")
            elif depth[node] > DEEPEST_EXPRESSION:
                store(node, "its reader's expression would be too deep")
        elif has_border(node):
            reads = sum(copies[node].values())
            if reads > MOST_COPIES or (reads > 1.25 and costs[node] > STORE_COST):
                store(node, "its border would be tested at every read")
        own = node.map.depth if isinstance(node, View | Gather) else 0
        if own and quotients[node] and own + quotients[node] > DEEPEST_INDEX:
            store(node, "its reader's index would nest too many divisions")
        if node in stored:
            quotients[node] = 0
            copies[node], depth[node] = {node: 1}, 0
        for operand in node.operands:
            quotients[operand] = max(quotients[operand], quotients[node] + own)
            depth[operand] = max(depth[operand], depth[node] + 1)
            repeats = _runs(node, operand.scope, control_of)
            path = None
            if isinstance(node, Contract) and not _is_read_once(operand, node):
                repeats *= CONTRACTION_REREADS
            if isinstance(node, View | Gather) and operand is node.source:
                repeats, path = repeats * _repeats(node, costs[operand]), node
            for place, times in copies[node].items():
                copies[operand][(place, path) if path else place] = times * repeats
    return stored


def _repays_storing(node: Node, reads: float, cost: float) -> bool:
    if reads >= MANY_READS and reads * sym.typical(node.size) >= MUCH_WORK:
        return cost > LEAST_STORED_COST
    return reads > 1.25 and cost > STORE_COST


def _widens(node: Node) -> bool:
    """Its operand is better stored in its place: that is smaller, and narrow products are faster."""
    if not isinstance(node, Map) or node.operator != "cast":
        return False
    source = node.inputs[0].dtype
    are_integers = source.kind in "iu" and node.dtype.kind in "iu"
    return (are_integers and source.itemsize < node.dtype.itemsize) or computed_as(source) == node.dtype


def _is_read_once(factor: Node, product: Contract) -> bool:
    """As a matrix is, where it multiplies a vector."""
    return factor.size == sym.product(product.sizes().values())


def _runs(node: Node, outer: Scope | None, control_of: dict[Scope | None, Control]) -> float:
    """How often the node is computed for each run of the `outer` scope."""
    runs = 1
    if isinstance(node, Control) and outer is node.inner:
        return runs
    for scope in itertools.takewhile(lambda scope: scope not in (outer, None), outwards(node.scope)):
        if isinstance(loop := control_of[scope], Loop):
            trips = loop.variable.extent
            runs *= sym.UNKNOWN_SIZE if trips is None else max(1, sym.typical(trips))
    return runs


def _repeats(view: View | Gather, cost: float) -> float:
    """How often the view reads each element of its source."""
    if view.ndim and not varies_along_rows(view) and sym.typical(view.shape[-1]) >= 4 * cost:
        return 0  # It is computed once for a whole row, which is next to nothing.
    return sym.typical(view.size) / max(1, sym.typical(view.source.size))


def _costs(nodes: list[Node]) -> tuple[dict[Node, float], set[Node]]:
    """Instructions to compute each element from stored values, and the nodes that need only indices."""
    costs: dict[Node, float] = {}
    from_indices: set[Node] = set()
    for node in nodes:
        if not isinstance(node, POINTWISE):
            costs[node] = 0.5
            continue
        own = OPERATORS[node.operator].cost if isinstance(node, Map) else 2 * isinstance(node, Gather)
        costs[node] = min(own + sum(costs[operand] for operand in set(node.operands)), 64)
        if isinstance(node, View) and not node.source.ndim:
            costs[node] = 0  # One number is at hand for all points.
        if isinstance(node, Full | Iota) or from_indices.issuperset(node.operands):
            from_indices.add(node)
    return costs, from_indices
