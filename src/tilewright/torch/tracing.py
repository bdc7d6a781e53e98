"""Follows the nodes of a piece on tracers."""

import functools
import inspect
import keyword
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from tilewright.errors import Location, UserScope
from tilewright.frontend.diagnostics import on_behalf_of
from tilewright.frontend.tracer import Tracer
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.tensor import Input
from tilewright.layers import flow
from tilewright.torch import aten
from tilewright.torch.examples import memory_order, value_of
from tilewright.torch.partition import Piece

# The key, in the `meta` of a graph's input, of the user's name for it.
NAME = "tilewright_name"
_FRAME = re.compile(r'File "(.*)", line (\d+)')
# Dynamo spells a submodule as in L['self']._modules['layers'].0.mlp. A decorator's `self` is L['args'][0].
_NAME, _NOT_A_NAME = re.compile(r"\w+"), re.compile(r"^L\['args'\]\[0\]|^[LG]\['\w+'\]|\._modules\b")


def follow(
    piece: Piece, constants: Mapping[Node, Array], parameters: Sequence[Node], arguments: Sequence[Any]
) -> tuple[Tracer, ...]:
    """The piece's outputs, laid out in memory as eager mode's are."""
    values = dict(zip(parameters, arguments, strict=False))
    values.update((node, _constant(node, data)) for node, data in constants.items())
    with flow.session():
        _run(piece.nodes, values)
    return tuple(Tracer.fresh(values[node].node, memory_order(value_of(node))) for node in piece.outputs)


def name_of(node: Node) -> str:
    """It can name a parameter, unlike the 0_weight of a `Sequential`."""
    name: str = node.meta.get(NAME) or node.name
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"module_{name}"


def _run(nodes: Iterable[Node], values: dict[Node, Any]) -> None:
    for node in nodes:
        if inner := aten.inner_graph(node):
            values[node] = functools.partial(_call, inner.graph)
        elif node.op == "call_function" and not aten.is_idle(node):
            with on_behalf_of(_location(node)):
                values[node] = aten.apply(node, *map_arg((node.args, node.kwargs), values.__getitem__))


def _call(graph: Graph, *arguments: Any) -> Any:
    values = dict(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
    _run(graph.nodes, values)
    return map_arg(graph.output_node().args[0], values.__getitem__)


def _constant(weight: Node, data: Array) -> Any:
    """`data` has the weight's axes in their order in memory."""
    stored = Tracer.fresh(Input(Buffer(name_of(weight), "constant", data.dtype, data.shape, data=data)))
    return stored.transpose(np.argsort(memory_order(value_of(weight))).tolist())


def _location(node: Node) -> Location | None:
    """The model's line, in a scope named after its submodule."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    path, kind = [("", None), *(node.meta.get("nn_module_stack") or {}).values()][-1]
    scope = UserScope(name) if (name := ".".join(_NAME.findall(_NOT_A_NAME.sub("", path)))) else None
    if frames:
        return Location(frames[-1][0], int(frames[-1][1]), scope)
    # PyTorch leaves out its own frames, and a bare `Sequential` has no others.
    forward = getattr(kind, "forward", None)
    if inspect.isfunction(forward):
        return Location(forward.__code__.co_filename, forward.__code__.co_firstlineno, scope)
    return None
