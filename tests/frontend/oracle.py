"""Runs snippets of NumPy both plainly and compiled, and compares everything that a caller could see.

A snippet is a few statements. Its arguments are those of `ARGUMENTS` that it names, and its result is the
value of its last line.
"""

import ast
import copy
import linecache
import math
import types
import warnings

import ml_dtypes
import numpy as np
import scipy.special

import tilewright as tw
from tilewright.frontend.recording import Recording, is_traced, substitute
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import is_float
from tilewright.ir.evaluator import evaluate
from tilewright.ir.verifier import verify

_random = np.random.default_rng(0)
_gaps = _random.standard_normal((4, 5)).astype(np.float32)
_gaps[[0, 1, 1, 3], [1, 0, 4, 2]] = np.nan

ARGUMENTS = {
    "x": _random.standard_normal((3, 4, 5)).astype(np.float32),
    "m": _random.standard_normal((4, 5)).astype(np.float32),
    "w": _random.standard_normal((5, 6)).astype(np.float32),
    "sq": _random.standard_normal((5, 5)).astype(np.float32),
    "v": _random.standard_normal(5).astype(np.float32),
    "d": _random.standard_normal((4, 5)),
    "fortran": np.asfortranarray(_random.standard_normal((3, 4, 5))),
    "half": _random.standard_normal((4, 5)).astype(np.float16),
    "brain": _random.standard_normal((4, 5)).astype(ml_dtypes.bfloat16),
    "gaps": _gaps,
    "i8": _random.integers(-128, 128, (4, 5), np.int8),
    "u8": _random.integers(0, 256, (4, 5), np.uint8),
    "i32": _random.integers(-9, 10, (4, 5), np.int32),
    "mask": _random.random((4, 5)) < 0.5,
    "rows": np.array([2, -1, 0, 2, 1]),
    "columns": np.array([[4], [0], [-2], [1]], np.int32),
    "nothing": np.zeros((0, 5), np.float32),
    "point": np.array(1.5, np.float32),
    "scalar": np.float32(2.5),
    "number": 0.75,
}
TOLERANCES = {"float16": 4e-3, "bfloat16": 4e-2, "float32": 1e-5, "float64": 1e-12}


def program_of(snippet, arguments):
    """The snippet as a function, whose source a traceback can show, and its arguments."""
    *statements, last = (body := ast.parse(snippet)).body
    statements.append(ast.Return(last.value) if isinstance(last, ast.Expr) else last)
    used = {node.id for node in ast.walk(body) if isinstance(node, ast.Name)}
    names = [name for name in arguments if name in used]
    lines = [line for statement in statements for line in ast.unparse(statement).splitlines()]
    source = [f"def program({', '.join(names)}):\n", *(f"    {line}\n" for line in lines)]
    file = f"snippet{len(linecache.cache)}.py"
    linecache.cache[file] = (0, None, source, file)
    namespace = {"np": np, "math": math, "special": scipy.special, "bfloat16": ml_dtypes.bfloat16}
    exec(compile("".join(source), file, "exec"), namespace)
    return namespace["program"], [arguments[name] for name in names]


class Substituting:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        value = getattr(self._module, name)
        return Substituting(value) if isinstance(value, types.ModuleType) else substitute(value)


def map_leaves(function, value):
    if isinstance(value, tuple | list):
        return type(value)(map_leaves(function, item) for item in value)
    return function(value)


def interpreted(program):
    """Like `tw.jit`, but the evaluator runs the traced graph: quick enough for sweeps over many cases."""

    def trace(recording, value):
        array = np.asarray(value)
        strides = tuple(stride // array.itemsize for stride in array.strides)
        buffer = Buffer("argument", "argument", array.dtype, array.shape, strides)
        if type(value) is float:
            return recording.number(buffer, value, lambda: None)
        return recording.scalar(buffer) if np.isscalar(value) else recording.array(buffer)

    def run(*arguments):
        namespace = {
            name: Substituting(types.SimpleNamespace(x=x)).x for name, x in program.__globals__.items()
        }
        traced = []
        with Recording("program") as recording:
            result = types.FunctionType(program.__code__, namespace)(
                *(trace(recording, a) for a in arguments)
            )
            map_leaves(lambda leaf: is_traced(leaf) and traced.append(leaf), result)
            graph, returned = recording.finish(traced)
        verify(graph)
        memory = dict(zip(graph.arguments, map(np.asarray, arguments), strict=True))
        results = [buffer for buffer, _ in graph.outputs if buffer.space == "result"]
        memory.update(zip(results, evaluate(graph, list(memory.values())), strict=True))
        forms = iter(returned)
        return map_leaves(lambda leaf: _hand_back(next(forms), memory) if is_traced(leaf) else leaf, result)

    return run


def _hand_back(form, memory):
    array = memory[form.buffer]
    if form.buffer.space == "result":
        strides = [stride * array.itemsize for stride in form.strides]
        array = np.ndarray(form.shape, array.dtype, array.ravel("K"), 0, strides)
    return {"array": np.asarray, "scalar": lambda a: a[()], "float": float}[form.kind](array)


def assert_same(actual, expected, layout=False):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for got, wanted in zip(actual, expected, strict=True):
            assert_same(got, wanted, layout)
    elif isinstance(expected, np.ndarray | np.generic | float):
        actual, expected = np.asarray(actual), np.asarray(expected)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        if is_float(expected.dtype):
            tolerance = TOLERANCES[expected.dtype.name]
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), tolerance, tolerance)
        else:
            np.testing.assert_array_equal(actual, expected)
        if layout and (expected.flags.c_contiguous or expected.flags.f_contiguous):
            assert (actual.flags.c_contiguous, actual.flags.f_contiguous) == (
                expected.flags.c_contiguous,
                expected.flags.f_contiguous,
            )
    else:
        assert actual == expected


def run_plainly(snippet, **arguments):
    """NumPy's result, and the arguments afterwards."""
    program, values = program_of(snippet, copy.deepcopy(ARGUMENTS | arguments))
    with warnings.catch_warnings(action="ignore"):
        return program(*values), values


def run_compiled(snippet, engine=None, **arguments):
    program, values = program_of(snippet, copy.deepcopy(ARGUMENTS | arguments))
    return (engine or tw.jit)(program)(*values), values


def check(snippet, engine=None, layout=False, **arguments):
    """Compares values, shapes, dtypes and the arguments afterwards; and with `layout`, memory order."""
    assert_same(run_compiled(snippet, engine, **arguments), run_plainly(snippet, **arguments), layout)


def snippets(table):
    return [line.strip() for line in table.strip().splitlines() if line.strip()]
