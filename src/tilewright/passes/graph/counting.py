"""Sums small integers in the narrowest type that holds any total, so that a vector takes more of them."""

import math

from tilewright.composites import elementwise as el
from tilewright.ir import dtypes, ranges
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import F64, I16, I32, U8, U16, U32, DType
from tilewright.ir.tensor import Graph, Map, Node, Reduce, View
from tilewright.passes.graph.rewriting import rewrite

# With fewer terms, widening the totals would cost what was saved.
FEWEST_TERMS = 8


def narrow_sums(graph: Graph) -> Graph:
    # A vector holds only so many of the widest values from which a term is computed.
    widest: dict[Node, int] = {}
    chosen: dict[Node, DType] = {}
    for node in graph.nodes():
        sources = node.operands if isinstance(node, Map | View) else ()
        widest[node] = max([node.dtype.itemsize, *(widest[source] for source in sources)])
        match node:
            case Reduce("add", Map("cast", (small,)), axes) if node.dtype in (*dtypes.INTEGERS, F64):
                terms = math.prod(sym.most(small.shape[axis]) for axis in axes)
                for dtype in _holding(terms, small.dtype) if terms >= FEWEST_TERMS else ():
                    if widest[small] <= dtype.itemsize < node.dtype.itemsize:
                        chosen.setdefault(node, dtype)

    def rule(old: Node, node: Node) -> Node:
        if old not in chosen or not isinstance(node, Reduce):
            return node
        return el.cast(Reduce("add", el.cast(node.source.operands[0], chosen[old]), node.axes), node.dtype)

    return rewrite(graph, rule) if chosen else graph


def _holding(terms: int, dtype: DType) -> list[DType]:
    """The integer types that hold any sum of so many terms, from the narrowest."""
    least, most = (terms * limit for limit in dtypes.limits(dtype))
    return [each for each in (U8, I16, U16, I32, U32) if ranges.within((least, most), each)]
