"""Applies rewrite rules to a tensor graph."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from tilewright.ir import control, tensor
from tilewright.ir import symbolic as sym
from tilewright.ir.collectives import Collective
from tilewright.ir.symbolic import Int, Var
from tilewright.ir.tensor import Graph, IndexMap, Node, Scope

# Takes a node of the old graph and its copy on the new operands, and gives what replaces it.
Rule = Callable[[Node, Node], Node]

# Reshapes nest quotients in an index. Past this depth a copy is cheaper, to compile and to run.
DEEPEST_INDEX = 4

# Two of these differ even if they look alike.
UNIQUE = (control.Carried, control.Control, control.Scalar, control.Require, tensor.Checked, Collective)


def rewrite(graph: Graph, rule: Rule) -> Graph:
    """A copy of the graph with `rule` applied to each node in order, and equal nodes merged."""
    replaced: dict[Node, Node] = {}
    distinct: dict[Any, Node] = {}
    for old in graph.nodes():
        with tensor.located(old.location), tensor.inside(old.scope):
            new = rule(old, old.rebuilt(replaced.__getitem__))
        if not isinstance(new, UNIQUE):
            key = (type(new), *map(_key, new.attributes().values()))
            earlier = (distinct[key, scope] for scope in outwards(new.scope) if (key, scope) in distinct)
            new = distinct.setdefault((key, new.scope), next(earlier, new))
        replaced[old] = new
    outputs = tuple((buffer, replaced[node]) for buffer, node in graph.outputs)
    return dataclasses.replace(
        graph, outputs=outputs, effects=tuple(replaced[node] for node in graph.effects)
    )


def outwards(scope: Scope | None) -> Iterator[Scope | None]:
    """The scope and those around it, ending with the top level."""
    yield scope
    if scope is not None:
        yield from outwards(scope.parent)


def controls(nodes: list[Node]) -> dict[Scope | None, control.Control]:
    """The loop or branch of each scope."""
    return {node.inner: node for node in nodes if isinstance(node, control.Control)}


def users(nodes: list[Node]) -> dict[Node, list[Node]]:
    """For each node, those that take it as an operand: in order, and once for each time that they do."""
    result: dict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        for operand in node.operands:
            result[operand].append(node)
    return result


@functools.lru_cache(maxsize=1024)
def _standard_axis(place: int, size: Int) -> Int:
    return 0 if size == 1 else Var(f"axis{place}", size)


def _key(attribute: Any) -> Any:
    if isinstance(attribute, IndexMap):
        sizes = (*attribute.shape, *(lookup.size for lookup in attribute.lookups))
        axes = [_standard_axis(place, size) for place, size in enumerate(sizes)]
        return sizes, attribute(axes[: len(attribute.axes)], axes[len(attribute.axes) :])
    # repr tells 0.0 from -0.0, and makes NaN equal itself.
    return repr(attribute) if isinstance(attribute, float) else attribute


def varies_along_rows(node: tensor.View | tensor.Gather) -> bool:
    """False for a scalar, and for a broadcast along the last axis."""
    if isinstance(node, tensor.View):
        return any(not sym.free(entry).isdisjoint(node.map.axes[-1:]) for entry in node.map.index)
    return node.shape[-1:] not in ((), (1,))
