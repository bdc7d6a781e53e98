"""Quantised tensors. Their products are of 8-bit integers, summed in int32."""

from typing import Any

import numpy as np

from tilewright import layers
from tilewright.ir import dtypes
from tilewright.ir.dtypes import F32, I32, U8, DType
from tilewright.layers.arrays import along, arange, per_channel, widened
from tilewright.onnx.operators.elementwise import cast
from tilewright.onnx.operators.images import convolution_geometry
from tilewright.onnx.table import operator
from tilewright.onnx.tensors import dtype_of


def _spread(parameter: Any, x: Any, axis: int, block_size: int = 0) -> Any:
    """A scale or a zero point for the whole tensor, each place along an axis or each block, to broadcast."""
    if parameter is None or parameter.size == 1:
        return None if parameter is None else parameter.reshape(())
    if block_size:
        return np.take(parameter, arange(x.shape[axis]) // block_size, axis)
    return along(parameter, axis, x.ndim) if parameter.ndim == 1 else parameter


def _saturated(x: Any, zero: Any, dtype: DType) -> Any:
    rounded = np.rint(widened(x))
    return np.clip(
        rounded if zero is None else rounded + zero.astype(rounded.dtype), *dtypes.limits(dtype)
    ).astype(dtype)


@operator("QuantizeLinear")
def quantise(
    x: Any,
    scale: Any,
    zero: Any = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
) -> Any:
    dtype = dtype_of(output_dtype) if output_dtype else U8 if zero is None else zero.dtype
    divided = dtype_of(precision) if precision else scale.dtype if dtypes.is_float(scale.dtype) else F32
    quotient = (cast(x, divided) / cast(_spread(scale, x, axis, block_size), divided)).astype(divided)
    return _saturated(quotient, _spread(zero, x, axis, block_size), dtype)


@operator("DequantizeLinear")
def dequantise(
    x: Any, scale: Any, zero: Any = None, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Any:
    centred = x if zero is None else x.astype(I32) - _spread(zero, x, axis, block_size).astype(I32)
    result = centred.astype(F32) * widened(_spread(scale, x, axis, block_size))
    return cast(result, dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def quantise_dynamically(x: Any) -> tuple[Any, Any, Any]:
    least, greatest = x.min(initial=0), x.max(initial=0)
    scale = np.where(least == greatest, 1, (greatest - least) / 255)
    zero = _saturated(-least / scale, None, U8)
    return _saturated(x / scale, zero, U8), scale, zero


@operator("MatMulInteger")
def integer_matmul(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None) -> Any:
    return layers.integer_matmul(a, b, _spread(a_zero, a, -2), _spread(b_zero, b, -1))


@operator("ConvInteger")
def integer_convolution(x: Any, w: Any, x_zero: Any = None, w_zero: Any = None, **rest: Any) -> Any:
    zeros = _spread(x_zero, x, 1), _spread(w_zero, w, 0)
    return layers.integer_convolution(x, w, *zeros, **convolution_geometry(x, w, **rest))


@operator("QLinearMatMul")
def quantised_matmul(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any
) -> Any:
    sums = integer_matmul(a, b, a_zero, b_zero)
    factor = (
        widened(_spread(a_scale, a, -2))
        * widened(_spread(b_scale, b, -1))
        / widened(_spread(scale, sums, -2))
    )
    return _saturated(sums.astype(F32) * factor, _spread(zero, sums, -2), zero.dtype)


@operator("QLinearConv")
def quantised_convolution(
    x: Any,
    x_scale: Any,
    x_zero: Any,
    w: Any,
    w_scale: Any,
    w_zero: Any,
    scale: Any,
    zero: Any,
    bias: Any = None,
    **rest: Any,
) -> Any:
    sums = integer_convolution(x, w, x_zero, w_zero, **rest)
    sums = sums if bias is None else sums + per_channel(bias, x)
    return _saturated(sums.astype(F32) * (x_scale * _spread(w_scale, x, 1) / scale), zero, zero.dtype)
