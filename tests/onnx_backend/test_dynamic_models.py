"""Shapes and control flow that depend on a call. They must not cost a compilation for each value."""

import numpy as np
import pytest

import tilewright as tw
from tests.onnx_backend.graphs import agrees, model, normal

FED_BY_TENSORS = {
    "Reshape": (
        "(float[4,6] x, int64[3] s) => (float[?,?,?] y) { r = Reshape(x, s)  y = Softmax(r) }",
        [[normal(4, 6), shape] for shape in ([2, 3, 4], [0, -1, 2], [-1, 0, 1], [24, 1, 1])],
    ),
    "Slice": (
        "(float[7,3] x, int64[1] a, int64[1] b, int64[1] c) => (float[?,3] y) "
        "{ axes = Constant<value_ints=[0]>()  y = Slice(x, a, b, axes, c) }",
        [
            [normal(7, 3), [a], [b], [c]]
            for a, b, c in [(1, 5, 1), (-1, -(2**63), -2), (3, 2**63 - 1, 3), (5, 2, 1)]
        ],
    ),
    "Expand": (
        "(float[3,1] x, int64[3] s) => (float[?,3,?] y) { y = Expand(x, s) }",
        [[normal(3, 1), shape] for shape in ([2, 3, 4], [1, 1, 1], [5, 1, 0])],
    ),
    "Range": (
        "(int64 a, int64 b, int64 c) => (int64[?] y) { y = Range(a, b, c) }",
        [[0, 9, 2], [9, 0, -4], [3, 3, 1]],
    ),
    "TopK": (
        "(float[3,9] x, int64[1] k) => (float[3,?] y, int64[3,?] i) { y, i = TopK(x, k) }",
        [[normal(3, 9), [k]] for k in (1, 4, 9)],
    ),
    "NonZero": (
        """(float[4,5] x) => (float[?,?] y) {
            one = Constant<value_float=1.0>()  large = Greater(x, one)  found = NonZero(large)
            places = Transpose(found)  picked = GatherND(x, places)  count = Shape(picked)
            first = Constant<value_ints=[1]>()  shape = Concat<axis=0>(first, count)
            row = Reshape<allowzero=1>(picked, shape)  y = Sigmoid(row) }""",
        [[normal(4, 5) * scale] for scale in (1, 3, 9)],
    ),
    "If": (
        """(float[5] x) => (float[?] y) {
            sum = ReduceSum<keepdims=0>(x)  zero = Constant<value_float=0.0>()  c = Greater(sum, zero)
            y = If(c) <then_branch = a () => (float[5] t) { t = Exp(x) },
                       else_branch = b () => (float[10] e) { e = Concat<axis=0>(x, x) }> }""",
        [[normal(5)], [-normal(5)]],
    ),
    "Scan": (
        """(float[3] s, float[6,3] x) => (float[3] last, float[6,3] all) {
            last, all = Scan(s, x) <num_scan_inputs = 1,
                body = b (float[3] old, float[3] row) => (float[3] new, float[3] out) {
                    sum = Add(old, row)  new = Tanh(sum)  out = Neg(new) }> }""",
        [[normal(3), normal(6, 3, seed=seed)] for seed in range(2)],
    ),
}


@pytest.mark.parametrize("name", FED_BY_TENSORS)
def test_values_never_cost_a_compilation(name):
    text, calls = FED_BY_TENSORS[name]
    assert agrees(model(f"g {text}"), *calls).compilations == 1


def test_a_softmax_may_be_of_nothing():
    text = "g (float[4] x, bool[4] keep) => (float[?] y) { kept = Compress(x, keep)  y = Softmax(kept) }"
    prepared = tw.onnx.prepare(model(text))
    assert prepared.run([np.ones(4, np.float32), [True, False, True, False]]).y.tolist() == [0.5, 0.5]
    assert prepared.run([np.ones(4, np.float32), [False] * 4]).y.shape == (0,)


HALVING = """g (int64 most, bool starts, float[2] x) => (float[2] last, float[?,2] all) {
    last, all = Loop(most, starts, x) <body = b (int64 i, bool c, float[2] old)
        => (bool on, float[2] new, float[2] row) {
        half = Constant<value_float=0.5>()  new = Mul(old, half)  row = Identity(old)
        top = ReduceMax<keepdims=0>(new)  on = Greater(top, half) }> }"""


