"""Prints the greatest error of each elementary function, in units of the last place.

`python -m benchmarks.accuracy --help` lists the options. Every function goes through `tw.jit`.
"""

import functools
import warnings

import mpmath
import numpy as np
import scipy.special
import typer
from ml_dtypes import bfloat16, finfo

import tilewright as tw

UNARY = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "erf", "erfc"),
    *(
        "sin",
        "cos",
        "tan",
        "arcsin",
        "arccos",
        "arctan",
        "sinh",
        "cosh",
        "tanh",
        "arcsinh",
        "arccosh",
        "arctanh",
    ),
]
BINARY = ["power", "arctan2", "hypot"]
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)
CHUNK = 1 << 20


def function_of(name):
    return getattr(np, name, None) or getattr(scipy.special, name)


def exact_values(name, arguments):
    """In float64 for narrower types, and else in long double, whose error functions only mpmath has."""
    if arguments[0].dtype != F64:
        return function_of(name)(*(x.astype(F64) * 1 for x in arguments))  # It quiets a signalling NaN.
    if hasattr(np, name):
        return function_of(name)(*(x.astype(np.longdouble) for x in arguments))
    (x,) = arguments
    exact = function_of(name)(x).astype(np.longdouble)
    inside = (x != 0) & (np.abs(x) < 28)
    with mpmath.workprec(80):
        exact[inside] = [np.longdouble(mpmath.nstr(getattr(mpmath, name)(v), 22)) for v in x[inside].tolist()]
    return exact


def ulp_errors(actual, exact):
    """Infinite where a NaN, an infinity or the sign of a zero is wrong."""
    info, wide = finfo(actual.dtype), actual.astype(exact.dtype)
    size = np.clip(np.abs(exact), float(info.tiny), float(info.max))
    errors = np.abs(wide - exact) / np.ldexp(exact.dtype.type(1), np.frexp(size)[1] - 1 - info.nmant)
    errors[np.isinf(wide) & (actual == exact.astype(actual.dtype)) | np.isnan(wide) & np.isnan(exact)] = 0
    errors[np.isnan(errors) | (exact == 0) & (np.signbit(wide) != np.signbit(exact))] = np.inf
    return errors


def random_bits(rng, dtype, count):
    return rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)


def landmarks(dtype):
    info = finfo(dtype)
    extremes = [info.smallest_subnormal, info.tiny, info.eps, 1 / info.eps, info.max, np.inf, np.nan]
    values = np.array([0, 0.5, 1, 2, 2.5, 3, *extremes], dtype)
    return np.concatenate([values, -values])


def unary_arguments(rng, dtype, count):
    """`count` values from each region where a formula may be weak."""
    info = finfo(dtype)
    extremes = np.array([info.smallest_subnormal, info.tiny, info.max], F64)
    edges = [0.5, 1, *np.log(extremes), *np.log2(extremes), np.log(extremes[-1]) + np.log(2)]
    offsets = rng.choice([-1, 1], count) * 2.0 ** rng.uniform(-info.nmant, -3, count)
    parts = [
        landmarks(dtype),
        random_bits(rng, dtype, count),
        *(rng.uniform(-bound, bound, count) for bound in (1, 4, 30, 1.2 * info.maxexp)),
        rng.choice([-1, 1], count) * 2.0 ** rng.uniform(-40, 40, count),
        rng.choice([-1, 1], count) * rng.choice(edges, count) * (1 + offsets),
        np.rint(2.0 ** rng.uniform(0, 32, count)) * (np.pi / 2),
    ]
    return np.concatenate([part.astype(dtype) for part in parts])


def binary_arguments(rng, dtype, count):
    x = unary_arguments(rng, dtype, count)
    # These exponents spread the powers over the whole range, where a logarithm's error matters most.
    exponents = (rng.uniform(-1.2, 1.05, len(x)) * finfo(dtype).maxexp / np.log2(np.abs(x))).astype(dtype)
    comparable = x * rng.uniform(-2, 2, len(x)).astype(dtype)
    pairs = [(x, y) for y in (rng.permutation(x), exponents, np.rint(exponents), comparable)]
    corners = [grid.ravel() for grid in np.meshgrid(landmarks(dtype), landmarks(dtype))]
    return [np.concatenate(side) for side in zip(*pairs, corners, strict=True)]


def batches(name, dtype, stride, samples):
    """Arguments: every `stride`th bit pattern of float32, all those of 16 bits, and the weak regions."""
    rng = np.random.default_rng(0)
    if name in BINARY:
        yield binary_arguments(rng, dtype, samples // 4)
    elif dtype.itemsize == 2:
        yield [np.arange(1 << 16, dtype=np.uint16).view(dtype)]
    else:
        yield [unary_arguments(rng, dtype, samples if dtype == F32 or hasattr(np, name) else samples // 100)]
        for start in range(0, 1 << 32, CHUNK * stride) if dtype == F32 else ():
            yield [np.arange(start, min(start + CHUNK * stride, 1 << 32), stride, np.uint32).view(F32)]


def _in_own_type(function, *arguments):
    """SciPy widens 16-bit floats."""
    return function(*arguments).astype(arguments[0].dtype)


def greatest_error(name, dtype, target, stride, samples):
    """And the arguments that it is at."""
    compiled, worst = tw.jit(functools.partial(_in_own_type, function_of(name)), target, dynamic=True), []
    for arguments in batches(name, dtype, stride, samples):
        errors = ulp_errors(compiled(*arguments), exact_values(name, arguments))
        worst.append((float(errors.max()), [float(x[errors.argmax()]) for x in arguments]))
    return max(worst)


def main(
    target: str = "cpu", stride: int = 251, samples: int = 100_000, only: str = "", places: bool = False
):
    """--stride 1 tries every float32. --samples counts each weak region. --places names the worst."""
    dtypes = [np.dtype(np.float16), np.dtype(bfloat16), F32, *[F64] * ("ascend" not in target)]
    print("| Function |", " | ".join(map(str, dtypes)), "|\n|---" + "|---" * len(dtypes) + "|")
    for name in only.split() or UNARY + BINARY:
        with warnings.catch_warnings(action="ignore"):
            found = [greatest_error(name, dtype, target, stride, samples) for dtype in dtypes]
        cells = [f"{error:.2f}" + f" at {where}" * places for error, where in found]
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
