"""Packing bits."""

from typing import Any

import numpy as np

from tilewright.composites import assembly, reductions, sizes, views
from tilewright.composites import elementwise as el
from tilewright.frontend.integers import unwrap, wrap
from tilewright.frontend.operands import as_array, convert, dtype_from, flattened_if
from tilewright.frontend.operations.folding import unless_constant
from tilewright.frontend.tracer import Tracer
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, I32, U8
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Full, Node, Shape


def _bit_masks(shape: Shape, axis: int, bitorder: str) -> Node:
    """The bit that each place along `axis` stands for."""
    shifts = el.iota(
        shape, lambda *index: index[axis] % 8 if bitorder.startswith("l") else 7 - index[axis] % 8
    )
    return el.cast(el.apply("left_shift", 1, el.cast(shifts, I32)), U8)


def _with_length(bits: Node, axis: int, length: Int) -> Node:
    """Cut short, or continued with zeros."""
    kept = sizes.lesser(length, bits.shape[axis])
    bits = views.slice_along(bits, axis, views.Span(0, kept))
    if kept == length:
        return bits
    widths = [(0, length - kept if other == axis else 0) for other in range(bits.ndim)]
    return assembly.pad(bits, widths, Full(0, (), U8))


@unless_constant(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Tracer:
    dtype_from(np.packbits, as_array(a), bitorder=bitorder)
    x, axis = flattened_if(axis, a)
    count = sym.ceil_divide(x.sizes[axis], 8)
    bits = _with_length(el.cast(convert(x, BOOL), U8), axis, 8 * count)
    groups = views.reshape(bits, (*x.sizes[:axis], count, 8, *x.sizes[axis + 1 :]))
    placed = el.multiply(groups, _bit_masks(groups.shape, axis + 1, bitorder))
    return Tracer.fresh(reductions.reduce("bitwise_or", placed, [axis + 1]), x.layout.copy_order("A"))


@unless_constant(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Tracer:
    dtype_from(np.unpackbits, as_array(a), bitorder=bitorder)
    x, axis = flattened_if(axis, a)
    copies = assembly.repeat(x.node, 8, axis)
    bits = el.cast(el.not_equal(el.both(copies, _bit_masks(copies.shape, axis, bitorder)), 0), U8)
    if count is not None:
        length = unwrap(count + (count < 0) * wrap(bits.shape[axis]))
        sizes.ensure(length, ValueError, "-count larger than number of elements")
        bits = _with_length(bits, axis, sizes.as_size(length))
    return Tracer.fresh(bits, x.layout.copy_order("A"))
