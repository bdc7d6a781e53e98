"""Moves what doesn't change out of loops. Views are always in bounds, so that is safe even with no trips."""

from tilewright.ir import control, tensor
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Var
from tilewright.ir.tensor import Graph, IndexMap, Node, Scope
from tilewright.passes.graph.rewriting import UNIQUE, controls, outwards, rewrite


def hoist(graph: Graph) -> Graph:
    nodes = graph.nodes()
    loops = {scope: node for scope, node in controls(nodes).items() if isinstance(node, control.Loop)}
    homes: dict[Var, Scope | None] = {loop.variable: scope for scope, loop in loops.items()}
    homes |= {node.variable: node.scope for node in nodes if isinstance(node, control.Scalar)}

    def rule(old: Node, node: Node) -> Node:
        if not isinstance(node, (*UNIQUE, tensor.Update, control.Result)):
            needs = {operand.scope for operand in node.operands} | {homes.get(v) for v in _variables(node)}
            # Work leaves a branch only if there is none: the branch may not be taken.
            free = isinstance(node, tensor.View | tensor.Full | tensor.Iota)
            node.scope = next(
                s for s in outwards(node.scope) if s in needs or s is None or not (free or s in loops)
            )
        return node

    return rewrite(graph, rule) if loops else graph


def _variables(node: Node) -> frozenset[Var]:
    maps = [value for value in node.attributes().values() if isinstance(value, IndexMap)]
    return frozenset().union(*map(sym.free, (*node.shape, *(entry for each in maps for entry in each.index))))
