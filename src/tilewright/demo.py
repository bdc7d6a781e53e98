"""A few real kernels, compiled, checked against NumPy and timed beside it."""

import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tilewright.ir.dtypes import Array
from tilewright.jitted import jit

TIMED_SECONDS = 0.25
# NumPy's BLAS threads spin for a while after a call, and would take cores from whatever is timed next.
SETTLING_SECONDS = 0.2


def softmax(x: Array) -> Array:
    e: Array = np.exp(x - x.max(-1, keepdims=True))
    weights: Array = e / e.sum(-1, keepdims=True)
    return weights


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    normal: Array = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    scaled: Array = normal * weight + bias
    return scaled


def linear_gelu(x: Array, weight: Array, bias: Array) -> Array:
    h = x @ weight.T + bias
    activated: Array = 0.5 * h * (1 + np.tanh(0.7978845608 * (h + 0.044715 * h * h * h)))
    return activated


def causal_attention(q: Array, k: Array, v: Array) -> Array:
    scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
    position = np.arange(q.shape[-2])
    mixed: Array = softmax(np.where(position[:, None] >= position, scores, -np.inf)) @ v
    return mixed


KERNELS: dict[Callable[..., Array], list[tuple[int, ...]]] = {
    softmax: [(512, 2048)],
    layer_norm: [(512, 2048), (2048,), (2048,)],
    linear_gelu: [(256, 512), (2048, 512), (2048,)],
    causal_attention: [(8, 512, 64)] * 3,
}


@dataclass(frozen=True)
class Outcome:
    name: str
    shape: tuple[int, ...]
    matches_numpy: bool
    compile_seconds: float
    numpy_seconds: float
    seconds: float


def run() -> Iterator[Outcome]:
    rng = np.random.default_rng(0)
    jit(np.negative)(np.ones(1))  # Builds the runtime, so that no kernel's compile time includes it.
    for kernel, shapes in KERNELS.items():
        arguments = [rng.standard_normal(shape, np.float32) for shape in shapes]
        fast, start = jit(kernel), time.perf_counter()
        fast.compile(*arguments)
        compile_seconds = time.perf_counter() - start
        matches = np.allclose(fast(*arguments), kernel(*arguments), rtol=1e-3, atol=1e-3)
        times = [_seconds(function, arguments) for function in (kernel, fast)]
        yield Outcome(kernel.__name__, shapes[0], matches, compile_seconds, *times)


def _seconds(function: Callable[..., Array], arguments: list[Array]) -> float:
    time.sleep(SETTLING_SECONDS)
    timer = timeit.Timer(lambda: function(*arguments))
    return statistics.median(timer.repeat(max(3, int(TIMED_SECONDS / timer.timeit(1))), 1))
