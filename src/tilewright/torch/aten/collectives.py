"""PyTorch's functional collectives.

Another rank may run the same graph in eager mode, so each travels just as it does there: whole, in its
own dtype, even if it is empty, and with no comparison first.
"""

from typing import Any

import torch
from torch.fx import Node

from tilewright.composites import sizes
from tilewright.frontend.collectives import BAD_SPLITS, exchanged, in_blocks, joined
from tilewright.frontend.integers import unwrap
from tilewright.ir import symbolic as sym
from tilewright.torch.aten.table import lowers, supports
from tilewright.torch.examples import tensors_of
from tilewright.transport import network
from tilewright.transport.messages import Exchange, Kind

_REDUCERS = {"sum": "add", "avg": "mean", "product": "multiply", "max": "maximum", "min": "minimum"}
_NAMESPACES = ("_c10d_functional", "_c10d_functional_autograd", "c10d_functional", "c10d", "_dtensor")


def is_collective(node: Node) -> bool:
    """Whether it starts something that other ranks take part in, be it compiled or not."""
    target = node.target
    is_theirs = isinstance(target, torch._ops.OpOverload) and target.namespace in _NAMESPACES
    return is_theirs and target is not torch.ops._c10d_functional.wait_tensor.default


def _exchange(kind: Kind, group: str, operation: str | None = None) -> Exchange:
    return Exchange(kind, *network.identify(group), operation and _REDUCERS[operation], "eager")


def _names_its_group(node: Node, *args: Any) -> bool:
    return isinstance(args[-1], str)


def _reduces(node: Node, x: Node, operation: str, *rest: Any) -> bool:
    return operation in _REDUCERS and _names_its_group(node, *rest)


@lowers("_c10d_functional::all_reduce.default", when=_reduces)
def all_reduce(x: Any, operation: str, group: str) -> Any:
    return exchanged(x, _exchange("all_reduce", group, operation))


@lowers("_c10d_functional::all_gather_into_tensor.default", when=_names_its_group)
def all_gather(x: Any, ranks: int, group: str) -> Any:
    blocks = exchanged(x, _exchange("all_gather", group))
    return joined(blocks, 0) if x.ndim else blocks


@lowers("_c10d_functional::reduce_scatter_tensor.default", when=_reduces)
def reduce_scatter(x: Any, operation: str, ranks: int, group: str) -> Any:
    return exchanged(in_blocks(x, 0, ranks), _exchange("reduce_scatter", group, operation))


def _has_splits(node: Node, x: Node, received: Any, sent: Any, group: Any) -> bool:
    return _names_its_group(node, group) and len(received) == len(sent) == network.identify(group)[1]


@lowers("_c10d_functional::all_to_all_single.default", when=_has_splits)
def all_to_all(x: Any, received: Any, sent: Any, group: str) -> Any:
    exchange = _exchange("all_to_all", group)
    leaving, arriving = (tuple(map(unwrap, splits)) for splits in (sent, received))
    for split in (*leaving, *arriving):
        sizes.ensure(split, ValueError, BAD_SPLITS)
    sizes.same_size(sym.total(leaving), x.sizes[0], BAD_SPLITS)
    return exchanged(x, exchange, leaving, arriving, sizes.as_size(sym.total(arriving)))


def _is_ours(node: Node, x: Node) -> bool:
    return is_collective(x) and supports(x, tensors_of(node)[0].device)


@lowers("_c10d_functional::wait_tensor.default", when=_is_ours)
def wait(x: Any) -> Any:
    """The program awaits its own collectives where their results are first read."""
    return x
