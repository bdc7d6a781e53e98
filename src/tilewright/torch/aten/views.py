"""Views, and the operators that only move elements."""

import functools
import itertools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilewright.frontend.integers import unwrap
from tilewright.ir import symbolic as sym
from tilewright.ir.tensor import IndexMap
from tilewright.layers.indexing import on_axis
from tilewright.layers.windows import Padding, padded
from tilewright.torch.aten.table import cast, copied, lowers
from tilewright.torch.examples import dtype_of, is_dense, likely, memory_order, value_of

view = functools.partial(lowers, is_free=True)
# What PyTorch writes for a slice without an end.
_NO_END = 2**63 - 1

view("alias detach")(lambda x: x)
view("view.default _unsafe_view")(lambda x, shape: x.reshape(shape))
view("permute")(lambda x, dims: x.transpose(dims))
view("t")(lambda x: x.T)
view("transpose.int")(lambda x, first, second: x.swapaxes(first, second) if x.ndim else x)
view("unsqueeze")(np.expand_dims)
view("select.int")(lambda x, dim, index: x[on_axis(x, dim, index)])
view("diagonal.default")(np.diagonal)


@view("squeeze.default squeeze.dim squeeze.dims")
def squeeze(x: Any, dims: Any = None) -> Any:
    dims = range(x.ndim) if dims is None or not x.ndim else [dims] if isinstance(dims, int) else dims
    return x.squeeze(tuple(dim for dim in dims if x.shape[dim] == 1))


@view("expand")
def expand(x: Any, shape: Any, implicit: bool = False) -> Any:
    kept = (x.shape[axis] if type(n) is int and n == -1 else n for axis, n in enumerate(shape, -len(shape)))
    return np.broadcast_to(x, tuple(kept))


def _span(x: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> tuple[Any, ...]:
    return on_axis(x, dim, slice(start, None if type(end) is int and end == _NO_END else end, step))


view("slice.Tensor")(lambda x, *span, **named: x[_span(x, *span, **named)])


@view("split_with_sizes")
def split(x: Any, lengths: Any, dim: int = 0) -> list[Any]:
    return [x[_span(x, dim, *ends)] for ends in itertools.pairwise(itertools.accumulate([0, *lengths]))]


@view("unfold")
def unfold(x: Any, dim: int, size: Any, step: Any) -> Any:
    return sliding_window_view(x, size, dim)[_span(x, dim, step=step)] if x.ndim else x[None][:size]


def _stays_inside(node: Any, x: Any, shape: Any, strides: Any, offset: Any = None) -> bool:
    """Whether a strided view reads only the elements of its source, and those lie as the graph says."""
    source, result = value_of(x), value_of(node)
    count, start, *numbers = likely(
        [source.numel(), result.storage_offset(), *result.shape, *result.stride()]
    )
    last = start + sum((n - 1) * step for n, step in zip(numbers, numbers[result.ndim :], strict=False))
    # The offset of an input isn't guarded, and a given one counts from the start of the storage.
    is_placed = offset is None or not getattr(x.target, "is_view", True)
    return is_dense(source) and last < count and is_placed


@view("as_strided", with_node=True, when=_stays_inside)
def as_strided(node: Any, x: Any, shape: Any, strides: Any, offset: Any = None) -> Any:
    flat, steps = x.transpose(memory_order(value_of(node.args[0]))).reshape(-1), list(map(unwrap, strides))
    start = 0 if offset is None else unwrap(offset)
    return flat.seen_through(IndexMap.of(list(map(unwrap, shape)), lambda *at: [start + sym.dot(at, steps)]))


def _replaced(x: Any, index: Any, values: Any) -> Any:
    result = copied(x)
    result[index] = values
    return result


lowers("clone lift_fresh_copy _to_copy prims::convert_element_type")(lambda x, *_, **__: x)
lowers("copy.default")(lambda x, source, non_blocking=False: np.broadcast_to(cast(source, x.dtype), x.shape))
lowers("slice_scatter")(lambda x, values, *span, **named: _replaced(x, _span(x, *span, **named), values))
lowers("select_scatter")(lambda x, values, dim, index: _replaced(x, on_axis(x, dim, index), values))
lowers("flip")(lambda x, dims: np.flip(x, tuple(dims)) if x.ndim else x)
lowers("repeat")(np.tile)
lowers("roll")(lambda x, shifts, dims=(): np.roll(x, tuple(shifts), tuple(dims) or None) if x.ndim else x)
lowers("tril")(np.tril)
lowers("triu")(np.triu)


@lowers("copy_.default")
def copy_in_place(x: Any, source: Any, non_blocking: bool = False) -> Any:
    x[...] = source
    return x


@lowers("cat.default", with_node=True)
def cat(node: Any, parts: Any, dim: int = 0) -> Any:
    """An empty vector joins anything."""
    fitting = [cast(part, dtype_of(node)) for part in parts if part.ndim == value_of(node).ndim]
    return np.concatenate(fitting, dim if fitting[0].ndim > 1 else 0)


def _sides(widths: Any) -> Padding:
    """PyTorch lists them from the last axis."""
    return list(zip(widths[::2], widths[1::2], strict=True))[::-1]


lowers("constant_pad_nd")(lambda x, widths, value=0: padded(x, _sides(widths), cast(value, x.dtype)))
for _name, _mode in (("reflection", "reflect"), ("replication", "edge")):
    lowers(" ".join(f"{_name}_pad{rank}d" for rank in (1, 2, 3)))(
        lambda x, widths, mode=_mode: padded(x, _sides(widths), mode=mode)
    )
