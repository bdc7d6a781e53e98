"""Tensor-level rewrites that change no value: views compose, and needless updates go."""

from tilewright.ir.tensor import Full, Gather, Graph, Iota, Map, Node, Reduce, Update, View
from tilewright.passes.rewriting import rewrite


def simplify(graph: Graph) -> Graph:
    in_place = _argument_updates(graph)

    def rule(old: Node, node: Node) -> Node:
        match node:
            case View(source, map):
                return _view(source, node) if not map.is_identity(source.shape) else source
            case Map("exp", (Map("subtract", (term, top)),)) if _is_maximum_of(top, term):
                return Map("exp_of_non_positive", node.inputs)
            case Gather(View(source, outer), map, positions):
                return Gather(source, outer.after(map), positions)
            case Update(base, value, map, (), None):
                if isinstance(value, View) and value.source is base and value.map.same_as(map):
                    return base
                if map.is_identity(base.shape) and (value is base or old not in in_place):
                    return value
        return node

    return rewrite(graph, rule)


def _view(source: Node, view: View) -> Node:
    match source:
        case View(inner, map):
            composed = map.after(view.map)
            return inner if composed.is_identity(inner.shape) else View(inner, composed)
        case Full(value):
            return Full(value, view.shape, view.dtype)
        case Iota(formula):
            return Iota(formula.after(view.map))
    return view


def _is_maximum_of(top: Node, term: Node) -> bool:
    """Whether each element of `top` is the maximum of a row that holds that element of `term`."""
    match top:
        case View(Reduce("maximum", source, axes), map):
            return source is term and map.index == tuple(a for d, a in enumerate(map.axes) if d not in axes)
    return False


def _argument_updates(graph: Graph) -> set[Node]:
    """The updates that write the caller's memory."""
    updates: set[Node] = set()
    for buffer, node in graph.outputs:
        while buffer.space == "argument" and isinstance(node, Update):
            updates.add(node)
            node = node.base
    return updates
