"""Files, external data, opsets, functions, and all that is refused."""

import random
import tracemalloc

import numpy as np
import onnx
import pytest

import tilewright as tw
from tests.onnx_backend.graphs import model, normal
from tilewright.onnx import ModelError, UnsupportedModel

X, W = normal(2, 40), normal(40, 30)


def dense():
    return model("g (float[n, 40] x) => (float[n, 30] y) { z = MatMul(x, w)  y = Relu(z) }", w=W)


def assert_dense(prepared):
    np.testing.assert_allclose(prepared.run(X).y, np.maximum(X @ W, 0), atol=1e-5)


@pytest.fixture
def split(tmp_path):
    """The path of a model with external data."""
    path = tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    onnx.save(dense(), path, save_as_external_data=True, location="weights")
    return path


def test_a_message_a_file_and_external_data_agree(tmp_path, split):
    onnx.save(proto := dense(), tmp_path / "whole.onnx")
    for source in (proto, tmp_path / "whole.onnx", str(split)):
        assert_dense(tw.onnx.prepare(source))
    assert proto == dense()


@pytest.mark.parametrize("external", [False, True])
def test_weights_leave_the_heap_and_outlive_their_files(tmp_path, external):
    weight = normal(1000, 1000)
    proto = model("g (float[1000,1000] x) => (float[1000,1000] y) { y = Mul(x, w) }", w=weight)
    onnx.save(proto, tmp_path / "m", save_as_external_data=external)
    tracemalloc.start()
    prepared = tw.onnx.prepare(tmp_path / "m")
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (held < 0.2 * weight.nbytes, peak < 0.5 * weight.nbytes) == (True, True)
    program = prepared.compile(weight)
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    for (y,) in (program(weight), prepared.run(weight)):
        np.testing.assert_array_equal(y, weight * weight)


def test_constants_and_subgraphs_may_have_external_data(tmp_path):
    proto = model("""g (bool c) => (float[40, 30] y) { k = Constant<value_float=0.0>()
        y = If(c) <then_branch = a () => (float[40, 30] t) { t = Neg(w) },
                   else_branch = b () => (float[40, 30] e) { e = Abs(k) }> }""")
    proto.graph.node[0].attribute[0].CopyFrom(
        onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(W, "k"))
    )
    proto.graph.node[1].attribute[0].g.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(proto, tmp_path / "m", save_as_external_data=True, convert_attribute=True)
    prepared = tw.onnx.prepare(tmp_path / "m")
    np.testing.assert_array_equal([prepared.run([c]).y for c in (True, False)], [-W, abs(W)])


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_must_be_in_the_model_s_folder(split, way):
    outside = (split.parent / "weights").rename(split.parent.parent / "weights")
    (split.parent / "link").symlink_to(outside)
    proto = onnx.load(split, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = {
        "relative": "../weights",
        "absolute": str(outside),
    }.get(way, way)
    split.write_bytes(proto.SerializeToString())
    with pytest.raises(ModelError, match="outside the model's folder"):
        tw.onnx.prepare(split)


def test_a_cache_may_link_the_model_and_its_data_to_one_folder(split, tmp_path):
    for file in list(split.parent.iterdir()):
        (tmp_path / file.name).symlink_to(file)
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights"):
        (tmp_path / "snapshot" / name).symlink_to(split.parent / name)
    assert_dense(tw.onnx.prepare(tmp_path / "snapshot" / "model.onnx"))


def test_external_data_that_is_not_there(split):
    with pytest.raises(ModelError, match="Give the model's path"):
        tw.onnx.prepare(onnx.load(split, load_external_data=False))
    weights = split.parent / "weights"
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(ModelError, match="too short to hold the tensor 'w'"):
        tw.onnx.prepare(split)
    weights.unlink()
    with pytest.raises(ModelError, match="no such file"):
        tw.onnx.prepare(split)


def test_cut_and_foreign_files_are_refused(tmp_path):
    whole, path = dense().SerializeToString(), tmp_path / "model.onnx"
    cuts = [whole[:length] for length in range(0, len(whole) - 20, 97)]
    for contents in (
        *cuts,
        b"version https://git-lfs.github.com/spec/v1\n",
        b"PK\3\4" * 9,
        b"\x93NUMPY",
        b"<html>",
    ):
        path.write_bytes(contents)
        with pytest.raises(ModelError, match=r"model\.onnx isn't"):
            tw.onnx.prepare(path)


def test_a_damaged_file_loads_or_is_refused(tmp_path):
    text = (
        'g (float[n, 2] x) => (float[n, 2] y) { z = Gemm<alpha=2.0>(x, w)  y = Gelu<approximate="tanh">(z) }'
    )
    whole, path, chance = model(text, w=normal(2, 2)).SerializeToString(), tmp_path / "m", random.Random(0)
    refusals = 0
    for _ in range(600):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        path.write_bytes(damaged)
        try:
            tw.onnx.prepare(path)
        except (ModelError, UnsupportedModel):
            refusals += 1
    assert refusals > 300


def test_all_that_is_missing_is_listed():
    text = """g (float[2,2] x, bool c) => (float y, string s) {
        d = Det(x)  o = own.Strange(d)  s = Cast<to=8>(d)
        y = If(c) <then_branch = a () => (float t) { t = RandomNormalLike(o) },
                   else_branch = b () => (float e) { e = Identity(o) }> }"""
    with pytest.raises(
        UnsupportedModel, match=r": Det, RandomNormalLike, own\.Strange, the element type STRING$"
    ):
        tw.onnx.prepare(model(text))
    assert not tw.onnx.is_compatible(model(text))
    assert tw.onnx.is_compatible(dense())


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu(z)", "reads 'z', which nothing before it defines"),
        ("z = Relu(x)", "nothing defines the output 'y'"),
        ("y = Relu(x, x)", "the Relu node 'y' is invalid"),
        ("y = Concat(x, x)", "axis"),
    ],
)
def test_an_invalid_graph_is_refused(nodes, message):
    with pytest.raises(ModelError, match=message):
        tw.onnx.prepare(model(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x)  y = Relu(s)", "must be a tensor, but is a sequence"),
        (
            "y = Scan(x) <num_scan_inputs=1, body = b (float p, float q) => (float r) { r = Add(p, q) }>",
            "takes 2 inputs",
        ),
    ],
)
def test_a_misuse_of_types_names_its_node(nodes, message):
    with pytest.raises((TypeError, ValueError), match=f"node 'y': .*{message}"):
        tw.onnx.run_model(model(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"), [normal(2)])


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ('y = Gelu<approximate="sigmoid">(x)', 21, "Gelu with approximate='sigmoid'"),
        (
            "y, a, b, c, d = BatchNormalization(x, x, x, x, x)",
            9,
            "with the training outputs",
        ),
        (
            "y = AveragePool<kernel_shape=[2], dilations=[2], ceil_mode=1, count_include_pad=1>(x)",
            21,
            "AveragePool with count_include_pad",
        ),
    ],
)
def test_a_missing_form_is_refused_before_any_run(nodes, opset, message):
    with pytest.raises(UnsupportedModel, match=message):
        tw.onnx.prepare(model(f"g (float[] x) => (float[] y) {{ {nodes} }}", opset))


