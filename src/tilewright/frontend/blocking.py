"""Moving blocks between the batch axis and the spatial axes.

Both are index formulas, which NumPy evaluates on arrays of indices and a trace keeps as maps.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.composites import sizes, views
from tilewright.composites.indexing import Region
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.integers import unwrap
from tilewright.frontend.operands import as_array, holds_traced, integers, symbolic_integers
from tilewright.frontend.tracer import Tracer
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, IndexMap

Margins = list[tuple[Int, ...]]


def batch_to_space(x: Any, block: Any, crops: Any) -> Any:
    """Interleaves parts of the batch, axis 0, along the spatial axes that follow it, and crops those.

    `crops` has a pair (before, after) for each spatial axis. `block` is a size for each, or one for all.

    >>> batch_to_space(np.array([[0, 2, 4], [1, 3, 5]]), 2, [(1, 0)])
    array([[1, 2, 3, 4, 5]])
    """
    return _rearranged(_to_space, x, block, crops, "crops")


def space_to_batch(x: Any, block: Any, pads: Any) -> Any:
    """Pads the spatial axes with zeros, and deals them out to the batch: the inverse of `batch_to_space`.

    >>> space_to_batch(np.array([[1, 2, 3, 4, 5]]), 2, [(1, 0)])
    array([[0, 2, 4],
           [1, 3, 5]])
    """
    return _rearranged(_to_batch, x, block, pads, "pads")


def _rearranged(move: Callable[..., Any], x: Any, block: Any, margins: Any, name: str) -> Any:
    def run(array: Any) -> Any:
        pairs = _pairs(margins, name)
        blocks = integers(block) * (1 if np.iterable(block) else len(pairs))
        if len(blocks) != len(pairs):
            raise ValueError(f"{name} needs a pair for each of the {len(blocks)} sizes in the block")
        if any(size < 1 for size in blocks):
            raise ValueError(f"the block's sizes must be positive, not {blocks}")
        if array.ndim <= len(blocks):
            raise ValueError(
                f"a batch with {len(blocks)} spatial axes doesn't fit in {array.ndim} dimensions"
            )
        return move(array, blocks, pairs)

    return perform(lambda: run(as_array(x))) if holds_traced([x, block, margins]) else run(np.asarray(x))


def _pairs(margins: Any, name: str) -> Margins:
    pairs = [symbolic_integers(pair) for pair in (margins if np.iterable(margins) else [margins])]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"{name} must be a pair (before, after) for each spatial axis")
    message = f"{name} can't be negative"
    return [tuple(sizes.at_least(0, width, ValueError, message) for width in pair) for pair in pairs]


def _divided(size: Int, parts: int, what: str) -> Int:
    sizes.same_size(size, size // parts * parts, f"the size of {what} must be a multiple of {parts}")
    return size // parts


def _mapped(x: Any, shape: Sequence[Int], source: Callable[..., Sequence[Any]]) -> Any:
    """A new array, whose element at an index is that of `x` at `source(*index)`. Later axes are kept."""
    if not isinstance(x, Tracer):
        return x[tuple(source(*np.ix_(*(np.arange(sym.static(size)) for size in shape))))]
    axes, count = sym.axes_for((*shape, *x.sizes[len(shape) :])), len(shape)
    return Tracer.fresh(views.view(x.node, IndexMap(axes, (*source(*axes[:count]), *axes[count:]))))


def _to_space(x: Any, blocks: tuple[int, ...], crops: Margins) -> Any:
    batch = _divided(unwrap(x.shape[0]), math.prod(blocks), "the batch")
    space = [
        sizes.at_least(
            0, unwrap(size) * block - sum(pair), ValueError, "the crops are larger than their axis"
        )
        for size, block, pair in zip(x.shape[1:], blocks, crops, strict=False)
    ]

    return _mapped(x, [batch, *space], functools.partial(_in_batch, batch, blocks, crops))


def _in_batch(batch: Int, blocks: tuple[int, ...], margins: Margins, image: Any, *places: Any) -> list[Any]:
    """Where an element of an image lies once its blocks are dealt out to the batch."""
    phase, rows = 0, []
    for place, block, (before, _) in zip(places, blocks, margins, strict=True):
        phase = phase * block + (place + before) % block
        rows.append((place + before) // block)
    return [phase * batch + image, *rows]


def _to_batch(x: Any, blocks: tuple[int, ...], pads: Margins) -> Any:
    batch, *space = map(unwrap, x.shape)
    rows = [
        _divided(size + sum(pair), block, "each padded axis")
        for size, block, pair in zip(space, blocks, pads, strict=False)
    ]
    shape, count = (math.prod(blocks) * batch, *rows, *space[len(rows) :]), 1 + len(rows)
    place = functools.partial(_in_batch, batch, blocks, pads)
    if not isinstance(x, Tracer):
        result = np.zeros(tuple(map(sym.static, shape)), x.dtype)
        result[tuple(place(*np.ix_(*map(np.arange, x.shape[:count]))))] = x
        return result
    if any(width != 0 for pair in pads for width in pair):
        axes = sym.axes_for(x.sizes)
        written = Region(IndexMap(axes, (*place(*axes[:count]), *axes[count:])))
        return Tracer.fresh(written.write(Full(0, shape, x.dtype), x.node))
    divisor = sizes.greater(batch, 1)

    def source(image: Any, *places: Any) -> list[Any]:
        digits = zip(places, blocks, sym.dense_strides(blocks), strict=True)
        return [
            image % divisor,
            *(row * block + image // divisor // unit % block for row, block, unit in digits),
        ]

    return _mapped(x, shape[:count], source)
