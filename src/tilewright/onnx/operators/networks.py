"""Products, normalisations and attention."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilewright import layers
from tilewright.layers.arrays import along, arange, widened
from tilewright.onnx.operators.elementwise import cast
from tilewright.onnx.operators.reductions import log_sum_exp_parts
from tilewright.onnx.table import define, operator, refusal

define(
    MatMul=lambda a, b: cast(a @ b, a.dtype),
    Einsum=lambda *operands, equation: cast(np.einsum(equation, *operands), operands[0].dtype),
    InstanceNormalization=lambda x, scale, bias, epsilon: layers.group_norm(
        x, x.shape[1], scale, bias, epsilon
    ),
)


@operator("Gemm")
def gemm(
    a: Any, b: Any, c: Any = None, *, alpha: float, beta: float, transA: int, transB: int, broadcast: int = 0
) -> Any:
    result = widened(a.mT if transA and a.ndim > 1 else a) @ widened(b.T if transB else b)
    result = result if alpha == 1 else alpha * result
    if c is not None and beta:
        result = result + np.broadcast_to(c if beta == 1 else beta * widened(c), result.shape)
    return cast(result, a.dtype)


def _softmax(x: Any, axis: int) -> Any:
    """Never cast, 16-bit weights stay unrounded, and a product that reads them can stream."""
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def _log_softmax(x: Any, axis: int) -> Any:
    top, rest = log_sum_exp_parts(widened(x), axis)
    return cast(widened(x) - top - rest, x.dtype)


def _hardmax(x: Any, axis: int) -> Any:
    return (np.argmax(x, axis, keepdims=True) == along(arange(x.shape[axis]), axis, x.ndim)).astype(x.dtype)


def _on_rows(function: Callable[..., Any], x: Any, axis: int) -> Any:
    """Before opset 13, all the axes from `axis` on were one row."""
    return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), -1).reshape(x.shape)


for _name, _function in {
    "Softmax": _softmax,
    "LogSoftmax": _log_softmax,
    "Hardmax": _hardmax,
}.items():
    operator(_name)(functools.partial(_on_rows, _function))
    operator(_name, since=13)(_function)


def _from(axis: int, x: Any) -> tuple[int, ...]:
    return tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))


@operator("LayerNormalization")
def layer_norm(x: Any, scale: Any, bias: Any = None, *, axis: int, epsilon: float) -> Iterator[Any]:
    yield layers.layer_norm(x, scale, bias, _from(axis, x), epsilon)
    yield from (cast(moment, np.dtype(np.float32)) for moment in layers.moments(x, _from(axis, x), epsilon))


@operator("RMSNormalization")
def rms_norm(x: Any, scale: Any, axis: int, epsilon: float) -> Any:
    return cast(layers.rms_norm(x, scale, _from(axis, x), epsilon), scale.dtype)


@operator("GroupNormalization")
def group_norm(x: Any, scale: Any, bias: Any, num_groups: int, epsilon: float) -> Any:
    """Before opset 21, each group had one scale and one bias."""
    scale, bias = (np.repeat(vector, x.shape[1] // vector.shape[0]) for vector in (scale, bias))
    return layers.group_norm(x, num_groups, scale, bias, epsilon)


@operator("BatchNormalization")
def batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    is_test: int = 1,
    spatial: int = 1,
) -> Iterator[Any]:
    if not spatial:  # Each pixel may have statistics of its own.
        rows = x.reshape(x.shape[0], mean.size, math.prod(x.shape[1 + mean.ndim :]))
        mean, variance, scale, bias = map(np.ravel, (mean, variance, scale, bias))
        yield layers.batch_norm(rows, mean, variance, scale, bias, epsilon).reshape(x.shape)
        return
    if not training_mode:
        yield layers.batch_norm(x, mean, variance, scale, bias, epsilon)
        return
    axes = (0, *range(2, x.ndim))
    present = widened(x).mean(axes), widened(x).var(axes)
    yield layers.batch_norm(x, *present, scale, bias, epsilon)
    for old, new in zip((mean, variance), present, strict=True):
        yield cast(old * momentum + new * (1 - momentum), old.dtype)


@refusal("BatchNormalization")
def _trains_the_old_way(outputs: int, given: dict[str, int]) -> str | None:
    is_old = outputs > 1 and not given.get("training_mode")
    return "the training outputs of opsets before 14" if is_old else None


@operator("LpNormalization")
def lp_normalise(x: Any, axis: int, p: int) -> Any:
    norm = np.linalg.norm(widened(x), p, axis, keepdims=True)
    return cast(widened(x) / np.where(norm == 0, np.inf, norm), x.dtype)


@operator("LRN")
def local_response(x: Any, size: int, alpha: float, beta: float, bias: float) -> Any:
    squares = np.moveaxis(np.square(widened(x)), 1, -1)
    sums = layers.windows(squares, [size], padding=[((size - 1) // 2, size // 2)]).sum(-1)
    return cast(x / (bias + alpha / size * np.moveaxis(sums, -1, 1)) ** beta, x.dtype)


def _by_heads(x: Any, heads: int) -> Any:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


@operator("Attention")
def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    lengths: Any = None,
    *,
    outputs: int,
    is_causal: int,
    softcap: float,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
) -> Any:
    """The usual forms. The others are left to the function body."""
    if (
        outputs > 3
        or lengths is not None
        or softcap
        or softmax_precision
        or max(left_window_size, right_window_size) >= 0
    ):
        return NotImplemented
    q, k, v = _by_heads(query, q_num_heads), _by_heads(key, kv_num_heads), _by_heads(value, kv_num_heads)
    past = 0 if past_key is None else past_key.shape[2]
    if past_key is not None:
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
    if mask is not None and mask.shape[-1] != k.shape[2]:
        return NotImplemented
    result = layers.attention(q, k, v, mask, bool(is_causal), scale, past)
    if query.ndim == 3:
        result = result.swapaxes(1, 2).reshape(*query.shape[:2], q.shape[1] * v.shape[3])
    return result, k, v
