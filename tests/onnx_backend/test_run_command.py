import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

from tests.onnx_backend.graphs import model, normal
from tilewright.cli import app

A, B = normal(4, 3), normal(4, 1)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = 'g (float[n, 3] a, float[n, ?] b) => (float[n, 3] file, float[n, 3] "[/bold]") '
    onnx.save(model(text + '{ file = Sub(a, b)  "[/bold]" = Neg(a) }'), "m.onnx")
    np.save("a.npy", A)
    np.save("b.npy", B)
    np.save("wide.npy", A.astype(float))
    np.savez("both.npz", b=B, a=A)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "both.npz").read_bytes()[:200])
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:140])


def run(arguments):
    return CliRunner().invoke(app, ["run", *arguments.split()])


@pytest.mark.parametrize(
    "inputs", ["-i both.npz", "-i a.npy -i b.npy", "-i b=b.npy -i a.npy", "-i b.npy -i a=a.npy"]
)
def test_inputs_from_files(inputs):
    result = run(f"m.onnx {inputs} -o out.npz")
    assert (result.exit_code, "[/bold]" in result.stdout, "Compiling" in result.stderr) == (0, True, True)
    np.testing.assert_equal(dict(np.load("out.npz")), {"file": A - B, "[/bold]": -A})


@pytest.mark.parametrize(("sizes", "rows"), [("", 1), ("-s n=5", 5), ("--size b=7x3 --target cpu", 7)])
def test_random_inputs(sizes, rows):
    assert [
        run(f"m.onnx {sizes} -o {seed}{k}.npz --seed {seed}").exit_code for k, seed in enumerate("001")
    ] == [0] * 3
    first, again, other = (np.load(f"{name}.npz")["file"] for name in ("00", "01", "12"))
    assert first.shape == (rows, 3)
    assert (first == again).all()
    assert (first != other).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx", "No such file"),
        ("m.onnx -s b=1x2", "inputs were a=1x3, b=1x2. Choose others with --size"),
        ("a.npy", "a.npy isn't an ONNX model"),
        ("m.onnx -i a.npy", "the input 'b' is missing"),
        ("m.onnx -i c=a.npy", "no input 'c'"),
        ("m.onnx -i both.npz -i a=a.npy", "given twice"),
        ("m.onnx -i both.npz -i a.npy", "more arrays than inputs"),
        ("m.onnx -i wide.npy -i b.npy", "its dtype is float64"),
        ("m.onnx -i cut.npz", "cut.npz isn't"),
        ("m.onnx -i cut.npy", "cut.npy isn't"),
        ("m.onnx -i m.onnx", "m.onnx isn't an .npy"),
        ("m.onnx -s rows=2", "n=N, a=NxN"),
        ("m.onnx -s b=2x2", "the Sub node 'file'"),
        ("m.onnx --target tpu", "the target 'tpu'"),
        ("m.onnx -o out.npy", "must end in .npz"),
        ("m.onnx -o absent/out.npz", "no folder absent"),
    ],
)
def test_mistakes_are_named(arguments, message):
    result = run(arguments)
    assert result.exit_code == 1
    assert message in result.stderr
