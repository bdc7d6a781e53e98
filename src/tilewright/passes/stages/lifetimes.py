"""Tells how long each value of the tensor graph is needed, and so when its memory may be written over."""

import math
from collections import defaultdict

from tilewright.ir.control import Control
from tilewright.ir.tensor import Graph, Node, Scope
from tilewright.passes.graph.rewriting import controls, outwards


def passing_time(control: Control, place: int) -> float:
    """When a run hands on its result at `place`: after all of its nodes, and before the control ends."""
    return control.time - 0.5 + place / (4 * len(control.results))


def last_uses(graph: Graph, nodes: list[Node]) -> dict[Node, float]:
    """When each node is last read. One that a body reads from outside is needed until all runs are over."""
    last: dict[Node, float] = defaultdict(float)
    control_of = controls(nodes)

    def use(node: Node, scope: Scope | None, time: float) -> None:
        for inner in outwards(scope):
            if inner is node.scope or inner is None:
                break
            time = control_of[inner].time + 0.5
        last[node] = max(last[node], time)

    for node in nodes:
        if not isinstance(node, Control):
            for operand in node.operands:
                use(operand, node.scope, node.time)
            continue
        for place, (first, result) in enumerate(zip(node.initial, node.results, strict=True)):
            use(first, node.scope, node.time)
            use(result, node.inner, passing_time(node, place))
        if (condition := getattr(node, "condition", None)) is not None:
            use(condition, node.inner, node.time)
    return last | {node: math.inf for _, node in graph.outputs}
