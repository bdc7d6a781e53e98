import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import tilewright as tw
from tests.onnx_backend.graphs import model, normal
from tilewright.cli import app
from tilewright.onnx import prepare

SUMS = model(
    """g (float[n, 3] "x/0", int64[1] axes, float[3] w) => (float[?] total, float[n, 3] scaled)
    <float[3] w = {1, 2, 3}> { scaled = Mul("x/0", w)  total = ReduceSum<keepdims = 0>(scaled, axes) }"""
)
ROWS, W = np.array([1]), np.array([1, 2, 3], np.float32)


def test_a_saved_model_keeps_its_open_dimensions(tmp_path):
    prepare(SUMS).save(tmp_path / "m.tw", [normal(1, 3), ROWS])
    program = tw.load(tmp_path / "m.tw")
    for x in (normal(1, 3), normal(7, 3)):
        total, scaled = program(x, ROWS)
        np.testing.assert_allclose(total, (x * W).sum(1), 1e-5)
        np.testing.assert_array_equal(scaled, x * W)
    with pytest.raises(TypeError, match="axes equals the array that was compiled in"):
        program(x, np.array([0]))


def test_a_replaced_initializer_is_a_keyword(tmp_path):
    x = normal(2, 3)
    prepare(SUMS, dynamic=False).save(tmp_path / "m.tw", {"x/0": x, "axes": ROWS, "w": W})
    program = tw.load(tmp_path / "m.tw")
    np.testing.assert_array_equal(program(x, ROWS, w=-W)[1], x * -W)
    assert not program.fits(normal(3, 3), ROWS, w=W)


def test_an_error_names_the_node(tmp_path):
    picking = model("g (float[3] x, int64[2] i) => (float[2] picked) { picked = Gather(x, i) }")
    prepare(picking).save(tmp_path / "m.tw", [W, np.array([0, 1])])
    for tile in (None, 2):  # With the file's code, and from its graph.
        with pytest.raises(IndexError, match=r"^the Gather node 'picked': "):
            tw.load(tmp_path / "m.tw", tile=tile)(W, np.array([0, 3]))


def test_the_commands_keep_the_models_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(SUMS, "m.onnx")
    for line in ("save m.onnx -i axes=[1] -s n=2 -o m.tw", "run m.tw -s n=5 -o out.npz"):
        assert CliRunner().invoke(app, line.split()).exit_code == 0
    assert {name: x.shape for name, x in np.load("out.npz").items()} == {"total": (5,), "scaled": (5, 3)}
