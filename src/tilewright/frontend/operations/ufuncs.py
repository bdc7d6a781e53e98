"""Ufuncs and operators.

A call takes `out`, `where`, `dtype`, `casting` and `order`. Every binary ufunc has `.outer`.
"""

from typing import Any

import numpy as np

from tilewright.composites import elementwise as el
from tilewright.composites import views
from tilewright.frontend.dispatch import method
from tilewright.frontend.integers import Integer
from tilewright.frontend.layouts import named_order
from tilewright.frontend.operands import (
    Operand,
    as_array,
    as_mask,
    as_operand,
    as_target,
    convert,
    order_of,
    supported,
)
from tilewright.frontend.operations import folding, indexing, masks, products, reductions
from tilewright.frontend.operations.ufunc_table import COMPARISONS, formula_of
from tilewright.frontend.traced import is_python_number
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes
from tilewright.ir.dtypes import BOOL, DType
from tilewright.ir.operators import REDUCERS
from tilewright.ir.tensor import Full, Node

SCATTERING = {"subtract": "add", **{reducer: reducer for reducer in REDUCERS}}


@method("__array_ufunc__")
def dispatch(ufunc: np.ufunc, how: str, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if how == "__call__" and (result := masks.without_packing(ufunc, inputs, keywords)) is not NotImplemented:
        return result
    if how == "__call__" and ufunc.signature and ufunc in map(vars(np).get, products.SIGNATURES):
        return _multiply_matrices(ufunc, *inputs, **keywords)
    if how == "at":
        return _at(ufunc, *inputs)
    if formula_of(ufunc) is None:
        return folding.fold(getattr(ufunc, how) if how != "__call__" else ufunc, *inputs, **keywords)
    if how == "__call__":
        return call(ufunc, *inputs, **keywords)
    if how == "outer":
        left, right = map(as_array, inputs)
        return call(ufunc, left[(..., *[None] * right.ndim)], right, **keywords)
    if "out" in keywords:
        keywords = {**keywords, "out": keywords["out"][0]}
    if how == "reduce" and ufunc in reductions.REDUCTIONS:
        return reductions.reduce(ufunc, *inputs, **keywords)
    if how == "accumulate" and ufunc in reductions.REDUCER_OF:
        return reductions.accumulate(ufunc, *inputs, **keywords)
    raise folding.refusal(f"np.{ufunc.__name__}.{how}", condition="")


def _promotion_type(operand: Operand) -> Any:
    if isinstance(operand, Tracer):
        return operand.dtype
    return BOOL if isinstance(operand, bool) else operand.__class__


def _loop(
    ufunc: np.ufunc, operands: list[Any], out: tuple[Any, ...], dtype: Any, casting: Any
) -> list[DType]:
    """The dtypes that NumPy converts the operands to, and those of its results."""
    outputs = [None if target is None else as_target(target).dtype for target in out or [None] * ufunc.nout]
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    given = (*map(_promotion_type, operands), *outputs)
    return list(map(supported, ufunc.resolve_dtypes(given, signature=signature, casting=casting)))


def call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: tuple[Any, ...] = (),
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Any:
    operands = list(map(as_array if all(map(is_python_number, inputs)) else as_operand, inputs))
    loop, mask = _loop(ufunc, operands, out, dtype, casting), as_mask(where)
    if ufunc is np.power and mask is not None and loop[1].kind == "i":
        # A negative exponent raises, but not one that the mask leaves out.
        operands[1] = Tracer.fresh(el.where(mask, convert(operands[1], loop[1]), 0))
    nodes = _compute(ufunc, operands, loop)
    shape = views.broadcast_shape(
        *(x.shape for x in (nodes[0], mask) if x), *(x.sizes for x in out if x is not None)
    )
    results = []
    for node, target in zip(nodes, out or [None] * ufunc.nout, strict=True):
        if target is None:
            layout = (
                order_of([*operands, where], len(shape))
                if order == "K"
                else _order(order, operands, len(shape))
            )
            target = Tracer.result(views.broadcast_to(node, shape), layout)
        else:
            stored = views.broadcast_to(el.cast(node, target.dtype), target.sizes)
            target.assign(stored if mask is None else el.where(mask, stored, target.node))
        results.append(target)
    return results[0] if ufunc.nout == 1 else tuple(results)


def _order(letter: str, operands: list[Any], ndim: int) -> Any:
    if letter == "A":
        letter = "F" if all(x.layout.f_contiguous for x in operands if isinstance(x, Tracer)) else "C"
    return named_order(letter, ndim)


def _compute(ufunc: np.ufunc, operands: list[Any], loop: list[DType]) -> tuple[Node, ...]:
    if ufunc.__name__ in COMPARISONS and (decided := _decided_by_range(ufunc, operands)):
        return (decided,)
    if ufunc.__name__ in COMPARISONS and loop[0].kind in "iu" and Integer in map(type, operands):
        loop = [
            dtypes.U64 if isinstance(x, Tracer) and x.dtype == dtypes.U64 else dtypes.I64 for x in operands
        ]
    formula = formula_of(ufunc)
    assert formula is not None
    result = formula(*map(convert, operands, loop))
    return result if isinstance(result, tuple) else (result,)


def _decided_by_range(comparison: np.ufunc, operands: list[Any]) -> Node | None:
    """Integers compare with any Python int, even one that their dtype can't hold."""
    array, number = operands if isinstance(operands[0], Tracer) else operands[::-1]
    if type(number) is not int or array.dtype.kind not in "iu":
        return None
    least, greatest = dtypes.limits(array.dtype)
    if least <= number <= greatest:
        return None
    outcome = comparison(*(0 if x is array else 1 if number > 0 else -1 for x in operands))
    return Full(bool(outcome), array.sizes, BOOL)


def _multiply_matrices(
    ufunc: np.ufunc,
    *inputs: Any,
    out: tuple[Any, ...] = (),
    dtype: Any = None,
    casting: str = "same_kind",
    **rest: Any,
) -> Tracer:
    left, right = map(as_array, inputs)
    dtype = _loop(ufunc, [left, right], out, dtype, casting)[-1]
    return products.generalised_ufunc(ufunc, left, right, dtype, *out, **rest)


def _at(ufunc: np.ufunc, array: Any, key: Any, value: Any = None) -> None:
    target = indexing.select(as_target(array), key)
    reducer = SCATTERING.get(ufunc.__name__) if formula_of(ufunc) else None
    if reducer is None:
        raise folding.refusal(f"np.{ufunc.__name__}.at", condition="")
    operand = as_operand(value)
    computed = _loop(ufunc, [target, operand], (), None, "same_kind")[-1]
    if not _cast_commutes(reducer, computed, target.dtype):
        raise NotImplementedError(
            f"np.{ufunc.__name__}.at would compute in {computed} and store {target.dtype}. "
            f"Convert the values with .astype({target.dtype}) first"
        )
    node = convert(operand, target.dtype)
    target.assign(el.negative(node) if ufunc is np.subtract else node, reducer)


def _cast_commutes(reducer: str, computed: DType, stored: DType) -> bool:
    """Whether converting the values first gives what converting each result does, up to rounding."""
    if computed == stored or dtypes.is_float(stored):
        return True
    return computed.kind in "iu" and stored != BOOL and reducer not in ("maximum", "minimum")
