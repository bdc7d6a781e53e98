"""What a graph says of its values. Nothing here adds a guard to PyTorch's symbolic shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from tilewright.ir import dtypes
from tilewright.ir.dtypes import DType

DTYPES: dict[torch.dtype, DType] = {getattr(torch, np.dtype(dtype).name): dtype for dtype in dtypes.SUPPORTED}
TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}
# Stands for the sizes that only a run can tell.
_ANY_SIZE = 1009


def value_of(node: Node) -> Any:
    """A fake tensor, a symbolic number, or a sequence of those."""
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    value = value_of(node)
    return [x for x in (value if isinstance(value, list | tuple) else [value]) if isinstance(x, torch.Tensor)]


def dtype_of(node: Node) -> DType:
    """Of the first result."""
    return DTYPES[tensors_of(node)[0].dtype]


def formula_of(number: Any) -> Any:
    """What a size that changes between calls is computed from, and None for any other."""
    is_symbolic = isinstance(number, torch.SymInt) and number.node.expr.free_symbols
    return number.node.expr if is_symbolic else None


def is_static(tensor: torch.Tensor) -> bool:
    return all(formula_of(number) is None for number in (*tensor.shape, *tensor.stride()))


def likely(numbers: Sequence[Any]) -> list[int]:
    """Values that sizes, strides and offsets may have together."""
    hints = [n.node.hint if isinstance(n, torch.SymInt) else n for n in numbers]
    if None not in hints:
        return list(map(int, hints))
    formulas = [n.node.expr if isinstance(n, torch.SymInt) else n for n in numbers]
    return [n if type(n) is int else int(n.subs(dict.fromkeys(n.free_symbols, _ANY_SIZE))) for n in formulas]


def _layout(tensor: torch.Tensor) -> tuple[list[int], list[int]]:
    numbers = likely([*tensor.shape, *tensor.stride()])
    return numbers[: tensor.ndim], numbers[tensor.ndim :]


def memory_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """Its axes, from the outermost in memory."""
    shape, strides = _layout(tensor)
    return tuple(sorted(range(tensor.ndim), key=lambda axis: (-strides[axis], shape[axis] == 1)))


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill the start of its storage, in some order."""
    (shape, strides), following = _layout(tensor), 1
    for axis in reversed(memory_order(tensor)):
        if shape[axis] != 1 and strides[axis] != following:
            return 0 in shape
        following *= shape[axis]
    return likely([tensor.storage_offset()]) == [0]