def test_a_future_opset_is_refused():
    with pytest.raises(UnsupportedModel, match="opset 999"):
        tw.onnx.prepare(model("g (float[2] x) => (float[2] y) { y = Relu(x) }", 999))


def test_a_model_s_own_functions():
    text = """g (float[3] x) => (float[3] y) { a = own.Leak<slope=0.5>(x)  y = own.Leak<slope=0.1>(a) }
        <domain: "own", opset_import: ["": 21]> Leak<slope> (x) => (y) {
            y = LeakyRelu<alpha: float=@slope>(x) }"""
    np.testing.assert_allclose(tw.onnx.run_model(model(text), np.float32([-4, 0, 4])).y, [-0.2, 0, 4])


def softmax_of_rows(x):
    return (np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)).astype(np.float32)


@pytest.mark.parametrize(
    ("opset", "nodes", "function"),
    [
        (
            6,
            "b = Constant<value=float[3] {1,2,3}>()  y = Add<broadcast=1, axis=1>(x, b)",
            lambda x: x + np.float32([[1], [2], [3]]),
        ),
        (6, "y = Clip<min=0.0>(x)", lambda x: np.maximum(x, 0)),
        (7, "y = Upsample<scales=[1.0, 1.0, 2.0]>(x)", lambda x: x.repeat(2, 2)),
        (
            7,
            "m = ReduceMax<axes=[0], keepdims=0>(x)  v = Mul(m, m)"
            "y = BatchNormalization<spatial=0, epsilon=1.0>(x, v, m, m, v)",
            lambda x: (x - (m := x.max(0))) / np.sqrt(m * m + 1) * m * m + m,
        ),
        (9, "y = Slice<starts=[1], ends=[9], axes=[2]>(x)", lambda x: x[..., 1:]),
        (9, "y = Pad<pads=[0,0,1,0,0,0], value=7.0>(x)", lambda x: np.insert(x, 0, 7, 2)),
        (9, "y, i = TopK<k=1>(x)", lambda x: x.max(2, keepdims=True)),
        (11, "y = Softmax(x)", softmax_of_rows),
        (11, "a, y = Split<axis=1, split=[1, 2]>(x)", lambda x: x[:, 1:]),
        (12, "s = ReduceSum<axes=[1]>(x)  y = Squeeze<axes=[1]>(s)", lambda x: x.sum(1)),
    ],
)
def test_older_opsets(opset, nodes, function):
    x = normal(2, 3, 4)
    (y,) = tw.onnx.run_model(model(f"g (float[2,3,4] x) => (float[] y) {{ {nodes} }}", opset), [x])
    np.testing.assert_allclose(y, function(x), rtol=1e-5, strict=True)
