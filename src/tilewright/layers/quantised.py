"""Products of 8-bit integers, summed in int32. A zero point broadcasts against its operand."""

from typing import Any

import numpy as np

from tilewright.layers.convolution import convolution


def _centred(x: Any, zero: Any) -> Any:
    """The difference of two 8-bit integers fits in 16 bits, which have instructions of their own."""
    if zero is not None:
        narrow = np.int16 if x.dtype.itemsize == 1 else np.int32
        x = x.astype(narrow) - zero.astype(narrow)
    return x.astype(np.int32)


def integer_matmul(left: Any, right: Any, left_zero: Any = None, right_zero: Any = None) -> Any:
    return _centred(left, left_zero) @ _centred(right, right_zero)


def integer_convolution(
    x: Any, weight: Any, x_zero: Any = None, weight_zero: Any = None, **geometry: Any
) -> Any:
    """`geometry` is the strides, padding, dilations and groups of `convolution`."""
    return convolution(_centred(x, x_zero), _centred(weight, weight_zero), **geometry)
