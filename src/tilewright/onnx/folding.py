"""Shape arithmetic, done while tracing. Its results stay formulas, so the compiler can see through them."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.composites import guards
from tilewright.frontend.integers import Boolean, Integer, unwrap
from tilewright.ir.dtypes import BOOL, Array, DType
from tilewright.layers.arrays import greater, lesser
from tilewright.onnx.tensors import dtype_of
from tilewright.onnx.values import LISTED_DTYPES, MOST_ENTRIES, Listed, boxed, choose, entries_of


class _Unfoldable(Exception):
    pass


def _quotient(left: Any, right: Any) -> Any:
    """ONNX rounds towards zero, which is Python's way only for these signs."""
    if not (guards.presume(unwrap(left)) and guards.presume(unwrap(right) - 1)):
        raise _Unfoldable
    return left // right


# These only move the entries of their first input, so their own implementations serve.
_MOVING = frozenset({"Expand", "Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"})
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Div": _quotient,
    "Mod": lambda left, right: left - _quotient(left, right) * right,
    "Abs": lambda x: greater(x, -x),
    "Min": lambda *items: functools.reduce(lesser, items),
    "Max": lambda *items: functools.reduce(greater, items),
    "Where": choose,
}
_TESTS: dict[str, Callable[..., Any]] = {
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Not": operator.not_,
    "And": operator.and_,
    "Or": operator.or_,
}
_FOLDED = frozenset({*_MOVING, *_ARITHMETIC, *_TESTS, "Cast", "Concat", "ReduceProd"})


def folded(
    name: str, function: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> Listed | None:
    """The result of an operator with this implementation, if it can be listed like all of its inputs."""
    if name not in _FOLDED or not any(isinstance(x, Listed) for x in inputs):
        return None
    operands = [entries_of(x) for x in inputs]
    if any(entries is None and x is not None for entries, x in zip(operands, inputs, strict=True)):
        return None
    try:
        result, dtype = _fold(name, function, operands, [x.dtype for x in inputs if x is not None], keywords)
        entries = result if type(result) is np.ndarray else boxed(result)
        is_listable = entries.size <= MOST_ENTRIES and not any(type(x) is Boolean for x in entries.flat)
        return Listed(entries, dtype) if is_listable else None
    except (_Unfoldable, OverflowError):  # Tensors wrap around.
        return None


def _fold(
    name: str,
    function: Callable[..., Any],
    operands: list[Any],
    dtypes: list[DType],
    keywords: Mapping[str, Any],
) -> tuple[Any, DType]:
    first, *rest = operands
    if name in _MOVING:
        return function(first, *(None if x is None else _plain(x) for x in rest), **keywords), dtypes[0]
    if name == "Concat":
        return function(*operands, **keywords), dtypes[0]
    if name == "Cast":
        if (dtype := dtype_of(keywords["to"])) not in LISTED_DTYPES:
            raise _Unfoldable
        return _mapped((lambda x: x != 0) if dtype == BOOL else operator.pos, first), dtype
    if name == "ReduceProd":
        if first.ndim != 1 or keywords.get("noop_with_empty_axes"):
            raise _Unfoldable
        return boxed(math.prod(first)).reshape([1] * keywords["keepdims"]), dtypes[0]
    if "axis" in keywords:
        raise _Unfoldable
    return (
        (_mapped(_TESTS[name], *operands), BOOL)
        if name in _TESTS
        else (_mapped(_ARITHMETIC[name], *operands), dtypes[-1])
    )


def _mapped(function: Callable[..., Any], *operands: Array) -> Array:
    together = np.broadcast(*operands)
    return boxed(tuple(function(*items) for items in together)).reshape(together.shape)


def _plain(entries: Array) -> Array:
    if any(isinstance(entry, Integer) for entry in entries.flat):
        raise _Unfoldable
    return entries.astype(np.int64)