def test_a_loop_ends_by_its_count_or_its_condition():
    prepared = tw.onnx.prepare(model(HALVING))
    for most, starts, first, trips in [
        (3, True, 64, 3),
        (2**63 - 1, True, 2.0**70, 71),
        (9, False, 8, 0),
        (-1, True, 8, 0),
    ]:
        last, rows = prepared.run([most, starts, [first, 1.0]])
        expected = np.float32([first, 1]) * 0.5 ** np.arange(trips + 1)[:, None]
        np.testing.assert_array_equal(np.vstack([rows, last]), expected)
    assert prepared.compilations == 1


def test_a_loop_may_grow_its_state_and_hold_a_branch():
    text = """g (int64 n) => (int64[?] evens) {
        none = Constant<value = int64[0] {}>()  two = Constant<value_int=2>()
        first = Constant<value_ints=[0]>()
        evens = Loop(n, "", none) <body = b (int64 i, bool c, int64[?] old) => (bool on, int64[?] new) {
            on = Identity(c)  rest = Mod(i, two)  odd = Cast<to=9>(rest)
            new = If(odd) <then_branch = t () => (int64[?] a) { a = Identity(old) },
                else_branch = e () => (int64[?] z) {
                    item = Unsqueeze(i, first)  z = Concat<axis=0>(old, item) }> }> }"""
    prepared = tw.onnx.prepare(model(text))
    assert [prepared.run([n]).evens.tolist() for n in (0, 1, 6)] == [[], [0], [0, 2, 4]]
    assert prepared.compilations == 1


def test_a_branch_that_is_not_taken_may_not_fit_the_inputs():
    text = """g (bool c, float[n] x, float[m] past) => (float[?] y) {
        y = If(c) <then_branch = a () => (float[?] t) { t = Add(x, past) },
                   else_branch = b () => (float[?] e) { e = Neg(x) }> }"""
    agrees(model(text), [False, normal(3), normal(0)], [True, normal(3), normal(3)])


def test_shape_arithmetic_leaves_nothing_to_run():
    text = """g (float[batch, length, 8] x) => (float[batch, 2, length, 4] y) {
        shape = Shape(x)  zero = Constant<value_int=0>()  first = Constant<value_ints=[0]>()
        batch = Gather(shape, zero)  leading = Unsqueeze(batch, first)  length = Shape<start=1, end=2>(x)
        width = Shape<start=2>(x)  two = Constant<value_ints=[2]>()  half = Div(width, two)
        target = Concat<axis=0>(leading, length, two, half)
        heads = Reshape(x, target)  y = Transpose<perm=[0, 2, 1, 3]>(heads) }"""
    prepared = agrees(model(text), *([normal(batch, 3 * batch + 1, 8)] for batch in range(2, 7)))
    assert prepared.compilations == 2
    assert "int64" not in prepared.compile([normal(9, 5, 8)]).ir("tensor")


def test_only_undeclared_sizes_become_symbolic():
    proto = model("g (float[n, 6] x) => (float[n, 5] y) { y = MatMul(x, w) }", w=normal(6, 5))
    assert agrees(proto, *([normal(n, 6)] for n in (2, 7, 1, 0)), dynamic=True).compilations == 1


def test_an_axis_from_an_input_gets_a_program_for_each_value():
    proto = model("g (float[3,4] x, int64[1] axes) => (float[?] y) { y = ReduceSum<keepdims=0>(x, axes) }")
    assert agrees(proto, *([normal(3, 4), [axis]] for axis in (0, 1, 0, 1))).compilations == 2


def test_an_axis_from_data_is_refused():
    text = "g (float[99] x) => (float[?] y) { axes = ArgMax(x)  y = ReduceSum(x, axes) }"
    with pytest.raises(tw.onnx.UnsupportedModel, match="ReduceSum node 'y': an axis must be a constant"):
        tw.onnx.run_model(model(text), [normal(99)])


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("Reshape", [normal(4, 6), [5, 5, 1]]),
        ("Reshape", [normal(4, 6), [-1, 5, 1]]),
        ("Reshape", [normal(4, 6), [-2, 12, -1]]),
        ("Expand", [normal(3, 1), [2, 2, 2]]),
        ("Slice", [normal(7, 3), [0], [3], [0]]),
        ("TopK", [normal(3, 9), [10]]),
    ],
)
def test_a_value_that_does_not_fit_names_its_node(name, inputs):
    with pytest.raises(ValueError, match=f"the {name} node"):
        tw.onnx.run_model(model(f"g {FED_BY_TENSORS[name][0]}"), inputs)
