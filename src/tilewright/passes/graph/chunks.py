"""Computes a product that feeds a large collective piece by piece, so that each travels during the next.

The pieces are those that the transport would cut by itself. Whether a rank does this therefore makes no
difference to what the others see.
"""

import dataclasses
from collections import Counter

from tilewright.composites import views
from tilewright.ir import symbolic as sym
from tilewright.ir.collectives import Collective
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Contract, Full, Graph, IndexMap, Map, Node, Shape, Update, View
from tilewright.passes.graph.rewriting import rewrite
from tilewright.transport.messages import pieces

# How many views and element-wise operators may lie between the product and the collective.
LONGEST_EPILOGUE = 12


def cut_collectives(graph: Graph) -> Graph:
    nodes = graph.nodes()
    if not any(isinstance(node, Collective) and _is_large(node) for node in nodes):
        return graph
    uses = Counter([*(x for node in nodes for x in set(node.operands)), *(x for _, x in graph.outputs)])
    products: dict[Node, set[Node]] = {}  # For each new node, those of its products that only it needs.
    depths: dict[Node, int] = {}

    def rule(old: Node, node: Node) -> Node:
        own = [new for x, new in zip(old.operands, node.operands, strict=True) if uses[x] == 1]
        own = [x for x in own if x.scope is node.scope and depths.get(x, LONGEST_EPILOGUE) < LONGEST_EPILOGUE]
        if isinstance(node, Contract):
            products[node], depths[node] = {node}, 0
        elif isinstance(node, Map | View) and own:
            products[node] = {node}.union(*(products[x] for x in own))
            depths[node] = 1 + max(depths[x] for x in own)
        elif isinstance(node, Collective) and own and _is_large(node):
            return _in_pieces(node, products[node.source])
        return node

    return rewrite(graph, rule)


def _is_large(node: Collective) -> bool:
    if node.exchange.manner != "own" or node.sent or node.exchange.ranks == 1:
        return False
    rows, columns, _ = map(sym.typical, node.counts)
    return bool(pieces(rows, columns * node.dtype.itemsize)[-1][1])


def _in_pieces(node: Collective, feeding: set[Node]) -> Node:
    """`feeding` has the nodes that can be computed a piece at a time, at no extra cost."""
    exchange, (rows, columns, _) = dataclasses.replace(node.exchange, manner="first piece"), node.counts
    gathered = node.shape[: exchange.gathers]
    whole: Node = Full(None, (*gathered, rows, columns), node.dtype)
    for first, length in pieces(rows, columns * node.dtype.itemsize, sym.minimum):
        *block, row, column = axes = sym.axes_for((*node.source.shape[: exchange.scatters], length, columns))
        index = (*block, *_unravelled(first + row, node.block[:-1]), column)
        if (piece := _picked(node.source, IndexMap(axes, index), feeding)) is None:
            return node
        where = views.slicing_along(whole.shape, len(gathered), views.Span(first, length))
        whole = Update(whole, Collective(piece, exchange, length=rows), where)
        exchange = dataclasses.replace(exchange, manner="later piece")

    def place(*index: Int) -> tuple[Int, ...]:
        *outer, column = index[len(gathered) :]
        return *index[: len(gathered)], sym.dot(outer, sym.dense_strides(node.block[:-1])), column

    return View(whole, IndexMap.of(node.shape, place))


def _unravelled(number: Int, shape: Shape) -> list[Int]:
    counts = [0, *(number // stride for stride in sym.dense_strides(shape))]
    return [counts[axis + 1] - counts[axis] * size for axis, size in enumerate(shape)]


def _picked(node: Node, part: IndexMap, feeding: set[Node]) -> Node | None:
    """`View(node, part)`, with only that part computed. None if a product can't be cut in that way."""
    match node:
        case View(source, map) if node in feeding:
            return _picked(source, map.after(part), feeding)
        case Map(operator, inputs, to) if node in feeding:
            picked = {x: _picked(x, part, feeding) for x in dict.fromkeys(inputs)}
            operands = tuple(new for x in inputs if (new := picked[x]))
            return Map(operator, operands, to) if len(operands) == len(inputs) else None
        case Contract() if node in feeding:
            return _part_of_product(node, part)
    return View(node, part)


def _part_of_product(product: Contract, part: IndexMap) -> Node | None:
    """Each of the part's axes must run along one factor only, as rows and columns do."""
    entries, sizes = dict(zip(product.labels, part.index, strict=True)), product.sizes()
    summed = [label for label in sizes if label not in entries]
    entries |= zip(summed, sym.axes_for(sizes[label] for label in summed), strict=True)
    axes = (*part.axes, *(entries[label] for label in summed))

    def labels_of(old: tuple[int, ...]) -> tuple[int, ...]:
        used = frozenset[Var]().union(*(sym.free(entries[label]) for label in old))
        return tuple(place for place, axis in enumerate(axes) if axis in used)

    kept = tuple(range(len(part.axes)))
    left, right = labels_of(product.left_labels), labels_of(product.right_labels)
    left = (*(place for place in kept if axes[place] == 0), *left)
    if sorted(place for place in (*left, *right) if place in kept) != list(kept):
        return None
    first, second = (
        View(factor, IndexMap(tuple(axes[place] for place in new), tuple(entries[label] for label in old)))
        for factor, old, new in (
            (product.left, product.left_labels, left),
            (product.right, product.right_labels, right),
        )
    )
    return Contract(first, second, left, right, kept)
