"""Rewrites that must not fire, and what the host and the kernels must agree on."""

import numpy as np
import pytest
from triton.runtime.errors import InterpreterError

from tests.cuda_backend import races
from tests.cuda_backend.test_programs import SMALL_GPU, on_gpu
from tests.programs.comparing import assert_equals_numpy
from tilewright.cuda import machines
from tilewright.cuda.codegen import descriptors
from tilewright.cuda.codegen.context import Context
from tilewright.cuda.lowering.accumulation import accumulate_in_place
from tilewright.cuda.lowering.windows import starts_afresh
from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F32
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var


def local(*shape):
    return Buffer("local", "local", F32, shape)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("is_whole", [True, False])
def test_only_a_whole_product_is_added_in_place(is_whole):
    i, j, k, m, n = (Var(name, 16) for name in "ijkmn")
    a, b, product, total = (local(16, 16) for _ in range(4))
    terms = ex.apply("multiply", Element(a, (i, k)), Element(b, (k, j)))
    index, axes = ((m, n), (m, n)) if is_whole else ((m, 0), (m,))
    body = (
        Assign(Element(product, (i, j)), terms, (i, j), "contract", "add", (k,)),
        Assign(Element(total, index), ex.apply("add", Element(product, index), Element(a, index)), axes),
    )
    assert (accumulate_in_place(body) != body) == is_whole


@pytest.mark.parametrize(("written", "is_afresh"), [(16, True), (8, True), (7, False)])
def test_a_partial_write_keeps_what_an_earlier_trip_left(written, is_afresh):
    kept, i, j = local(16), Var("i", written), Var("j", 8)
    body = (
        Assign(Element(kept, (i,)), ex.constant(1, F32), (i,)),
        Assign(Element(local(8), (j,)), Element(kept, (j,)), (j,)),
    )
    assert starts_afresh(kept, body) == is_afresh


def test_a_box_is_padded_with_zeros_along_a_dimension_of_one():
    buffer = Buffer("a", "parameter", F32, (8, 1, 32))
    assert descriptors.dimensions(buffer, (8, 1, 32)) == (0, 2)
    assert descriptors.dimensions(buffer, (8, 2, 32)) == (0, 1, 2)


def test_results_that_nothing_writes_may_have_late_shapes():
    def function(x):
        count = len(x[x > 0])
        return np.zeros((count, 0)), np.empty(count), x + 1

    x = normal(9)
    empty, unset, other = on_gpu(function)(x)
    assert (empty.shape, unset.shape) == (((x > 0).sum(), 0), ((x > 0).sum(),))
    np.testing.assert_array_equal(other, x + 1)


def test_scratch_is_reserved_only_for_programs_that_have_a_tile():
    def function(x, limit):
        while x.max() < limit:
            row = np.cumsum(np.abs(x[0]))
            x = x + (row[::-1] * row).max()
        return x

    arguments = [normal(400, 100), 1e4]
    source = assert_equals_numpy(function, lambda: arguments, target=SMALL_GPU).source()
    assert "_scratch" in source
    assert f"gpu.allocate({8 * SMALL_GPU.cores} * " not in source


def recurrence(x):
    for step in range(1, len(x)):
        x[step] = x[step - 1, ::-1] * 0.5 + x[step]


@pytest.mark.skipif(machines.has_gpu(), reason="it watches the interpreter")
@races.watched()
def test_threads_wait_for_each_others_stores(monkeypatch):
    assert_equals_numpy(recurrence, lambda: [normal(9, 16)], target=SMALL_GPU)
    monkeypatch.setattr(Context, "barrier", lambda context: None)
    with pytest.raises(InterpreterError, match="without a barrier"):
        on_gpu(recurrence)(normal(10, 16))
