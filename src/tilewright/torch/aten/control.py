"""`torch.cond` and `torch.while_loop`, which stay a branch or a loop in the program.

Their rules get each inner graph as a function.
"""

import operator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tilewright.layers import flow
from tilewright.torch.aten.collectives import is_collective
from tilewright.torch.aten.table import TABLE, Entry, is_idle, supports, writes
from tilewright.torch.aten.views import copied
from tilewright.torch.examples import tensors_of, value_of


def inner_graph(node: Node) -> GraphModule | None:
    """The body or the arm that a node stands for, if any."""
    held = operator.attrgetter(node.target)(node.graph.owning_module) if node.op == "get_attr" else None
    return held if isinstance(held, GraphModule) else None


def _is_whole(node: Node, *_: Any) -> bool:
    """Whether it gives only tensors, and all of its inner graphs compile."""
    results = tensors_of(node)
    if not results or len(results) != len(value_of(node)):
        return False
    modules = filter(None, map(inner_graph, node.all_input_nodes))
    return all(_compiles(inner, results[0].device) for module in modules for inner in module.graph.nodes)


def _compiles(node: Node, device: torch.device) -> bool:
    if node.op == "get_attr":
        return inner_graph(node) is not None
    if node.op != "call_function" or node.target is operator.getitem or is_idle(node):
        return True
    return supports(node, device) and not (writes(node) or is_collective(node))


def _branch(condition: Any, then: Any, otherwise: Any, operands: Any) -> Any:
    def arm(function: Any) -> Any:
        return lambda: tuple(map(copied, function(*operands)))

    return flow.branch(condition, arm(then), arm(otherwise))


def _loop(condition: Any, body: Any, initial: Any, shared: Any) -> Any:
    return flow.repeat_while(
        lambda state: condition(*state, *shared),
        lambda state: tuple(map(copied, body(*state, *shared))),
        tuple(map(copied, initial)),
    )


TABLE[torch.ops.higher_order.cond] = Entry(_branch, when=_is_whole)
TABLE[torch.ops.higher_order.while_loop] = Entry(_loop, when=_is_whole)
