"""The builtins that Python makes return a plain number, or compare for it."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.composites import elementwise as el
from tilewright.composites import sizes
from tilewright.frontend.diagnostics import perform
from tilewright.frontend.floats import TracedFloat
from tilewright.frontend.flow.choices import choose, truth
from tilewright.frontend.flow.counting import Counted, traced_range
from tilewright.frontend.integers import Integer, comparable, wrap
from tilewright.frontend.trace import is_known_while_compiling
from tilewright.frontend.traced import Traced, is_parameter
from tilewright.frontend.tracer import is_array
from tilewright.ir import dtypes


def builtin(function: Any) -> Any:
    """What to call in place of `function`, which the user's code may have redefined."""
    return next((traced for plain, traced in _BUILTINS if function is plain), function)


def _is_late(value: Any) -> bool:
    """Whether it is one number that the program should compute, and not be tied to."""
    if not issubclass(type(value), Traced):
        return False
    return type(value) is Integer or not (value.node.shape or is_parameter(value.node))


def _converting(plain: Callable[..., Any], traced: Callable[[Any], Any]) -> Callable[..., Any]:
    def convert(*arguments: Any, **keywords: Any) -> Any:
        is_traced = len(arguments) == 1 and not keywords and issubclass(type(arguments[0]), Traced)
        if is_traced and (plain is bool or _is_late(arguments[0])):
            return perform(traced, *arguments)
        return plain(*arguments, **keywords)

    return convert


def _float(value: Any) -> Any:
    return (
        operator.mul(value, 1.0) if type(value) is Integer else TracedFloat(el.cast(value.node, dtypes.F64))
    )


def _int(value: Any) -> Any:
    return math.trunc(_float(value)) if dtypes.is_float(value.node.dtype) else wrap(sizes.as_int(value.node))


def _len(value: Any, /) -> Any:
    if type(value) is Counted:
        return wrap(value.length)
    return value.shape[0] if is_array(value) and value.ndim else len(value)


def _range(*arguments: Any) -> Any:
    """Outside a `for`, it is Python's own if it can be, as anything may be done with it."""
    is_known = (is_known_while_compiling(x.node) for x in arguments if issubclass(type(x), Traced))
    return range(*arguments) if all(is_known) else traced_range(*arguments)


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _extreme(plain: Callable[..., Any], *arguments: Any, key: Any = None, **default: Any) -> Any:
    """`min` or `max`."""
    items = list(arguments[0] if len(arguments) == 1 else arguments)
    if len(items) < 2 or (default and len(arguments) > 1):
        return plain(*([items] if len(arguments) == 1 else arguments), key=key, **default)
    keys = items if key is None else list(map(key, items))
    if not any(map(_is_late, keys)):
        return items[plain(range(len(keys)), key=keys.__getitem__)]
    is_alike = len({item.__class__ for item in items}) == 1 and isinstance(items[0], np.integer)
    if key is None and all(map(_is_integer, items)) and not is_alike:
        # As a formula it keeps its bounds, which slices and shapes are proved from.
        values = [perform(comparable, item) for item in items]
        return wrap(functools.reduce(sizes.lesser if plain is min else sizes.greater, values))
    if key is None and is_alike:
        return functools.reduce(np.minimum if plain is min else np.maximum, items)

    def better(best: tuple[Any, Any], other: tuple[Any, Any]) -> Any:
        return choose(
            truth(other[0] < best[0] if plain is min else other[0] > best[0]), lambda: other, lambda: best
        )

    return functools.reduce(better, zip(keys, items, strict=True))[1]


_BUILTINS = (
    (len, _len),
    (range, _range),
    (min, functools.partial(_extreme, min)),
    (max, functools.partial(_extreme, max)),
    (int, _converting(int, _int)),
    (float, _converting(float, _float)),
    (bool, _converting(bool, truth)),
)
