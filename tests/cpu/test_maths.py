"""Elementary functions against NumPy and SciPy in higher precision."""

import numpy as np
import pytest
import scipy.special
from cpu.compiled_operators import HOST, TARGETS, Case, CompiledOperators

import tilewright as tw
from benchmarks import accuracy
from tilewright.cpu import elementwise
from tilewright.cpu.maths import exponentials
from tilewright.ir.dtypes import F32, F64
from tilewright.ir.operators import OPERATORS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FUNCTIONS = [
    *("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf", "erfc"),
    *("log", "log2", "log10", "log1p", "arcsinh", "arccosh", "arctanh"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "power", "cbrt", "hypot"),
]
CASES = [Case(name, dtype) for name in FUNCTIONS for dtype in (F32, F64)]


@pytest.fixture(scope="module", params=TARGETS)
def compiled(request):
    return CompiledOperators(CASES, *request.param)


def precise_erfc(x):
    """SciPy has no long double erfc, and its own loses accuracy to the rounding of x²."""
    tail = scipy.special.erfcx(np.abs(x).astype(F64)) * np.exp(-x * x)
    return np.where(np.abs(x) < 0.5, 1 - scipy.special.erf(x.astype(F64)), np.where(x < 0, 2 - tail, tail))


def ulp_errors(name, actual, arguments):
    wide = [x.astype(F64 if x.dtype == F32 else np.longdouble) for x in arguments]
    special = {"erf": lambda x: scipy.special.erf(x.astype(F64)), "erfc": precise_erfc}
    return accuracy.ulp_errors(actual, (special.get(name) or getattr(np, name))(*wide))


def arguments_of(case, count=4000):
    rng = np.random.default_rng(0)
    if OPERATORS[case.operator].arity == 2:
        return accuracy.binary_arguments(rng, case.source, count)
    return [accuracy.unary_arguments(rng, case.source, count)]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_within_four_ulp(compiled, case):
    arguments = arguments_of(case)
    errors = ulp_errors(case.operator, compiled(case, *arguments), arguments)
    # SciPy's float64 error functions are themselves a few ulp out.
    allowed = 8 if case.operator.startswith("erf") and case.source == F64 else 4
    assert errors.max() <= allowed, [x[errors.argmax()] for x in arguments]


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_familiar_values_are_exact(compiled, dtype):
    def run(name, *arguments):
        return compiled(Case(name, dtype), *(np.array(x, dtype) for x in arguments)).tolist()

    whole = list(range(11))
    assert run("exp", [0, -np.inf]) == [1, 0]
    assert run("cos", [0]) == run("cosh", [0]) == run("erfc", [0]) == [1]
    assert run("tanh", [30, -np.inf]) == run("erf", [7, -np.inf]) == [1, -1]
    assert run("exp2", whole) == [2**n for n in whole]
    assert run("log2", [2**n for n in whole]) == run("log10", [10**n for n in whole]) == whole
    assert run("cbrt", [n**3 for n in whole]) == whole
    assert run("power", [10] * 11, whole) == [10**n for n in whole]
    assert run("power", [-3] * 11, whole) == [(-3) ** n for n in whole]
    assert run("hypot", [3, 5], [4, 12]) == [5, 13]


@pytest.mark.parametrize("name", ["tanh", "erf", "sin", "cos"])
@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_bounded_functions_never_pass_one(compiled, name, dtype):
    assert np.abs(compiled(Case(name, dtype), np.linspace(-25, 25, 100_001, dtype=dtype))).max() <= 1


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_exp_of_non_positive(monkeypatch, dtype):
    monkeypatch.setattr(elementwise, "apply", lambda _, xs, *__: exponentials.exp_of_non_positive(*xs))
    case = Case("exp", dtype)
    x = -np.abs(*arguments_of(case))
    assert ulp_errors("exp", CompiledOperators([case], HOST, 8)(case, x), [x]).max() <= 4


@pytest.mark.parametrize("dtype", [F32, F64])
def test_constant_whole_powers_are_within_an_ulp(dtype):
    def powers(x):
        return x**5, x**12, x**31

    hard = [
        0.0,
        -0.0,
        np.inf,
        -np.inf,
        np.nan,
        *np.geomspace(np.finfo(dtype).tiny, np.finfo(dtype).max / 2, 999),
    ]
    x = np.array([*hard, *np.random.default_rng(0).uniform(-3, 3, 4000)], dtype)
    for got, exact in zip(tw.jit(powers)(x), powers(x.astype(np.longdouble)), strict=True):
        wanted, is_number = exact.astype(dtype), ~np.isnan(exact)
        np.testing.assert_array_max_ulp(got, wanted, 1)
        assert (np.signbit(got) == np.signbit(wanted))[is_number].all()
