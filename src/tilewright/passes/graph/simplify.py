"""Tensor-level rewrites that change no value: views compose, needless updates go, and sorts stop early."""

from tilewright.ir import symbolic as sym
from tilewright.ir.control import Control, Result
from tilewright.ir.dtypes import computed_as
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, Gather, Graph, IndexMap, Iota, Map, Node, Reduce, Sort, Update, View
from tilewright.passes.graph.bends import has_border
from tilewright.passes.graph.rewriting import DEEPEST_INDEX, rewrite, users


def simplify(graph: Graph) -> Graph:
    in_place, readers = written_in_place(graph), users(graph.nodes())

    def rule(old: Node, node: Node) -> Node:
        match node:
            case View(source, map):
                return _view(source, map)
            case Map("exp", (Map("subtract", (term, top)),)):
                axes = sym.axes_for(node.shape)
                return (
                    Map("exp_of_non_positive", node.inputs) if _is_at_least(top, term, axes, axes) else node
                )
            case Gather(View(source, outer), map, positions) if outer.depth + map.depth <= DEEPEST_INDEX:
                return Gather(source, outer.after(map), positions)
            case Update(base, value, map, (), None):
                if isinstance(value, View) and value.source is base and value.map.same_as(map):
                    return base
                if isinstance(value, Update) and (updates := _updates_of_copy(value, _view(base, map))):
                    if map.is_identity(base.shape):
                        return value
                    assert isinstance(old, Update)
                    if all(len(readers[part]) == 1 for part in lineage(old.value)[:-1]):
                        return _applied_within(base, map, updates)
                if map.is_identity(base.shape) and (value is base or old not in in_place):
                    # Storing rounds a 16-bit float.
                    return (
                        value
                        if value is base or computed_as(value.dtype) == value.dtype
                        else Map("cast", (value,), value.dtype)
                    )
        return node

    return _shorten_sorts(rewrite(graph, rule))


def written_in_place(graph: Graph) -> set[Node]:
    """The values that live in an argument's own memory."""
    return {node for buffer, last in graph.outputs if buffer.space == "argument" for node in lineage(last)}


def lineage(node: Node) -> list[Node]:
    """The node, and before it the values that could have lived in the same memory, latest first."""
    chain = [node]
    while isinstance(node, Update | Result):
        node = node.base if isinstance(node, Update) else _initial(node)
        chain.append(node)
    return chain


def _updates_of_copy(value: Node, original: Node) -> list[Update]:
    """The updates that make `value` of `original`, first to last. Writing it back needs only those."""
    updates: list[Update] = []
    while isinstance(value, Update) and value.scope is None and not _is_same(value, original):
        updates.insert(0, value)
        value = value.base
    return updates if _is_same(value, original) else []


def _is_same(left: Node, right: Node) -> bool:
    if isinstance(left, View) and isinstance(right, View):
        return left.source is right.source and left.map.same_as(right.map)
    return left is right


def _applied_within(base: Node, part: IndexMap, updates: list[Update]) -> Node:
    for update in updates:
        base = Update(base, update.value, part.after(update.map), update.positions, update.reducer)
    return base


def _initial(result: Result) -> Node:
    assert isinstance(result.control, Control)
    return result.control.initial[result.place]


def _view(source: Node, map: IndexMap) -> Node:
    match source:
        case _ if map.is_identity(source.shape):
            return source
        case View(inner, outer) if outer.depth + map.depth <= DEEPEST_INDEX and not has_border(source):
            return _view(inner, outer.after(map))
        case Full(value):
            return Full(value, map.shape, source.dtype)
        case Iota(formula):
            return Iota(formula.after(map))
        case Gather(inner, outer, positions) if all(isinstance(_base(p), Sort) for p in positions):
            # The view reaches the sort, which then needn't finish.
            picked = IndexMap(map.axes, outer(map.index, outer.lookups), outer.lookups)
            return Gather(inner, picked, tuple(_view(position, map) for position in positions))
    return View(source, map)


def _base(node: Node) -> Node:
    return node.source if isinstance(node, View) else node


def _is_at_least(
    top: Node, term: Node, index: tuple[Int, ...], axes: tuple[Int, ...], depth: int = 4
) -> bool:
    """Whether `top[index]` is a maximum of which `term[axes]` is a part."""
    match top:
        case _ if top is term or not depth:
            return top is term and index == axes
        case View(source, map):
            return _is_at_least(source, term, map(index), axes, depth - 1)
        case Map("maximum", inputs):
            return any(_is_at_least(operand, term, index, axes, depth - 1) for operand in inputs)
        case Reduce("maximum", source, reduced):
            return source is term and index == tuple(a for d, a in enumerate(axes) if d not in reduced)
    return False


def _shorten_sorts(graph: Graph) -> Graph:
    """A sort of which only the start, or only the end, is read becomes a top-k."""
    nodes = graph.nodes()
    readers, outputs = users(nodes), {node for _, node in graph.outputs}
    windows: dict[Node, tuple[int, bool] | None]
    windows = {n: _window(n, readers[n]) for n in nodes if isinstance(n, Sort) and n not in outputs}
    shortened: dict[Node, Node] = {}

    def rule(old: Node, node: Node) -> Node:
        if isinstance(node, Sort) and (window := windows.get(old)):
            shortened[old] = (Sort if window[1] else _greatest)(node.keys, sym.minimum(window[0], node.count))
        elif isinstance(old, View) and old.source in shortened and (window := windows[old.source]):
            *rows, place = old.map.index
            place = place if window[1] else old.source.shape[-1] - 1 - place
            return View(shortened[old.source], IndexMap(old.map.axes, (*rows, place)))
        return node

    return rewrite(graph, rule) if any(windows.values()) else graph


def _window(sort: Sort, readers: list[Node]) -> tuple[int, bool] | None:
    """How many places the readers need, and whether those are the first."""
    places = [reader.map.index[-1] for reader in readers if isinstance(reader, View)]
    if len(places) < len(readers) or sort.count != sort.keys.shape[-1]:
        return None
    for from_start in (True, False):
        reach = [place if from_start else sort.count - 1 - place for place in places]
        # A typical place is at mid-range, which suggests a count where bounds alone don't give one.
        guesses = (max(map(sym.most, reach)) + 1, 2 * max(map(sym.typical, reach)) + 2)
        for count in (count for count in guesses if 0 < 2 * count <= sym.typical(sort.count)):
            if all(sym.at_most(place + 1, count) for place in reach):
                return count, from_start
    return None


def _greatest(keys: Node, count: Int) -> Node:
    """The end of the stable order, backwards: the least of the inverted keys, read from the right."""
    last = keys.shape[-1] - 1
    mirrored = View(keys, IndexMap.of(keys.shape, lambda *index: (*index[:-1], last - index[-1])))
    positions = Sort(Map("invert", (mirrored,)), count)
    return Map("subtract", (Iota(IndexMap.of(positions.shape, lambda *_: (last,))), positions))
