"""The scalar pipe's assembly means what NumPy does: the C++ that the assembler makes of it runs here."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from npu.assembler import assemble
from npu.handwritten import CHIPS, parameter, routine

from tilewright.ir import dtypes
from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import BOOL, F32, I8, I32, I64, U8, U32
from tilewright.ir.operators import OPERATORS, reference_value
from tilewright.ir.statements import Loop
from tilewright.ir.symbolic import Var
from tilewright.npu import isa, pto

MACHINE = CHIPS[0]
NAMES = (
    "add subtract multiply divide maximum minimum negative absolute equal not_equal less less_equal signbit "
    "sort_key bitwise_and bitwise_or bitwise_xor invert left_shift right_shift fmod floor_divide remainder"
)
# Scalar code needs nothing of the vendor's toolkit but these.
UNUSED = "set_mask_norm set_vector_mask pipe_barrier set_flag wait_flag dcci dsb"
PRELUDE = "#include <cstdint>\n#include <cmath>\nnamespace pto {}\n"
PRELUDE += "".join(f"#define {name}\n" for name in ("__DAV_VEC__", "AICORE", "__gm__", "__global__"))
PRELUDE += "".join(f"#define {name}(...)\n" for name in UNUSED.split())


def cases():
    for dtype in (BOOL, I8, U8, I32, U32, I64, F32):
        awkward = [*dtypes.limits(dtype), 0, 1, 3, 7, 31, 32, 63, 64, -1, -7]
        values = np.array(awkward + [np.nan, -0.0, 2.5] * (dtype == F32)).astype(dtype)
        pairs = [side.flatten() for side in np.meshgrid(values, values)]
        for name in NAMES.split():
            rounds_floats = dtype == F32 and name in ("floor_divide", "remainder")
            if dtypes.kind(dtype) in OPERATORS[name].kinds and not rounds_floats:
                yield name, pairs[: OPERATORS[name].arity]


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_operators_on_awkward_values(tmp_path):
    routines, calls = [], []
    for name, operands in cases():
        i, sources = Var("i", operands[0].size), [parameter("x", operand) for operand in operands]
        value = ex.apply(name, *(ex.Element(source, (i,)) for source in sources))
        wanted = reference_value(name, operands, value.dtype)
        target = parameter("result", wanted)
        loop = Loop(i, 0, i.size, (isa.instruction(MACHINE, "write", isa.Region(target, i), value),))
        routines.append(routine([*sources, target], f"{name}_{operands[0].dtype}", vector=(loop,)))
        calls.append((operands, wanted))
    source = assemble(pto.assembly(routines, MACHINE), MACHINE).replace(
        '#include "pto/pto-inst.hpp"', PRELUDE
    )
    command = ["c++", "-x", "c++", "-std=c++20", "-shared", "-fPIC", "-w", "-", "-o", tmp_path / "scalars.so"]
    subprocess.run(command, input=source, text=True, check=True)
    library = ctypes.CDLL(tmp_path / "scalars.so")
    for code, (operands, wanted) in zip(routines, calls, strict=True):
        result = np.zeros_like(wanted)
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (*operands, result))
        library[f"{code.name}_vector"](*pointers, ctypes.c_int64(0), ctypes.c_int64(1))
        np.testing.assert_array_equal(result, wanted, code.name)
