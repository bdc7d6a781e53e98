"""Functions of about a given number of operations, in the forms that make compilers quadratic."""

from collections.abc import Callable

import numpy as np

Sample = tuple[Callable, list]


def normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def distinct_numbers(count: int) -> tuple[float, ...]:
    """A loop over a tuple is unrolled, and these keep its steps from being alike."""
    return tuple(0.5 + k / (2 * count) for k in range(count))


def chain(operations: int) -> Sample:
    factors = distinct_numbers(operations // 4)

    def function(x):
        for factor in factors:
            x = np.abs(x * factor - 0.25) + 0.125
        return x

    return function, [normal(32, 64)]


def layers(operations: int) -> Sample:
    """No two have the same widths."""
    widths = range(16, 17 + operations // 10)

    def function(x, weights):
        for w in weights:
            x = np.maximum(x @ w + w[0] * 64, 0)
            x = x - x.mean(-1, keepdims=True)
            x = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1)
        return x

    whole = normal(widths[-1], widths[-1])
    return function, [normal(8, widths[0]), [whole[: n - 1, :n] for n in widths[1:]]]


def fan_in(operations: int) -> Sample:
    def function(arrays):
        return np.concatenate([a * 2 for a in arrays[::2]]), sum(a * a for a in arrays[1::2])

    return function, [list(normal(operations // 2, 64))]


def outputs(operations: int) -> Sample:
    factors = distinct_numbers(operations // 2)

    def function(x):
        return [(x * factor).max(-1) for factor in factors]

    return function, [normal(8, 64)]


def updates(operations: int) -> Sample:
    factors = distinct_numbers(operations // 4)

    def function(x):
        for row, factor in enumerate(factors):
            x[row + 1] += x[row] * factor
        return x

    return function, [normal(len(factors) + 1, 64)]


def branches(operations: int) -> Sample:
    factors = distinct_numbers(operations // 5)

    def function(x):
        for factor in factors:
            x = x * factor if x[0] > 1 else x + factor
        return x

    return function, [normal(64)]


def written_arguments(operations: int) -> Sample:
    def function(parameters, gradients):
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter -= 0.1 * gradient
        return parameters

    return function, [list(half) for half in normal(2, operations // 2, 64)]


FORMS = {
    "Element-wise chain": chain,
    "Distinct layers": layers,
    "Wide fan-in": fan_in,
    "Many outputs": outputs,
    "In-place updates": updates,
    "Many written arguments": written_arguments,
    "Branches": branches,
}
