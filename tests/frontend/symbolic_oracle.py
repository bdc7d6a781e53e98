"""Traces a snippet with every dimension and Python int symbolic, and evaluates that graph at other sizes."""

import copy
import types
import warnings

import numpy as np
import pytest
from frontend.oracle import ARGUMENTS, Substituting, assert_same, map_leaves, program_of

from tilewright.frontend.recording import Recording, is_traced
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.evaluator import evaluate
from tilewright.ir.interpreter import integer
from tilewright.ir.verifier import verify

ERRORS = (IndexError, ValueError, ZeroDivisionError, OverflowError)
KINDS = {"array": np.asarray, "scalar": lambda a: a[()], "float": float, "int": int, "bool": bool}


class Traced:
    """One symbolic program. No two dimensions share a variable, which is the harder case."""

    def __init__(self, program, arguments):
        namespace = {k: Substituting(types.SimpleNamespace(x=x)).x for k, x in program.__globals__.items()}
        namespace.update(
            (name, types.FunctionType(x.__code__, namespace, name, x.__defaults__))
            for name, x in program.__globals__.items()
            if getattr(x, "__globals__", None) is program.__globals__
        )
        function = types.FunctionType(program.__code__, namespace, None, program.__defaults__)
        leaves = []
        with Recording("program") as recording:
            self.result = function(*(self._argument(recording, value) for value in arguments))
            map_leaves(lambda leaf: is_traced(leaf) and leaves.append(leaf), self.result)
            self.graph, self.returned = recording.finish(leaves)
        self.guards = recording.guards
        verify(self.graph)

    @staticmethod
    def _argument(recording, value):
        def size(example, low=0):
            recording.size(variable := sym.Var("n", 1 << 30, low), example)
            return variable

        if type(value) is int:
            return recording.integer(size(value, -(1 << 30)))
        array = np.asarray(value)
        shape = tuple(map(size, array.shape))
        order = None if array.flags.c_contiguous else range(array.ndim)[::-1]
        buffer = Buffer("argument", "argument", array.dtype, shape, sym.dense_strides(shape, order))
        if type(value) is float:
            return recording.number(buffer, value, lambda: None)
        return recording.scalar(buffer) if np.isscalar(value) else recording.array(buffer)

    def _sizes(self, arguments):
        values = [n for value in arguments for n in ([value] if type(value) is int else np.shape(value))]
        return dict(zip(self.graph.sizes, values, strict=True))

    def serves(self, arguments):
        return all(integer(guard, self._sizes(arguments)) >= 0 for guard in self.guards)

    def __call__(self, *arguments):
        arrays = [np.asarray(value) for value in arguments if type(value) is not int]
        memory, sizes = dict(zip(self.graph.arguments, arrays, strict=True)), self._sizes(arguments)
        results = [buffer for buffer, _ in self.graph.outputs if buffer.space == "result"]
        memory.update(zip(results, evaluate(self.graph, arrays, list(sizes.values())), strict=True))
        forms = iter(self.returned)

        def hand_back(leaf):
            if not is_traced(leaf):
                return leaf
            array = memory[(form := next(forms)).buffer]
            if form.buffer.space == "result" and (form.shape, form.strides) != (
                form.buffer.shape,
                form.buffer.layout,
            ):
                known = sizes | dict(zip(form.buffer.shape, array.shape, strict=True))
                shape, strides = (
                    [int(integer(n, known)) for n in part] for part in (form.shape, form.strides)
                )
                array = np.ndarray(
                    shape, array.dtype, array.ravel("K"), 0, [n * array.itemsize for n in strides]
                )
            return KINDS[form.kind](array)

        return map_leaves(hand_back, self.result)


def resized(value, sizes):
    """An array whose dimensions are replaced as `sizes` says, filled with the same elements in turn."""
    if not np.ndim(value):
        return copy.copy(value)
    shape = [sizes.get(size, size) for size in value.shape]
    return np.resize(value, shape).copy("C" if value.flags.c_contiguous else "F")


def compare(program, calls):
    """Checks each call against NumPy, errors included. Returns the programs that it took to serve them."""
    programs = []

    def run(*arguments):
        if not (serving := [traced for traced in programs if traced.serves(arguments)]):
            programs.append(Traced(program, arguments))
            serving = programs[-1:]
        return serving[0](*arguments)

    for arguments in calls:
        assert_agrees(run, program, arguments)
    return programs


def assert_agrees(compiled, program, arguments):
    plain, traced = copy.deepcopy(arguments), copy.deepcopy(arguments)
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = program(*plain)
    except ERRORS:
        # A snippet may have several faults, and those in sizes are found first.
        with pytest.raises(ERRORS):
            compiled(*traced)
    else:
        assert_same((compiled(*traced), traced), (expected, plain))


def check_resized(snippet, changes):
    program, values = program_of(snippet, ARGUMENTS)
    return compare(program, [[resized(value, sizes) for value in values] for sizes in changes])


def check_calls(snippet, names, calls):
    """`calls` give values for the arguments in `names`."""
    program, _ = program_of(snippet, ARGUMENTS | dict.fromkeys(names))
    chosen = program.__code__.co_varnames[: program.__code__.co_argcount]
    every = (ARGUMENTS | dict(zip(names, call, strict=True)) for call in calls)
    return compare(program, [[arguments[name] for name in chosen] for arguments in every])
