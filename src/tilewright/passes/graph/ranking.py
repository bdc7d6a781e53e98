"""Sorts very short rows by comparing every pair of keys, which vectors do for many rows at once."""

from tilewright.composites import elementwise as el
from tilewright.composites import views
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import I32, I64
from tilewright.ir.tensor import Graph, IndexMap, Node, Reduce, Sort, View
from tilewright.passes.graph.rewriting import rewrite

# The pairs of a longer row cost more than sorting it.
LONGEST = 10
FEWEST_ROWS = 8


def rank_short_rows(graph: Graph) -> Graph:
    def rule(old: Node, node: Node) -> Node:
        return _positions(node) if isinstance(node, Sort) and old in chosen else node

    chosen = {node for node in graph.nodes() if isinstance(node, Sort) and _suits(node)}
    return rewrite(graph, rule) if chosen else graph


def _suits(sort: Sort) -> bool:
    *rows, length = sort.keys.shape
    return isinstance(length, int) and 1 < length <= LONGEST and sym.typical(sym.product(rows)) >= FEWEST_ROWS


def _ranks(keys: Node) -> Node:
    """How many keys of its row sort before each one. The place in the row becomes the first axis."""
    pairs = (keys.shape[-1], *keys.shape)
    own = View(keys, IndexMap.of(pairs, lambda *index: (*index[1:-1], index[0])))
    other = View(keys, IndexMap.of(pairs, lambda *index: index[1:]))
    wins_ties = el.less(el.iota(pairs, lambda *index: index[-1]), el.iota(pairs, lambda *index: index[0]))
    is_before = el.where(wins_ties, el.less_equal(other, own), el.less(other, own))
    return Reduce("add", el.cast(is_before, I32), (keys.ndim,))


def _positions(sort: Sort) -> Node:
    """This is element-wise, so a reader of the middle alone pays for no other position."""
    ranks, position = _ranks(sort.keys), el.as_node(0, I32)
    wanted = el.cast(el.iota(sort.shape, lambda *index: index[-1]), I32)
    for place in range(1, sym.static(ranks.shape[0])):
        rank = views.expand_dims(views.slice_along(ranks, 0, place), [sort.ndim - 1])
        position = el.where(el.equal(rank, wanted), place, position)
    return el.cast(position, I64)
