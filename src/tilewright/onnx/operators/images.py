"""Convolution and pooling."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilewright import layers
from tilewright.layers.arrays import arange, greater, widened, zeros
from tilewright.layers.windows import per_axis, spans
from tilewright.onnx.operators.elementwise import cast
from tilewright.onnx.table import define, operator, refusal
from tilewright.onnx.values import integers


def _shared_out(total: Any, auto_pad: str) -> tuple[Any, Any]:
    half = total // 2
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


def _pairs(pads: Sequence[int] | None, rank: int) -> list[tuple[Any, Any]]:
    return list(zip(pads[:rank], pads[rank:], strict=True)) if pads else [(0, 0)] * rank


def geometry(
    x: Any, window: Sequence[Any], auto_pad: str, pads: Any = None, strides: Any = 1, dilations: Any = 1
) -> dict[str, Any]:
    """A node's attributes, as the keywords of `layers`."""
    padding = _pairs(None if auto_pad == "VALID" else pads, len(window))
    if auto_pad.startswith("SAME"):
        axes = zip(x.shape[2:], spans(window, dilations), per_axis(strides, len(window)), strict=True)
        totals = [greater((size - 1) // stride * stride + span - size, 0) for size, span, stride in axes]
        padding = [_shared_out(total, auto_pad) for total in totals]
    return {"strides": strides, "padding": padding, "dilations": dilations}


def convolution_geometry(x: Any, w: Any, group: int, kernel_shape: Any = None, **rest: Any) -> dict[str, Any]:
    return {"groups": group, **geometry(x, w.shape[2:], **rest)}


operator("Conv")(
    lambda x, w, b=None, **rest: layers.convolution(x, w, b, **convolution_geometry(x, w, **rest))
)


@operator("ConvTranspose")
def transposed_convolution(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    group: int,
    auto_pad: str,
    pads: Any = None,
    strides: Any = 1,
    dilations: Any = 1,
    output_padding: Any = 0,
    output_shape: Any = None,
    kernel_shape: Any = None,
) -> Any:
    rank = x.ndim - 2
    padding = _pairs(None if auto_pad == "VALID" else pads, rank)
    if output_shape or auto_pad.startswith("SAME"):
        steps = per_axis(strides, rank)
        wanted = (
            output_shape[-rank:] if output_shape else [a * b for a, b in zip(x.shape[2:], steps, strict=True)]
        )
        parts = (
            spans(x.shape[2:], steps),
            spans(w.shape[2:], dilations),
            per_axis(output_padding, rank),
            wanted,
        )
        totals = [spread + span - 1 + extra - size for spread, span, extra, size in zip(*parts, strict=True)]
        padding = [(0, total) if total < 0 else _shared_out(total, auto_pad) for total in totals]
    return layers.transposed_convolution(x, w, bias, strides, padding, dilations, group, output_padding)


def _pooling(x: Any, kernel_shape: Sequence[int], ceil_mode: int = 0, **rest: Any) -> dict[str, Any]:
    rounds_up = bool(ceil_mode) and rest["auto_pad"] == "NOTSET"
    return {"window": kernel_shape, "ceil_mode": rounds_up, **geometry(x, kernel_shape, **rest)}


@operator("MaxPool")
def max_pool(x: Any, storage_order: int = 0, **rest: Any) -> Iterator[Any]:
    yield layers.max_pool(x, **_pooling(x, **rest))
    places, space = layers.max_pool_places(x, **_pooling(x, **rest)), x.shape[2:]
    if storage_order:
        places = arange(math.prod(space)).reshape(space[::-1]).T.reshape(-1)[places]
    yield places + arange(x.shape[0] * x.shape[1]).reshape(*x.shape[:2], *[1] * len(space)) * math.prod(space)


@operator("AveragePool")
def average_pool(x: Any, count_include_pad: int = 0, **rest: Any) -> Any:
    return layers.average_pool(x, count_include_pad=bool(count_include_pad), **_pooling(x, **rest))


@refusal("AveragePool")
def _disputed(outputs: int, given: dict[str, int]) -> str | None:
    """Runtimes disagree on whether an overhang counts. We follow PyTorch, whose pools have no dilations."""
    is_disputed = given.get("count_include_pad") and given.get("ceil_mode") and given.get("dilations", 1) > 1
    return "count_include_pad, ceil_mode and dilations together" if is_disputed else None


@operator("LpPool")
def lp_pool(x: Any, p: int, **rest: Any) -> Any:
    return cast(
        layers.average_pool(np.abs(widened(x)) ** p, divisor=1, **_pooling(x, **rest)) ** (1 / p), x.dtype
    )


@operator("MaxUnpool")
def max_unpool(
    x: Any, places: Any, shape: Any = None, *, kernel_shape: Any, strides: Any = 1, pads: Any = None
) -> Any:
    axes = zip(spans(x.shape[2:], strides), kernel_shape, _pairs(pads, x.ndim - 2), strict=True)
    inferred = (*x.shape[:2], *(spread + size - 1 - sum(pair) for spread, size, pair in axes))
    shape = inferred if shape is None else integers(shape)
    flat = zeros(math.prod(shape), x.dtype)
    flat[places] = x
    return flat.reshape(shape)


def _over_space(x: Any) -> dict[str, Any]:
    return {"axis": tuple(range(2, x.ndim)), "keepdims": True}


define(
    GlobalAveragePool=lambda x: cast(widened(x).mean(**_over_space(x)), x.dtype),
    GlobalMaxPool=lambda x: x.max(**_over_space(x)),
    GlobalLpPool=lambda x, p: cast((np.abs(widened(x)) ** p).sum(**_over_space(x)) ** (1 / p), x.dtype),
)
