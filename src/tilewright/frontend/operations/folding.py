"""Other functions.

Any other NumPy function works on values that depend on no array argument, such as `np.hanning(n)` or
`np.linalg.inv(np.tri(n))`. NumPy computes it while tracing, and the result is a constant of the program.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.composites import constants
from tilewright.frontend.diagnostics import SEE_THE_TABLE, compile_error
from tilewright.frontend.dispatch import Implementation, implementation_of, implements, method, public_name
from tilewright.frontend.operands import holds_traced, leaves, lift, plain
from tilewright.frontend.operations.masks import without_packing
from tilewright.frontend.trace import current_trace, require_active
from tilewright.frontend.traced import Traced
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes

# NumPy's own default, which functions that wrap NumPy's pass on.
NOT_GIVEN = vars(np)["_NoValue"]


@method("__array_function__")
def call(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    keywords = {name: value for name, value in keywords.items() if value is not NOT_GIVEN}
    if (result := without_packing(function, args, keywords)) is not NotImplemented:
        return result
    return (implementation_of(function) or functools.partial(fold, function))(*args, **keywords)


@method("__getattr__")
def other_attribute(x: Tracer, name: str) -> Any:
    if not hasattr(np.ndarray, name):
        raise compile_error(f"'numpy.ndarray' object has no attribute {name!r}", AttributeError)
    raise compile_error(str(refusal(f"ndarray.{name}", condition="")), AttributeError)


def refusal(name: str, condition: str = " on values that are computed at run time") -> NotImplementedError:
    return NotImplementedError(f"{name} isn't supported{condition}. {SEE_THE_TABLE}")


def fold(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    name, trace = public_name(function), require_active(current_trace.get())
    traced = [x for x in leaves((args, tuple(keywords.values()))) if isinstance(x, Tracer)]
    if any(trace.pin(x.node) is None for x in traced) or holds_traced(keywords.get("out")):
        raise refusal(name)
    if traced and function in (np.shares_memory, np.may_share_memory):
        raise refusal(name, condition="")
    args, keywords = plain(args, name), {key: plain(value, name) for key, value in keywords.items()}
    arrays = _plain_arrays((args, tuple(keywords.values())))
    before = [array.tobytes() for array in arrays]
    with np.errstate(all="ignore"):
        result = function(*args, **keywords)
    # NumPy worked on copies, so a write would not reach the traced arrays.
    if traced and before != [array.tobytes() for array in arrays]:
        raise NotImplementedError(f"{name} isn't supported in place. {SEE_THE_TABLE}")
    return lift_results(result, ())


def unless_constant(function: Callable[..., Any]) -> Callable[[Implementation], Implementation]:
    """Implements a function, but leaves constants to NumPy: it has every option, and known shapes."""

    def define(implementation: Implementation) -> Implementation:
        @functools.wraps(implementation)
        def call(*args: Any, **keywords: Any) -> Any:
            traced = (x for x in leaves((args, tuple(keywords.values()))) if isinstance(x, Traced))
            if all(constants.is_constant(x.node) for x in traced):
                return fold(function, *args, **keywords)
            return implementation(*args, **keywords)

        return implements(function)(call)

    return define


def _plain_arrays(operands: Any) -> list[dtypes.Array]:
    return [x for x in leaves(operands) if type(x) is np.ndarray]


def lift_results(result: Any, operands: Any) -> Any:
    """The result with its new arrays traced, so that traced values can index them and be stored in them."""
    if type(result) in (tuple, list):
        return type(result)(lift_results(item, operands) for item in result)
    if type(result) is not np.ndarray or dtypes.supported(result.dtype) is None:
        return result
    is_view = any(np.may_share_memory(result, operand) for operand in _plain_arrays(operands))
    return result if is_view else lift(result)
