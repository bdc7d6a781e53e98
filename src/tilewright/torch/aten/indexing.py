"""Reading and writing at places that tensors give."""

from typing import Any

import numpy as np

from tilewright.composites import guards
from tilewright.composites.ranges import limits
from tilewright.ir import dtypes
from tilewright.layers.arrays import arange, widened, zeros
from tilewright.layers.indexing import element_places, take
from tilewright.torch.aten.table import cast, copied, lowers

_REDUCERS: dict[str, Any] = {
    **dict.fromkeys(("add", "sum", "mean"), np.add),
    **dict.fromkeys(("multiply", "prod"), np.multiply),
    "amax": np.maximum,
    "amin": np.minimum,
}


def _unsigned(index: Any, size: Any) -> Any:
    """For the operators in which a negative index is out of range."""
    index = cast(index, dtypes.I64)
    return index if guards.proved(limits(index.node)[0]) else np.where(index < 0, size, index)


def _key(indices: Any) -> tuple[Any, ...]:
    """Bytes are masks too."""
    return tuple(slice(None) if x is None else x != 0 if x.dtype == np.uint8 else x for x in indices)


lowers("index.Tensor _unsafe_index")(lambda x, indices: x[_key(indices)])
lowers("embedding")(lambda table, index, *_: table[_unsigned(index, table.shape[0])])


@lowers("index_select.default")
def index_select(x: Any, dim: int, index: Any) -> Any:
    rows = np.atleast_1d(x)
    chosen = take(rows, _unsigned(index.reshape(-1), rows.shape[dim]), dim)
    return chosen if x.ndim else chosen.reshape(())


@lowers("repeat_interleave.Tensor", when=lambda node, _, output_size=None: output_size is not None)
def repeated_places(counts: Any, output_size: Any) -> Any:
    return np.repeat(arange(counts.shape[0], dtype=counts.dtype), counts).reshape(output_size)


@lowers("index_put.default _unsafe_index_put")
def index_put(x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
    result = copied(widened(x) if accumulate else x)
    if accumulate:
        np.add.at(result, _key(indices), cast(values, result.dtype))
    else:
        result[_key(indices)] = values
    return result


def _places(x: Any, dim: int, index: Any) -> tuple[Any, ...]:
    return element_places(_unsigned(index, x.shape[dim]), dim)


@lowers("gather.default")
def gather(x: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    if index.size == 0:
        return zeros(index.shape, x.dtype)
    rows = np.atleast_1d(x)
    return rows[_places(rows, dim, np.atleast_1d(index))].reshape(index.shape)


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_reduce.two")
def scatter(
    x: Any, dim: int, index: Any, source: Any, reduce: str | None = None, include_self: bool = True
) -> Any:
    if index.size == 0:
        return x
    result, index = copied(np.atleast_1d(widened(x) if reduce else x)), np.atleast_1d(index)
    key, values = _places(result, dim, index), cast(cast(source, x.dtype), result.dtype)
    values = values[tuple(map(slice, index.shape))] if values.ndim else values
    if reduce is None:
        result[key] = values
        return result.reshape(x.shape)
    if not include_self:
        least, greatest = dtypes.limits(result.dtype)
        result[key] = {"amax": least, "amin": greatest, "prod": 1}.get(reduce, 0)
    _REDUCERS[reduce].at(result, key, values)
    if reduce == "mean":
        counts = zeros(result.shape, result.dtype) + include_self
        np.add.at(counts, key, 1)
        result = (np.divide if result.dtype.kind == "f" else np.floor_divide)(result, np.maximum(counts, 1))
    return result.reshape(x.shape)


lowers("scatter_add.default")(lambda x, dim, index, source: scatter(x, dim, index, source, "sum"))
