"""Gives each contraction with a constant factor a copy of it, in the form that the hardware reads fastest.

For the matrix unit that is panels of columns: see `matrix.packed_index`. Weights are kept in 16 bits where
that changes none of them, as with a model that was trained in bfloat16. Products with few rows wait for
memory, and so run up to twice as fast.
"""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilewright.cpu.maths.support import converts_float16
from tilewright.cpu.weights.copies import Copies
from tilewright.ir import dtypes, ranges
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F16, F32, I16, I32, U16, U32, Array, DType
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Statement, assignments, transform
from tilewright.ir.symbolic import Var
from tilewright.machine import Machine
from tilewright.passes.stages import access, matrix
from tilewright.passes.stages.staging import is_linear

# Gives weights in a narrower type and in C order, unless that would change any.
Format: TypeAlias = Callable[[Array], Array | None]


def pack_constants(body: tuple[Statement, ...], machine: Machine) -> tuple[Statement, ...]:
    found = {
        stage: (side, weights)
        for stage in assignments(body)
        if stage.kind == "contract"
        for side, factor in enumerate(access.factors(stage))
        if (weights := constant_under(factor, stage))
    }
    if not found:
        return body
    copies = Copies(machine.alignment)

    def packed(stage: Statement) -> list[Statement]:
        if not isinstance(stage, Assign) or stage not in found:
            return [stage]
        side, weights = found[stage]
        other = access.factors(stage)[1 - side]
        stage = stage.replace(over=_in_order_of(other, stage))
        columns = access.own_variables(stage)[side]
        if not columns:
            return [_along_channels(stage, weights, other, copies)]
        return [_in_panels(stage, weights, other, columns[-1], copies, machine) or stage]

    return transform(body, packed)


def constant_under(factor: Expr, stage: Assign) -> Element | None:
    """The part of a constant array that the factor is, but for a widening cast."""
    element = matrix.narrowest(factor)
    if (
        not isinstance(element, Element)
        or (data := element.buffer.data) is None
        or not data.flags.c_contiguous
    ):
        return None
    variables = access.used(element, stage)
    is_fixed = element.free == set(variables) >= set(stage.over) and not element.children
    if not is_fixed or any(sym.free(v.size) for v in variables) or not is_linear(element, variables):
        return None
    return element if access.points(variables) <= data.size else None


def _in_order_of(factor: Expr, stage: Assign) -> tuple[Var, ...]:
    """The summed variables, as the factor's largest load has them in memory."""
    loads = (expr for expr in ex.walk([factor]) if isinstance(expr, Element))
    largest = max(loads, key=lambda load: access.points(access.used(load, stage)), default=None)
    return tuple(sorted(stage.over, key=lambda v: -access.stride(largest, v))) if largest else stage.over


def _view(weights: Element, variables: list[Var]) -> Array:
    """The constant's own memory, with a dimension for each variable."""
    assert weights.buffer.data is not None
    flat = weights.buffer.data.reshape(-1)
    start = sym.static(sym.substitute(weights.address, dict.fromkeys(variables, 0)))
    steps = [sym.static(weights.step(variable) or 0) * flat.itemsize for variable in variables]
    return as_strided(flat[start:], [sym.static(v.size) for v in variables], steps, writeable=False)


def _along_channels(stage: Assign, weights: Element, other: Expr, copies: Copies) -> Assign:
    """A depthwise convolution has no use for the matrix unit. Its vectors run along the target's rows."""
    vector = access.contiguous_variable(stage.target, stage.axes)
    rereads = access.points(v for v in stage.axes if v not in weights.free) > 1
    if vector is None or not rereads or access.stride(weights, vector) <= 1:
        return stage
    variables = [*stage.over, *(v for v in stage.axes if v in weights.free and v is not vector), vector]
    source = _view(weights, variables)

    def copy() -> Array:
        turned = copies.empty(source.shape, source.dtype)
        turned[...] = source
        return turned

    data = copies.of(weights.buffer, source, "turned", copy)
    turned = Element(
        Buffer(weights.buffer.name, "constant", data.dtype, data.shape, data=data), (*variables,)
    )
    return stage.replace(value=ex.apply("multiply", other, ex.cast(turned, other.dtype)))


