"""The table of operators. An entry takes its operator's arguments, with tracers in place of tensors.

Its result is converted to the dtype that PyTorch gives. Of several results, each may be a function that
computes it, which is called only if the graph reads that result.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import torch
from torch.fx import Node

from tilewright.frontend.operands import as_array
from tilewright.frontend.traced import Traced
from tilewright.frontend.tracer import Tracer
from tilewright.ir.dtypes import DType
from tilewright.torch.examples import DTYPES, tensors_of, value_of

Rule: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Rule)


class Entry(NamedTuple):
    """`when` takes a node and its arguments as the graph has them, and says whether the rule covers those."""

    rule: Rule
    with_node: bool = False
    is_free: bool = False
    when: Callable[..., bool] | None = None


TABLE: dict[Any, Entry] = {}


def _overloads(name: str) -> list[Any]:
    """The name "sum.default" is one overload, and "add" is all those that only compute on tensors."""
    namespace, _, name = name.rpartition("::")
    name, _, chosen = name.partition(".")
    packet = getattr(getattr(torch.ops, namespace or "aten"), name)
    if chosen:
        return [getattr(packet, chosen)]
    overloads = (getattr(packet, overload) for overload in packet.overloads())
    return [overload for overload in overloads if _is_plain(overload._schema)]


def _is_plain(schema: Any) -> bool:
    """Not for `out=`, named axes or TorchScript's numbers and lists."""
    has_kernel = torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
    return has_kernel and not schema.is_mutable and "name" not in schema.overload_name.lower()


def lowers(
    names: str, with_node: bool = False, is_free: bool = False, when: Callable[..., bool] | None = None
) -> Callable[[F], F]:
    """Enters a rule. `with_node` passes it the graph's node first. A free one stores nothing."""

    def enter(rule: F) -> F:
        for name in names.split():
            TABLE.update(dict.fromkeys(_overloads(name), Entry(rule, with_node, is_free, when)))
        return rule

    return enter


def supports(node: Node, device: torch.device) -> bool:
    entry = TABLE.get(node.target)
    if entry is None or node.meta.get("unbacked_bindings") or node.kwargs.get("pin_memory"):
        return False
    read = [x for user in node.users if user.target is operator.getitem for x in tensors_of(user)]
    given = [x for source in node.all_input_nodes for x in tensors_of(source)]
    return (
        device.type in ("cpu", "cuda")
        and all(
            x.dtype in DTYPES and x.device == device and x.layout is torch.strided and not x.is_neg()
            for x in (*given, *(read or tensors_of(node)))
        )
        and (entry.when is None or entry.when(node, *node.args, **node.kwargs))
    )


def is_free(node: Node) -> bool:
    """Whether it gives a view or a number."""
    return node.target in TABLE and TABLE[node.target].is_free


def is_idle(node: Node) -> bool:
    """Whether it is a check that has passed on the fake tensors."""
    return node.target is torch.ops.aten._assert_tensor_metadata.default


def writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def apply(node: Node, args: Any, kwargs: Any) -> Any:
    if is_item := node.target is operator.getitem:
        result = operator.getitem(*args)
        result = result() if callable(result) else result
    else:
        entry = TABLE[node.target]
        result = entry.rule(*[node] * entry.with_node, *args, **kwargs)
    if not isinstance(expected := value_of(node), torch.Tensor):
        return result
    result, source = cast(result, DTYPES[expected.dtype]), node.args[0] if is_item else node
    # A rule may give a view where PyTorch copies. That mustn't see a later write of an input.
    return result if is_free(source) or writes(node) else copied(result)


def copied(x: Any) -> Any:
    """An array of its own, which can be written."""
    return Tracer.fresh(x.node)


def cast(x: Any, dtype: DType) -> Any:
    """A tracer of this dtype. Python's integers wrap around, as they do in PyTorch."""
    if not isinstance(x, Traced):
        with np.errstate(all="ignore"):
            x = np.asarray(x).astype(dtype)
    array = as_array(x)
    return array if array.dtype == dtype else array.astype(dtype)


def axes_of(x: Any, dims: Any) -> tuple[int, ...]:
    """No dimensions stand for all of them. A tensor without any still takes 0 and -1."""
    dims = [dims] if isinstance(dims, int) else dims
    return tuple(dim % x.ndim for dim in dims) if dims and x.ndim else tuple(range(x.ndim))
