"""Replacements for the NumPy callables that would not hand their work to a tracer by themselves."""

import functools
import math
import random
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tilewright.composites.constants import is_constant
from tilewright.frontend.diagnostics import compile_error, perform
from tilewright.frontend.dispatch import CONSTRUCTORS, implementation_of
from tilewright.frontend.integers import Integer
from tilewright.frontend.operands import as_array, holds_traced, leaves
from tilewright.frontend.operations.constructors import array
from tilewright.frontend.operations.folding import call, lift_results
from tilewright.frontend.operations.reals import MATH, in_floats
from tilewright.frontend.trace import current_trace
from tilewright.frontend.tracer import ScalarTracer, Traced
from tilewright.ir import dtypes

SEEDED = ("default_rng", "RandomState", "SeedSequence", "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
QUESTIONS = (np.isscalar, np.iterable)
FUNCTION_TYPES = (type(np.sum), type(np.zeros), type(np.eye))


def substitute(obj: object) -> object:
    """What a traced function should see where it reads `obj` from a global or a module."""
    if isinstance(obj, Traced):
        return obj
    if _draws_random_numbers(obj) or _draws_random_numbers(_owner(obj)):
        return SharedRandomness()
    if type(obj) is type and issubclass(obj, np.generic):
        is_supported = dtypes.is_bfloat16(obj) or any(obj is own.type for own in dtypes.NUMPYS_OWN)
        return _scalar_type(obj) if is_supported else obj
    if type(obj) is np.ufunc:
        return _ufunc(obj)
    if not callable(obj):
        return obj
    if type(obj) is type(math.sqrt) and obj in MATH:
        return _math_function(obj)
    module = str(getattr(obj, "__module__", ""))
    if obj is random.Random:
        return _needing_a_seed(obj)
    if module.startswith("numpy.random"):
        return _needing_a_seed(obj) if getattr(obj, "__name__", None) in SEEDED else obj
    if type(obj) in FUNCTION_TYPES and (module.partition(".")[0] == "numpy" or implementation_of(obj)):
        return _function(obj)
    return obj


@functools.cache
def _function(function: Any) -> Callable[..., Any]:
    """Also finds tracers inside lists, and makes the new arrays that NumPy returns traced ones."""

    @functools.wraps(function)
    def stand_in(*args: Any, **keywords: Any) -> Any:
        if current_trace.get() is None:
            return function(*args, **keywords)
        operands = (args, tuple(keywords.values()))
        if function in CONSTRUCTORS or (implementation_of(function) and holds_traced(operands)):
            return perform(call, function, args, keywords)
        # NumPy's own code can't be trusted with a number that only claims to be an int.
        if function not in QUESTIONS and any(isinstance(leaf, Integer) for leaf in leaves(operands)):
            return perform(call, function, args, keywords)
        return perform(lambda: lift_results(function(*args, **keywords), operands))

    return stand_in


@functools.cache
def _math_function(function: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def stand_in(*args: Any) -> Any:
        if all(not isinstance(x, Traced) or is_constant(x.node) for x in args):
            return function(*args)
        return perform(in_floats, function, MATH[function], *args)

    return stand_in


class Wrapper:
    """Equals its original, and has its attributes."""

    def __init__(self, original: Any) -> None:
        self.original = original

    def __eq__(self, other: object) -> bool:
        return other is self or bool(other == self.original)

    def __hash__(self) -> int:
        return hash(self.original)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__name__":
            raise AttributeError(name)
        return getattr(self.original, name)

    def __repr__(self) -> str:
        return repr(self.original)


class Ufunc(Wrapper):
    """Finds tracers inside lists, as in `np.maximum.reduce([a, b, c])`."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ufunc

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return _apply(self.original, args, keywords)

    def reduce(self, *args: Any, **keywords: Any) -> Any:
        return _apply(self.original.reduce, args, keywords)


_ufunc = functools.cache(Ufunc)


def _apply(function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    result = function(*map(_stacked, args[:2]), *args[2:], **keywords)
    # `out=...` asks for an array in place of a scalar, and NumPy doesn't pass it on to a tracer.
    return result[...] if keywords.get("out") is ... and isinstance(result, ScalarTracer) else result


def _stacked(operand: Any) -> Any:
    return (
        perform(as_array, operand) if holds_traced(operand) and not isinstance(operand, Traced) else operand
    )


class ScalarType(Wrapper):
    """Stands for a type such as np.float32: it is a dtype to NumPy, and converts tracers when called."""

    @property
    def dtype(self) -> dtypes.DType:
        dtype: dtypes.DType = np.dtype(self.original)
        return dtype

    def __call__(self, value: Any = 0, /) -> Any:
        if not holds_traced(value):
            return _function(self.original)(value)
        converted = perform(array, value, self.dtype)
        return converted if converted.shape else converted[()]

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self.original)

    def __subclasscheck__(self, subclass: Any) -> bool:
        return issubclass(getattr(subclass, "original", subclass), self.original)

    def __or__(self, other: object) -> tuple[object, ...]:
        return self, other

    __ror__ = __or__


_scalar_type: Callable[[type], ScalarType] = functools.cache(ScalarType)


def _owner(obj: object) -> object:
    """What a bound method belongs to."""
    return getattr(obj, "__self__", None) if callable(obj) else None


def _draws_random_numbers(obj: object) -> bool:
    module = type(obj).__module__
    if obj is random.SystemRandom:
        return True
    return module == "random" or (isinstance(module, str) and module.startswith("numpy.random"))


def _refuse_randomness() -> NoReturn:
    raise compile_error(
        "random numbers would be drawn once, and every call would reuse them. "
        "Draw them outside the compiled function, and pass them in"
    )


class SharedRandomness:
    """Stands for a generator that outlives the call, or for one of its methods."""

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        _refuse_randomness()

    def __getattr__(self, name: str) -> "SharedRandomness":
        if name.startswith("_"):
            raise AttributeError(name)
        return self


@functools.cache
def _needing_a_seed(make: Callable[..., Any]) -> Callable[..., Any]:
    """A generator that the function seeds by itself gives the same numbers in every call."""

    def stand_in(*args: Any, **keywords: Any) -> Any:
        seed = next(iter((*args, *keywords.values())), None)
        if seed is None or isinstance(seed, SharedRandomness):
            _refuse_randomness()
        return make(*args, **keywords)

    return stand_in
