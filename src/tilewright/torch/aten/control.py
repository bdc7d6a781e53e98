"""`torch.cond` and `torch.while_loop`, which stay a branch or a loop in the program, and assertions.

Their rules get each inner graph as a function.
"""

import operator
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from tilewright.composites.checks import require
from tilewright.frontend.integers import unwrap, wrap
from tilewright.ir.dtypes import BOOL, I64
from tilewright.layers import flow
from tilewright.torch.aten.collectives import is_collective
from tilewright.torch.aten.table import TABLE, Entry, cast, copied, is_idle, lowers, supports, writes
from tilewright.torch.examples import tensors_of, value_of

_LESS, _ADD = torch.ops.aten.lt.Scalar, torch.ops.aten.add.Tensor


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


def _counting(loop: Node, inputs: Any) -> tuple[int, Any] | None:
    """If the loop is `while i < end: i += 1`, the place of i in its state, and the size `end`."""
    condition, body = (module.graph for module in filter(None, map(inner_graph, loop.args[:2])))
    given = dict(zip(condition.find_nodes(op="placeholder"), inputs, strict=True))
    carried, (test,) = list(given)[: len(loop.args[2])], tree_leaves(condition.output_node().args)
    if getattr(test, "target", None) is not _LESS or test.args[0] not in carried or test.args[1] in carried:
        return None
    place, end = carried.index(test.args[0]), given.get(test.args[1], test.args[1])
    before, after = body.find_nodes(op="placeholder")[place], body.output_node().args[0][place]
    counts = after.target is _ADD and after.args == (before, 1) and not after.kwargs
    is_integer = (inputs[place].dtype, inputs[place].ndim) == (I64, 0)
    return (place, end) if counts and is_integer and isinstance(end, int) else None


def _loop(node: Node, condition: Any, body: Any, initial: Any, shared: Any) -> Any:
    def step(state: Any) -> Any:
        return tuple(map(copied, body(*state, *shared)))

    state = tuple(map(copied, initial))
    if (counting := _counting(node, (*state, *shared))) is None:
        return flow.repeat_while(lambda state: condition(*state, *shared), step, state)
    place, end = counting

    def with_counter(number: Any, others: Any) -> Any:
        return *others[:place], cast(number, I64), *others[place:]

    def without_counter(state: Any) -> Any:
        return *state[:place], *state[place + 1 :]

    def trip(number: Any, others: Any) -> Any:
        return without_counter(step(with_counter(number, others)))

    others = flow.repeat_between(wrap(unwrap(state[place])), end, trip, without_counter(state))
    return with_counter(np.maximum(state[place], end), others)


@lowers("_assert_async.msg")
def check(condition: Any, message: str) -> None:
    require(cast(condition, BOOL).reshape(()).node, RuntimeError, message)


TABLE[torch.ops.higher_order.cond] = Entry(_branch, when=_is_whole)
TABLE[torch.ops.higher_order.while_loop] = Entry(_loop, with_node=True, when=_is_whole)