def suits_panels(stage: Assign, weights: Expr, other: Expr, column: Var, machine: Machine) -> bool:
    dtype = stage.value.dtype
    return (
        other.free >= set(stage.over)
        and other.free | weights.free >= set(stage.axes)
        and dtype.itemsize >= 4
        and access.points([column]) >= machine.lanes(dtype)
        and access.points(stage.over) >= matrix.LEAST_TERMS
    )


def _in_panels(
    stage: Assign, weights: Element, other: Expr, column: Var, copies: Copies, machine: Machine
) -> Assign | None:
    dtype, panel = stage.value.dtype, machine.panel(stage.value.dtype)
    if not suits_panels(stage, weights, other, column, machine):
        return None
    batch = [v for v in stage.axes if v in weights.free and v is not column]
    source, formats = _view(weights, [*batch, column, *stage.over]), _formats(stage, other, machine)
    data = copies.of(
        weights.buffer,
        source,
        (panel, len(batch), dtype, *formats),
        lambda: _panels(_narrowed(source, formats, dtype), len(batch), panel, copies),
    )
    buffer = Buffer(weights.buffer.name, "constant", data.dtype, data.shape, data=data, packed=True)
    packed = Element(buffer, matrix.packed_index(batch, column, stage.over, data.dtype, panel))
    return stage.replace(value=ex.apply("multiply", other, ex.cast(packed, dtype)))


def _formats(stage: Assign, other: Expr, machine: Machine) -> list[Format]:
    """The narrower types that are worth keeping the weights in, if they fit."""
    in_pairs = sym.static(stage.over[-1].size) % 2 == 0
    if stage.value.dtype == I32:
        fits = ranges.within(ranges.value_range(other), I16)
        return [_as_int16] if fits and in_pairs else []
    if stage.value.dtype != F32:
        return []
    offered: dict[Format, bool] = {_as_bfloat16: in_pairs, _as_float16: converts_float16(machine)}
    return [convert for convert, is_usable in offered.items() if is_usable]


def _narrowed(source: Array, formats: list[Format], otherwise: DType) -> Array:
    with np.errstate(all="ignore"):
        for convert in formats:
            # The first row shows most misfits.
            if convert(source[0]) is not None and (narrow := convert(source)) is not None:
                return narrow
    return source.astype(otherwise, copy=False)


def _exactly(dtype: DType, weights: Array) -> Array | None:
    narrow = weights.astype(dtype, "C")
    return narrow if np.array_equal(narrow.astype(weights.dtype), weights) else None


_as_int16, _as_float16 = functools.partial(_exactly, I16), functools.partial(_exactly, F16)


def _as_bfloat16(weights: Array) -> Array | None:
    """The upper half of each float32, which is several times quicker to take than to convert and compare."""
    bits = weights.astype(F32, copy=False).view(U32)
    if np.bitwise_or.reduce(bits, None) & 0xFFFF:
        return None
    halves: Array = np.right_shift(bits, 16, out=np.empty(bits.shape, U16), casting="unsafe")
    return halves.view(dtypes.BF16)


def _panels(source: Array, batch: int, panel: int, copies: Copies) -> Array:
    """Takes `[*batch, column, *terms]`. Zeros fill the last panel."""
    dtype, together = source.dtype, matrix.terms_together(source.dtype)
    words = source.view(U32) if together > 1 else source
    outer, columns, terms = words.shape[:batch], words.shape[batch], words.shape[batch + 1 :]
    whole, each = columns // panel, (slice(None),) * batch
    packed = copies.empty((*outer, -(-columns // panel), *terms, panel), words.dtype)
    by_column = np.moveaxis(packed, -1, batch + 1)
    by_column[(*each, slice(whole))] = words[(*each, slice(whole * panel))].reshape(
        *outer, whole, panel, *terms
    )
    if left_over := columns - whole * panel:
        by_column[(*each, whole)] = 0
        by_column[(*each, whole, slice(left_over))] = words[(*each, slice(whole * panel, None))]
    return packed[..., None].view(dtype)
