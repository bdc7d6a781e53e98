"""Fits an executor that works on NumPy arrays to a plan's calls."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilewright.backend import Hosted
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.interpreter import integer
from tilewright.ir.levels import Signature
from tilewright.ir.symbolic import Var
from tilewright.steps import Input, Output, Plan

Sizes: TypeAlias = dict[Var, int]
# Takes an array of each argument buffer's shape, and writes those in place. It gives each result's
# memory as a flat array, and the sizes with the reported ones added.
OnArrays: TypeAlias = Callable[[list[Array], Sizes], tuple[list[Array], Sizes]]


def arguments_of(call: tuple[Any, ...], plan: Plan, signature: Signature) -> tuple[list[Array], Sizes]:
    """The arrays and sizes in what a launcher hands to a `Hosted`."""
    arrays = list(map(argument, call, plan.inputs, signature.arguments))
    return arrays, dict(zip(plan.sizes, call[len(plan.inputs) :], strict=True))


def hosted(run: OnArrays, plan: Plan, signature: Signature) -> Hosted:
    def call(values: tuple[Any, ...]) -> list[Array]:
        results, sizes = run(*arguments_of(values, plan, signature))
        return [_output(flat, output, sizes) for flat, output in zip(results, plan.outputs, strict=True)]

    return call


def argument(value: Any, source: Input, buffer: Buffer) -> Array:
    if not source.is_window:
        return np.asarray(value)
    start = as_strided(value, (2,), (source.offset,))[1:]
    return as_strided(start, (sym.static(buffer.shape[0]),), (buffer.dtype.itemsize,))


def bits_of(scalar: Array) -> int:
    """An argument that is passed by value, as an int64."""
    return int.from_bytes(scalar.tobytes(), "little", signed=True)


def _output(flat: Array, output: Output, sizes: Sizes) -> Array:
    shape, strides = ([int(integer(n, sizes)) for n in part] for part in (output.shape, output.strides))
    return np.ndarray(shape, output.dtype, flat, 0, strides)
