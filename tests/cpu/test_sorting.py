"""The native sort of one row."""

import ctypes
import itertools

import numpy as np
import pytest
from machines import MACHINES

from tilewright.cpu.llvm import engine
from tilewright.cpu.routines import sorting
from tilewright.ir.dtypes import U32, U64

KEYS = {
    "uniform": lambda rng, n, top: rng.integers(0, top, n, np.uint64, endpoint=True),
    "ties": lambda rng, n, top: rng.choice(np.array([0, 1, 7, top - 1, top], np.uint64), n),
    "equal": lambda rng, n, top: np.full(n, top, np.uint64),
    "rising": lambda rng, n, top: np.arange(n),
    "falling": lambda rng, n, top: np.arange(n)[::-1],
    "every magnitude": lambda rng, n, top: np.uint64(top) >> rng.integers(0, 64, n, np.uint64),
}
FENCE = -7


@pytest.fixture(scope="module", params=itertools.product([U32, U64], MACHINES[::2]))
def routine(request):
    dtype, machine = request.param
    unit = sorting.sort(dtype, machine)
    library = engine.Library([engine.object_code(str(unit.write()), machine)], [unit.name])
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 2, *[ctypes.c_void_p] * 3)
    yield dtype, signature(library[unit.name])


@pytest.mark.parametrize("kind", KEYS)
def test_the_least_keys_come_in_stable_order(routine, kind):
    dtype, sort = routine
    rng = np.random.default_rng(0)
    for n in (0, 1, 2, 7, 16, 17, 24, 64, 128, 129, 257, 5000, 70_001):
        keys = KEYS[kind](rng, n, np.iinfo(dtype).max).astype(dtype)
        expected = np.argsort(keys, kind="stable")
        for count in {min(n, count) for count in (0, 1, 2, 8, 100, 2048, n // 2, n)}:
            overwritten, positions = keys.copy(), np.full(count + 1, FENCE)
            scratch = np.full(sorting.scratch_elements(n) + 1, FENCE)
            sort(n, count, overwritten.ctypes.data, positions.ctypes.data, scratch.ctypes.data)
            np.testing.assert_array_equal(positions[:-1], expected[:count])
            assert positions[-1] == scratch[-1] == FENCE
