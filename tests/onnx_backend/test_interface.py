import pickle

import numpy as np
import onnx
import pytest

import tilewright as tw
from tests.onnx_backend.graphs import model, normal

X, K = normal(2, 3), np.arange(3)
PAIR = """g (float[n, 3] x, int64[3] k) => (float[n, 3] y, float[3, n] t) {
    y = Gather<axis=1>(x, k)  t = Transpose(x) }"""


@pytest.fixture(scope="module")
def prepared():
    prepared = tw.onnx.prepare(model(PAIR))
    prepared.run([X, K])
    return prepared


def test_inputs_come_in_order_or_by_name(prepared):
    for inputs in ([X, K], (X.tolist(), [0, 1, 2]), {"k": K, "x": np.asfortranarray(X)}):
        results = prepared.run(inputs)
        np.testing.assert_array_equal(results[0], X, strict=True)
        np.testing.assert_array_equal(results["t"], X.T, strict=True)
        assert results.t.flags.c_contiguous


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ([X], ValueError, r"must be 2, not 1. The model takes 'x': float32\[n, 3\], 'k': int64\[3\]"),
        ({"x": X}, ValueError, "'k' is missing"),
        ({"x": X, "k": K, "z": K}, ValueError, "no input 'z'"),
        ([X.astype(float), K], TypeError, r"'x' must be float32\[n, 3\], but its dtype is float64"),
        ([X, [0.5, 1, 2]], TypeError, "'k' must be int64"),
        ([X, None], TypeError, "'k' must be int64"),
        ([X, np.array(["a", "b", "c"])], TypeError, "'k' must be int64"),
        ([X.T, K], ValueError, r"'x' must be float32\[n, 3\], but its shape is \(3, 2\)"),
        ([X[0], K], ValueError, r"its shape is \(3,\)"),
        ([X, K + 1], IndexError, "the Gather node 'y': .*out of bounds"),
    ],
)
def test_wrong_inputs(prepared, inputs, error, message):
    with pytest.raises(error, match=message):
        prepared.run(inputs)


def test_outputs_can_go_to_another_process(prepared):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(prepared.run([X, K])))["t"], X.T)


def test_an_empty_batch_leaves_a_reshape_s_other_sizes_known():
    text = "g (float[n, 4, 3] x) => (float[n, 2, 6] y) { y = Reshape(x, shape) }"
    prepared = tw.onnx.prepare(model(text, shape=np.array([0, 2, -1])))
    for batch in (0, 3, 2, 0):
        np.testing.assert_array_equal(
            prepared.run(x := normal(batch, 4, 3)).y, x.reshape(batch, 2, 6), strict=True
        )


def test_outputs_share_no_memory():
    text = """g (float[2,3] x) => (float[2,3] a, float[2,3] b, float[2,3] x, float[2,3] w) {
        a = Identity(x)  b = Identity(a) }"""
    prepared = tw.onnx.prepare(model(text, w=X + 1))
    for place, result in enumerate(results := prepared.run(x := X.copy())):
        result += place + 1
    np.testing.assert_allclose(
        [*results, x, prepared.run(x).w], [X + k for k in (1, 2, 3, 5, 0, 1)], atol=1e-6
    )


def test_an_initializer_that_is_an_input_may_be_replaced():
    prepared = tw.onnx.prepare(
        model("g (float[2,3] x, float[2,3] w) => (float[2,3] y) { y = Mul(x, w) }", w=X)
    )
    np.testing.assert_array_equal(prepared.run([X]).y, X * X)
    np.testing.assert_array_equal(prepared.run({"x": X, "w": -X}).y, -X * X)


@pytest.mark.parametrize(
    "name", ["0", "class", "self", 'a"); raise SystemExit #\n\\', "../x:0 %s {0}", "é\0"]
)
def test_names_stay_text(name):
    proto = model("g (float[2,3] x, int64[3] k) => (float[2,3] y) { y = Gather<axis=1>(x, k) }")
    graph = proto.graph
    graph.name = graph.node[0].name = graph.input[0].name = graph.node[0].input[0] = name
    graph.output[0].name = graph.node[0].output[0] = name * 2
    prepared = tw.onnx.prepare(proto)
    np.testing.assert_array_equal(prepared.run({name: X, "k": K})[name * 2], X)
    with pytest.raises(IndexError) as caught:
        prepared.run([X, K + 9])
    assert repr(name) in str(caught.value)


def test_the_program_is_tw_s(prepared):
    program = prepared.compile([X, K])
    assert isinstance(program, tw.Program)
    assert "in0_x" in program.ir("tensor")
    np.testing.assert_array_equal(program(X, K)[0], X)


def test_options_are_those_of_jit():
    fixed = tw.onnx.prepare(model(PAIR), "CPU", dynamic=False)
    for rows in (2, 3, 4):
        fixed.run([normal(rows, 3), K])
    assert fixed.compilations == 3
    with pytest.raises(tw.CompileError, match="target 'tpu'"):
        tw.onnx.prepare(model(PAIR), target="tpu")
    assert tw.onnx.supports_device("CPU")
    assert not tw.onnx.supports_device("TPU")


def test_one_node():
    node = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    np.testing.assert_array_equal(tw.onnx.run_node(node, [X, np.float32(0)]).y, np.minimum(X, 0))
    with pytest.raises(TypeError, match="must have one dtype"):
        tw.onnx.run_node(node, [X, np.float64(0)])


def test_top_k_ranks_nan_above_infinity_and_equals_in_order():
    node = onnx.helper.make_node("TopK", ["x", "k"], ["y", "places"])
    x = np.float32([1, np.inf, np.nan, 1, -np.inf])
    assert tw.onnx.run_node(node, [x, np.int64([4])]).places.tolist() == [2, 1, 0, 3]


def test_integer_products_are_exact():
    random = np.random.default_rng(0)
    a, b = random.integers(0, 256, (5, 700), np.uint8), random.integers(-128, 128, (700, 9), np.int8)
    text = "g (uint8[5,700] a) => (int32[5,9] y) { y = MatMulInteger(a, b, za, zb) }"
    (y,) = tw.onnx.run_model(model(text, b=b, za=np.array(3, np.uint8), zb=b[0]), [a])
    np.testing.assert_array_equal(y, (a.astype(np.int32) - 3) @ (b.astype(np.int32) - b[0]), strict=True)
