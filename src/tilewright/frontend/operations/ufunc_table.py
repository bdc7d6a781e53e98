"""What each ufunc computes, on operands that have the dtypes of the loop that NumPy chose."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilewright.composites import arithmetic, exponents, special
from tilewright.composites import elementwise as el
from tilewright.frontend.dispatch import is_scipy_special
from tilewright.ir import dtypes
from tilewright.ir.dtypes import BOOL
from tilewright.ir.operators import OPERATORS
from tilewright.ir.tensor import Node

Formula = Callable[..., Any]


def _rounding(operator: str) -> Formula:
    return lambda x: el.apply(operator, x) if dtypes.is_float(x.dtype) else x


def _logical(operator: str) -> Formula:
    return lambda *operands: el.apply(operator, *(el.cast(x, BOOL) for x in operands))


def _scaling(factor: float) -> Formula:
    return lambda x: el.multiply(x, factor)


def _unchanged(x: Node) -> Node:
    return x


COMPARISONS: dict[str, Formula] = {
    **{name: partial(arithmetic.compare, name) for name in ("equal", "not_equal", "less", "less_equal")},
    "greater": lambda x, y: arithmetic.compare("less", y, x),
    "greater_equal": lambda x, y: arithmetic.compare("less_equal", y, x),
}

NUMPY: dict[str, Formula] = {
    **{name: el.primitive(name) for name in OPERATORS if isinstance(vars(np).get(name), np.ufunc)},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    **COMPARISONS,
    "absolute": arithmetic.absolute,
    "bitwise_count": arithmetic.bitwise_count,
    "conjugate": _unchanged,
    "deg2rad": _scaling(math.pi / 180),
    "degrees": _scaling(180 / math.pi),
    "divmod": lambda x, y: (el.apply("floor_divide", x, y), el.apply("remainder", x, y)),
    "fabs": el.absolute,
    "float_power": arithmetic.power,
    "fmax": partial(arithmetic.ignoring_nan, "maximum"),
    "fmin": partial(arithmetic.ignoring_nan, "minimum"),
    "frexp": exponents.frexp,
    "gcd": arithmetic.gcd,
    "heaviside": arithmetic.heaviside,
    "isfinite": arithmetic.isfinite,
    "isinf": arithmetic.isinf,
    "isnan": arithmetic.isnan,
    "lcm": arithmetic.lcm,
    "ldexp": exponents.ldexp,
    "logaddexp": arithmetic.logaddexp,
    "logaddexp2": partial(arithmetic.logaddexp, base=2),
    "logical_and": _logical("bitwise_and"),
    "logical_not": _logical("invert"),
    "logical_or": _logical("bitwise_or"),
    "logical_xor": _logical("bitwise_xor"),
    "modf": arithmetic.modf,
    "nextafter": exponents.nextafter,
    "positive": _unchanged,
    "power": arithmetic.power,
    "rad2deg": _scaling(180 / math.pi),
    "radians": _scaling(math.pi / 180),
    "reciprocal": arithmetic.reciprocal,
    "sign": arithmetic.sign,
    "spacing": exponents.spacing,
    "square": arithmetic.square,
}

SCIPY: dict[str, Formula] = {
    **{name: el.primitive(name) for name in ("cbrt", "erf", "erfc", "exp2", "expm1", "log1p")},
    "entr": special.entr,
    "exp10": special.exp10,
    "expit": special.expit,
    "huber": special.huber,
    "log_expit": special.log_expit,
    "logit": special.logit,
    "ndtr": special.ndtr,
    "xlog1py": partial(special.xlogy, logarithm="log1p"),
    "xlogy": special.xlogy,
}


def formula_of(ufunc: np.ufunc) -> Formula | None:
    """Another library's ufunc may mean something else by the same name."""
    name = ufunc.__name__
    if vars(np).get(name) is ufunc:
        return NUMPY.get(name)
    return SCIPY.get(name) if is_scipy_special(ufunc) else None
