"""Every ufunc on awkward values of every dtype, and NumPy's promotion between dtypes."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from frontend.oracle import check, interpreted, run_compiled, run_plainly

from tilewright.frontend.operations.ufunc_table import NUMPY
from tilewright.ir import dtypes


def awkward_values(dtype):
    if dtypes.is_float(dtype):
        return np.array([0.0, -0.0, 0.25, -0.5, 1, -1, 2, 3, -7.5, np.inf, -np.inf, np.nan], dtype)
    least, greatest = dtypes.limits(dtype)
    return np.array([n for n in (0, 1, 2, 6, 9, -1, -4, least, greatest) if least <= n <= greatest], dtype)


def check_like_numpy(snippet, engine=None, **arguments):
    """Where NumPy refuses the dtypes, so must we."""
    try:
        run_plainly(snippet, **arguments)
    except (TypeError, OverflowError, ValueError) as error:
        kind = next(kind for kind in (TypeError, OverflowError, ValueError) if isinstance(error, kind))
        with pytest.raises(kind):
            run_compiled(snippet, engine, **arguments)
    else:
        check(snippet, engine, **arguments)


def check_ufunc(name, dtype, engine):
    a = b = awkward_values(dtype)
    if not dtypes.is_float(dtype) and name == "reciprocal":
        a = a[a != 0]  # NumPy leaves that result to the processor.
    if name == "power" and dtype.kind == "i":
        b = b[b >= 0]
    if name == "ldexp":
        b = np.array([0, 3, -2, 5000, -5000], np.int32)
    operands = "a" if getattr(np, name).nin == 1 else "a[:, None], b"
    check_like_numpy(f"np.{name}({operands})", engine, a=a, b=b)


@pytest.mark.parametrize("name", NUMPY)
def test_ufunc_traces_for_every_dtype(name):
    for dtype in dtypes.SUPPORTED:
        check_ufunc(name, dtype, interpreted)


@pytest.mark.parametrize("name", NUMPY)
def test_ufunc_compiles(name):
    for dtype in (dtypes.I16, dtypes.F32):
        check_ufunc(name, dtype, None)


def test_every_real_ufunc_is_supported():
    names = {
        ufunc.__name__ for ufunc in vars(np).values() if isinstance(ufunc, np.ufunc) and not ufunc.signature
    }
    assert names - set(NUMPY) == {"isnat"}


@pytest.mark.parametrize(
    "snippet", ["a + b", "a / b", "a < b", "a += b", "np.where(a > 1, a, b)", "a[...] = b"]
)
def test_promotion(snippet):
    others = [np.array([1, 2, 3], dtype) for dtype in dtypes.SUPPORTED] + [np.float32(2), np.int64(2), 2.5]
    for dtype, b in itertools.product(dtypes.SUPPORTED, others):
        check_like_numpy(snippet, interpreted, a=np.array([3, 2, 1], dtype), b=b)
    for dtype, literal in itertools.product(dtypes.SUPPORTED, ["True", "2", "-1", "300", "2.5"]):
        check_like_numpy(snippet.replace(" b", f" {literal}"), interpreted, a=np.array([3, 2, 1], dtype))


@pytest.mark.parametrize(
    "snippet",
    [
        "a.sum(), a.prod(), a.cumsum(), a.max(), a.argmin(), a.any(), a.mean(), a.var(), a.std()",
        "a @ a, a.dot(a), np.outer(a, a), np.linalg.norm(a), np.trace(np.diag(a)), np.average(a)",
        "a.clip(1, 2), a.clip(0.5, 2), a.round(), np.nan_to_num(a), np.diff(a), np.isclose(a, 2)",
        "np.nanmean(a), np.nanmax(a), np.nanvar(a), np.nansum(a), np.pad(a, 1), np.tril(a), np.sinc(a)",
    ],
)
@pytest.mark.parametrize("dtype", dtypes.SUPPORTED, ids=str)
def test_result_dtypes(snippet, dtype):
    check(snippet, interpreted, a=np.array([3, 2, 1], dtype))


@pytest.mark.parametrize("dtype", [dtypes.F16, dtypes.F32, dtypes.F64], ids=str)
def test_exponent_functions_are_exact(dtype):
    info = ml_dtypes.finfo(dtype)
    edges = [
        0,
        1,
        1 - info.epsneg,
        3,
        0.1,
        info.max,
        info.tiny,
        info.smallest_subnormal,
        info.tiny - info.smallest_subnormal,
    ]
    a = np.array([*edges, *(-value for value in edges), np.inf], dtype)
    snippet = "*np.frexp(a), np.nextafter(a[:, None], a), np.spacing(a), np.ldexp(a[:, None], shifts)"
    shifts = np.array([0, 1, -1, -3, info.maxexp, -info.maxexp, 2 * info.maxexp], np.int32)
    (actual, _), (expected, _) = (run(snippet, a=a, shifts=shifts) for run in (run_compiled, run_plainly))
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("exponent", [-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4])
def test_constant_powers_keep_special_values(exponent):
    check(f"a ** {exponent}", a=awkward_values(dtypes.F32))
