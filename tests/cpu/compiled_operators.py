"""Compiles element-wise operators into loops that run on NumPy arrays."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pytest

from tilewright.cpu import elementwise, machines
from tilewright.cpu.llvm import engine
from tilewright.cpu.llvm.builder import POINTER, Module
from tilewright.cpu.maths.support import is_x86
from tilewright.ir.dtypes import BOOL, I64
from tilewright.ir.operators import OPERATORS

HOST = machines.host()
ON_X86 = pytest.mark.skipif(not is_x86(HOST), reason="runs x86 code")
# A machine and a number of lanes.
TARGETS = [
    pytest.param((HOST, 1), id="host-scalar"),
    pytest.param((HOST, 16), id="host-16"),
    pytest.param((machines.SSE2, 3), id="sse2-3", marks=ON_X86),
]


@dataclass(frozen=True)
class Case:
    operator: str
    source: np.dtype
    cast_to: np.dtype | None = None

    @property
    def operands(self):
        alike = (self.source,) * OPERATORS[self.operator].arity
        return (BOOL, *alike[1:]) if self.operator == "where" else alike

    @property
    def result(self):
        return OPERATORS[self.operator].result_type(self.operands) if self.cast_to is None else self.cast_to

    def __str__(self):
        return f"{self.operator}_{self.source}_{self.result}"


def module_of(cases: Sequence[Case], machine, lanes: int) -> str:
    """A function for each case, which takes a count, the output and the inputs."""
    module = Module()
    for case in cases:
        with module.function(str(case), None, I64, POINTER, *[POINTER] * len(case.operands)) as code:
            count, output, *inputs = code.arguments
            with code.count(0, count, lanes) as i:
                operands = [p.at(i, t).load(t, lanes) for p, t in zip(inputs, case.operands, strict=True)]
                result = elementwise.apply(case.operator, operands, case.result, machine)
                assert (result.dtype, result.lanes) == (case.result, lanes), case
                output.at(i, case.result).store(result)
    return str(module)


class CompiledOperators:
    def __init__(self, cases: Sequence[Case], machine, lanes: int):
        self.lanes = lanes
        code = engine.object_code(module_of(cases, machine, lanes), machine)
        self.library = engine.Library([code], map(str, cases))

    def __call__(self, case: Case, *arrays):
        count = len(arrays[0])
        padded = [np.concatenate([array, np.zeros(self.lanes, array.dtype)]) for array in arrays]
        output = np.empty(count + self.lanes, case.result)
        addresses = [array.ctypes.data for array in (output, *padded)]
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(addresses))
        signature(self.library[str(case)])(count, *addresses)
        return output[:count]


def random_bits(rng, dtype, count):
    return rng.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)


def all_pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]
