"""Runs a script on NumPy and compiled, and compares results, arguments and errors."""

import contextlib
import itertools
import linecache
import re
import sys
import warnings

import numpy as np

import tilewright as tw
from tests.fuzz import fences
from tests.fuzz.drawing import Draw
from tests.fuzz.targets import target
from tilewright import layers

NAMES = {"np": np, "tw": tw, "layers": layers, "Draw": Draw}
REJECTIONS = (ValueError, TypeError, IndexError, ArithmeticError, RuntimeWarning, AttributeError, SyntaxError)
# The limits that the docs state. Any other refusal is a failure.
REFUSALS = ["which memory an array shares", "float64, which Ascend", "needs a value that isn't known"]
# An index mask may leave out a term that is NaN, and `einsum` may sum a factor before it meets an infinity.
MAY_LOSE_A_NAN = r"np.tri|, None\] [<>=]|kj->...i'"
# For each float type, how large whole numbers may get, and the error allowed to the others.
LIMITS = {
    "bfloat16": (2**6, 2**-4),
    "float16": (2**8, 2**-7),
    "float32": (2**16, 1e-4),
    "float64": (2**16, 1e-10),
}
_files = itertools.count()


class RefusedError(Exception):
    """The compiler refused the program, as its docs say that it will."""


class UnsoundError(Exception):
    """NumPy's own result depends on rounding or on undefined behaviour, so it can't judge."""


@contextlib.contextmanager
def strictly():
    """Makes an error of the one thing that NumPy leaves undefined: a cast that is out of range."""
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "invalid value encountered in cast")
        yield


def _largest(value):
    magnitudes = np.abs(value.astype(float) if value.itemsize < 4 else value)
    return float(magnitudes.max(initial=0, where=magnitudes < np.inf))


def is_in_bounds(value):
    return value.dtype.kind in "biu" or _largest(value) <= LIMITS[value.dtype.name][0]


def loaded(script):
    file, scope = f"fuzzed_{next(_files)}.py", dict(NAMES)
    linecache.cache[file] = (0, None, script.splitlines(keepends=True), file)
    exec(compile(script, file, "exec"), scope)
    return scope


def _outcome(function, arguments):
    """The results and then the arguments; or the error, where the program or its values call for one."""
    try:
        return [np.array(value) for value in (*function(*arguments), *arguments)]
    except (IndexError, ValueError) as error:
        if isinstance(error, tw.CompileError):
            raise
        return error


def _variables(scope, call):
    """What the program's variables hold when it returns."""
    found = {}

    def profile(frame, event, _):
        if event == "return" and frame.f_code is scope["program"].__code__:
            found.update(frame.f_locals)

    sys.setprofile(profile)
    try:
        _outcome(scope["program"], scope["arguments"](Draw(*call)))
    finally:
        sys.setprofile(None)
    return {name: np.asarray(value) for name, value in found.items()}


def _are_equal(got, wanted, tolerance=0):
    if wanted.dtype.kind in "biu":
        return got == wanted
    return np.isclose(got.astype(float), wanted.astype(float), 0, tolerance, equal_nan=True)


def _judge(script, scope, call, place, got, wanted):
    """Decides whether a difference is a fault. NumPy in float64 tells how much is its own rounding."""
    variables = _variables(scope, call)
    wide = loaded(re.sub(r"b?float(16|32)", "float64", script))
    exact = _outcome(wide["program"], wide["arguments"](Draw(*call)))
    if isinstance(exact, Exception) or exact[place].shape != wanted.shape:
        raise UnsoundError
    if not all(map(is_in_bounds, variables.values())):
        raise UnsoundError
    # The exponential of an 8-bit integer is a float16, which overflows in NumPy alone.
    has_bytes = any(value.dtype.name in ("int8", "uint8") for value in variables.values())
    if has_bytes and any(v.dtype == "float16" and not np.isfinite(v).all() for v in variables.values()):
        raise UnsoundError
    names = re.findall(r"return \((.*),?\)", script)
    tolerance = 0
    if names and re.match(r"r\d", [*names[-1].replace(",", " ").split(), *[""] * (place + 1)][place]):
        floats = [value for value in variables.values() if value.dtype.name in LIMITS]
        inexact = [_largest(value) for name, value in variables.items() if name[0] == "r"]
        tolerance = max((LIMITS[value.dtype.name][1] for value in floats), default=0) * max(1, *inexact)
    if not _are_equal(exact[place], wanted, tolerance / 4).all():
        raise UnsoundError
    assert got.shape == wanted.shape, f"shape {got.shape} instead of {wanted.shape} in output {place}"
    got = np.where(wanted != wanted, wanted, got) if re.search(MAY_LOSE_A_NAN, script) else got
    wrong = np.argwhere(~np.atleast_1d(_are_equal(got, wanted, tolerance)))
    first = tuple(wrong[0].tolist())[: got.ndim] if len(wrong) else None
    assert first is None, (
        f"wrong values: {len(wrong)} in output {place}, {got[first]} for {wanted[first]} at {first}"
    )


def _check_call(script, scope, call, compiled, guards):
    try:
        with strictly():
            expected = _outcome(scope["program"], scope["arguments"](Draw(*call)))
    except Exception as error:
        raise UnsoundError from error
    outcomes = []
    for at_end in guards:
        draw = Draw(*call, at_end=at_end)
        try:
            outcomes.append(_outcome(compiled, scope["arguments"](draw)))
        except tw.CompileError as error:
            if isinstance(expected, Exception):
                raise UnsoundError from error
            if any(refusal in str(error) for refusal in REFUSALS):
                raise RefusedError(str(error)) from error
            raise
        draw.assert_nothing_else_was_written()
    actual = outcomes[0]
    if isinstance(expected, Exception):
        # Of two errors in one call, either may come first.
        assert isinstance(actual, Exception), f"no error, where NumPy raises {expected!r}"
        return
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    for place, (got, again, wanted) in enumerate(zip(actual, outcomes[-1], expected, strict=True)):
        assert got.dtype == wanted.dtype, f"dtype {got.dtype} instead of {wanted.dtype} in output {place}"
        assert got.tobytes() == again.tobytes(), f"not repeatable: output {place}"
        if got.shape != wanted.shape or not _are_equal(got, wanted).all():
            _judge(script, scope, call, place, got, wanted)


def _watched(name, memory):
    if name == "cuda":
        from tests.cuda_backend import races

        return races.watched()
    # The NPU's simulator poisons its memory, and checks every access, by itself.
    return fences.memory_laid_out(memory if name == "cpu" else "plain")


def check(script):
    """Returns if at least one call was compared, and none was wrong."""
    scope = loaded(script)
    options, name = dict(scope["OPTIONS"]), scope["TARGET"]
    machine = target(name).machines[options.pop("machine", 0)]
    unsound = 0
    with _watched(name, options.pop("memory", "plain")), warnings.catch_warnings(action="ignore"):
        compiled = tw.jit(scope["program"], machine, **options)
        for call in scope["CALLS"]:
            try:
                _check_call(script, scope, call, compiled, [True, False] if name == "cpu" else [True])
            except UnsoundError:
                unsound += 1
    if unsound == len(scope["CALLS"]):
        raise UnsoundError
