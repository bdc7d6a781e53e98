"""Resizing, one axis at a time: each new element is a weighted sum of a few old ones."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir.dtypes import F64, I64
from tilewright.layers.arrays import along, arange, greater, widened
from tilewright.onnx.operators.elementwise import cast
from tilewright.onnx.table import operator
from tilewright.onnx.values import integer, integers, known, known_axes

_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


@dataclass(frozen=True)
class _Axis:
    """It goes from `old` to `new` elements. Before rounding, that was `exact`. `crop` is a part of 0 to 1."""

    old: Any
    new: Any
    exact: Any
    crop: tuple[Any, Any]

    def sources(self, transformation: str) -> Any:
        """Where each new element lies among the old ones."""
        x, old, exact = arange(self.new, dtype=F64), self.old, self.exact
        centres = (x + 0.5) * old / exact
        spread = x * (old - 1) / greater(self.new - 1, 1)
        start, end = self.crop
        match transformation:
            case "half_pixel":
                return centres - 0.5
            case "half_pixel_symmetric":
                return centres - 0.5 + old / 2 * (1 - self.new / exact)
            case "pytorch_half_pixel":
                return np.where(self.new > 1, centres - 0.5, 0)
            case "tf_half_pixel_for_nn":
                return centres
            case "asymmetric":
                return x * old / exact
            case "align_corners":
                return spread
        cropped = start * (old - 1) + spread * (end - start)
        return np.where(self.new > 1, cropped, (start + end) / 2 * (old - 1))


def linear(distance: Any) -> Any:
    return np.maximum(1 - distance, 0)


def cubic(a: float, distance: Any) -> Any:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _interpolated(
    x: Any, axis: int, sources: Any, kernel: Any, reach: int, stretch: Any, inside_only: bool
) -> Any:
    """The kernel is 0 beyond `reach`, until it is stretched to filter what shrinks."""
    reach = math.ceil(reach * stretch)
    taps = np.floor(sources).astype(I64) + arange(1 - reach, reach + 1)[:, None]
    weights = kernel(np.abs(taps - sources) / stretch)
    weights = np.where((taps >= 0) & (taps < x.shape[axis]), weights, 0) if inside_only else weights
    weights, taps = cast(weights / weights.sum(0), x.dtype), np.clip(taps, 0, x.shape[axis] - 1)
    terms = (
        np.take(x, tap, axis) * along(weight, axis, x.ndim) for tap, weight in zip(taps, weights, strict=True)
    )
    return functools.reduce(np.add, terms)


def _is_given(x: Any) -> bool:
    return x is not None and bool(np.size(x))


def _lengths(olds: list[Any], scales: Any, sizes: Any, policy: str) -> list[tuple[Any, Any]]:
    """Each axis's new length, and the same before rounding."""
    if not _is_given(sizes):
        factors = [int(scale) if scale % 1 == 0 else scale for scale in known(scales, "a scale")]
        pairs = [(old * factor, factor) for old, factor in zip(olds, factors, strict=True)]
        return [(exact if type(factor) is int else _floor(exact), exact) for exact, factor in pairs]
    if policy == "stretch":
        return [(greater(size, 0),) * 2 for size in integers(sizes)]
    ratios = [size / old for size, old in zip(integers(sizes), olds, strict=True)]
    scale = functools.reduce(np.minimum if policy == "not_larger" else np.maximum, ratios)
    return [(_floor(old * scale + 0.5), old * scale) for old in olds]


def _floor(length: Any) -> Any:
    """In float32, as a scale such as 0.7 is a little less than it was meant to be."""
    return greater(integer(np.floor(np.positive(length).astype(np.float32)).astype(I64)), 0)


@operator("Resize", since=11)
def resize(
    x: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    axes = range(x.ndim) if axes is None else known_axes(axes)
    lengths = _lengths([x.shape[axis] for axis in axes], scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    is_rounded = mode != "nearest" and not dtypes.is_float(x.dtype)
    result, is_outside = x.astype(F64) if is_rounded else widened(x), False
    for place, (axis, (new, exact)) in enumerate(zip(axes, lengths, strict=True)):
        old = x.shape[axis]
        if not crops and isinstance(exact, int) and (exact == old) is True:
            continue
        crop = (roi[place], roi[len(axes) + place]) if crops else (0, 1)
        sources = _Axis(old, new, exact, crop).sources(coordinate_transformation_mode)
        is_outside = is_outside | along((sources < 0) | (sources > old - 1), axis, x.ndim)
        if mode == "nearest":
            result = np.take(result, np.clip(_ROUNDINGS[nearest_mode](sources).astype(I64), 0, old - 1), axis)
            continue
        kernel = (functools.partial(cubic, cubic_coeff_a), 2) if mode == "cubic" else (linear, 1)
        stretch = max(known(old, "a length") / known(exact, "the length to filter to"), 1) if antialias else 1
        result = _interpolated(result, axis, sources, *kernel, stretch, bool(exclude_outside))
    result = np.where(is_outside, extrapolation_value, result) if crops else result
    return cast(np.clip(np.rint(result), *dtypes.limits(x.dtype)) if is_rounded else result, x.dtype)


@operator("Resize", since=10)
@operator("Upsample", since=7)
def upsample(x: Any, scales: Any, *, mode: str) -> Any:
    return resize(
        x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )
