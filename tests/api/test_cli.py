import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import tilewright as tw
from tilewright import demo
from tilewright.cli import app


def test_the_demo_checks_each_kernel(monkeypatch):
    monkeypatch.setattr(demo, "SETTLING_SECONDS", 0)
    monkeypatch.setattr(demo, "TIMED_SECONDS", 0)
    result = CliRunner().invoke(app, ["demo"])
    assert result.exit_code == 0
    assert result.output.count(" right ") == len(demo.KERNELS)


def test_the_demo_fails_on_a_wrong_result(monkeypatch):
    monkeypatch.setattr(demo, "KERNELS", {abs: [(30,)]})
    monkeypatch.setattr(demo, "jit", lambda kernel, jit=demo.jit: jit(lambda x: -x))
    monkeypatch.setattr(demo, "TIMED_SECONDS", 0)
    result = CliRunner().invoke(app, ["demo"])
    assert (result.exit_code, "WRONG" in result.output) == (1, True)


KERNELS = """
from typing import NamedTuple

import numpy as np
import tilewright as tw
from neighbour import TWO


class Pair(NamedTuple):
    low: object
    high: object


def scaled(x, w, scale=1.0, *, axis=None):
    return ((x @ w) * scale).sum(axis)


@tw.jit(target="ascend-950")
def doubled(x):
    x *= TWO


def ends(x):
    return {"ends": Pair(x.min(), [x.max(0)]), "none": None}


def mistaken(x):
    return x + undefined


def namesake(x):
    x += 1
    return {"x": -x}
"""
X, W = np.arange(6, dtype=np.float32).reshape(2, 3), np.ones((3, 4), np.float32)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "k.py").write_text(KERNELS)
    (tmp_path / "neighbour.py").write_text("TWO = 2")
    (tmp_path / "broken.py").write_text("def f(:")
    (tmp_path / "raising.py").write_text("\n{}['key']")
    np.save("x.npy", X)
    np.savez("both.npz", x=X, w=W)
    return lambda line: CliRunner().invoke(app, line.split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("scaled -i both.npz -i scale=0.5 -i axis=1", {"result": (X @ W).sum(1) / 2}),
        ("scaled -i both.npz -i -2 -d x=float64", {"result": np.float64(-120)}),
        ("scaled -i x.npy -s w=3x0 -i axis=(1,)", {"result": np.zeros(2, np.float32)}),
        ("doubled -i x.npy --target cpu", {"x": 2 * X}),
        ("namesake -i x.npy", {"x": X + 1, "x_": -X - 1}),
        ("ends -i x.npy", {"ends.low": X.min(), "ends.high[0]": X[1]}),
    ],
)
def test_a_function_runs_on_files_and_literals(command, line, expected):
    assert command(f"run k.py:{line} -o out.npz").exit_code == 0
    saved = dict(np.load("out.npz"))
    assert saved.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(saved[name], value, strict=True)


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("ir k.py:scaled -s x=8x3 -s w=3x5 -l tensor -d float16 -d w=int8", ["float16[8, 3]", "int8[3, 5]"]),
        ("ir k.py:scaled -s x=8x3 -s w=3x5 -l tensor --dynamic", ["x_shape"]),
        ("ir k.py:doubled -s x=64x64 --tile 16x32 --target cpu", ["for each tile", "< 16", "< 32"]),
        ("emit k.py:doubled -s x=64 --target cpu", ["define"]),
        ("emit k.py:doubled -s x=64", ["pto."]),
        ("emit k.py:doubled -s x=64 --target cuda", ["@triton.jit"]),
        ("profile k.py:doubled -s x=64 -o trace.json", ["ascend-950", "simulated"]),
    ],
)
def test_a_function_is_shown(command, line, shown):
    result = command(line)
    assert (result.exit_code, [text for text in shown if text not in result.stdout]) == (0, [])
    assert Path("trace.json").exists() == line.startswith("profile")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("k.py", "as in k.py:FUNCTION. It defines Pair, scaled, doubled, ends, mistaken"),
        ("k.py:other", "k.py has no function 'other'"),
        ("absent.py:f", "there is no file absent.py"),
        ("broken.py:f", "(broken.py, line 1)"),
        ("raising.py:f", "raising.py:2: KeyError: 'key'"),
        ("k.py:mistaken -s x=3", "k.py:28: NameError"),
        ("k.py:scaled -s x=3", "the input 'w' is missing"),
        ("k.py:scaled -s x=2x3 -s w=4x4", "The random inputs were x=2x3, w=4x4"),
        ("k.py:ends -s y=3", "one of these forms: x=NxN"),
        ("k.py:ends -s x=-3", "one of these forms"),
        ("k.py:ends -s x=3 -i x.npy", "given twice"),
        ("k.py:ends -s x=3 -d complex64", "must name one of bool"),
        ("k.py:ends -s x=3 -d y=int8", "no input 'y'"),
        ("k.py:ends -s x=3 --tile big", "--tile must be"),
        ("k.py:ends -s x=3 --buffers 7", "buffers must be"),
        ("k.py:ends -s x=99999999x99999999", "allocate"),
        ("k.py:ends -i x=absent.npy", "No such file"),
    ],
)
def test_mistakes_with_a_function_are_named(command, line, message):
    result = command(f"ir {line}")
    assert (result.exit_code, type(result.exception)) == (1, SystemExit)
    assert message in result.stderr


def test_clearing_the_cache_spares_other_files(command, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    assert "0 entries" in command("cache").stdout
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    (tmp_path / f"{'0' * 64}.tile").mkdir()
    (tmp_path / "bathroom.tile").touch()
    others = set(tmp_path.iterdir())
    (tmp_path / f"{'a' * 64}.tile").write_bytes(bytes(200_000))
    assert "1 entry in 0.2 MB" in command("cache show").stdout
    assert "deleted 1 entry" in command("cache clear").stdout
    assert set(tmp_path.iterdir()) == others


def test_a_saved_program_runs_without_its_source(command):
    assert (
        command("save k.py:scaled -s x=5x3 -s w=3x4 -i scale=1.0 -i axis=1 --dynamic -o f.tw").exit_code == 0
    )
    Path("k.py").unlink()
    assert command("run f.tw -i both.npz -i scale=2 -i axis=1 -o out.npy").exit_code == 0
    np.testing.assert_array_equal(np.load("out.npy"), (X @ W).sum(1) * 2)
    assert command("run f.tw -i [[1,2,3],[4,5,6]] -i [[1,0],[0,1],[0,0]] -i 1 -i 1 -o out.npy").exit_code == 0
    assert np.load("out.npy").tolist() == [3, 9]
    assert command("tune f.tw -i both.npz -i 2 -i 1 --budget 0.01 -o tuned.tw").exit_code == 0
    np.testing.assert_array_equal(tw.load("tuned.tw")(X, W, 2.0, axis=1), (X @ W).sum(1) * 2)
    for line, message in [
        ("run f.tw -i both.npz", "the input 'scale' is missing"),
        ("run f.tw -i both.npz -i 2 -i 1 -d w=int8", "the inputs don't fit scaled: w must be"),
        ("ir both.npz", "both.npz isn't a Tilewright program"),
        ("save f.tw -o x.npy", "x.npy must end in .tw"),
    ]:
        assert message in command(line).stderr


def test_inputs_within_a_saved_programs_arguments_have_names(command):
    def layer(x, layers, settings):
        x *= layers[-1]["w"].weight
        return x.sum(settings.axis) * len(layers)

    layers = [None, {"w": SimpleNamespace(weight=X.T)}]
    tw.jit(layer).compile(X.T.copy(), layers, SimpleNamespace(axis=0)).save("f.tw")
    np.save("t.npy", X.T.copy())
    assert command("run f.tw -i t.npy -i layers[-1]['w'].weight=t.npy -o out.npz").exit_code == 0
    np.testing.assert_equal(dict(np.load("out.npz")), {"x": X.T**2, "result": 2 * (X.T**2).sum(0)})


def test_the_commands_in_the_docs_work(command):
    root = Path(__file__).parents[2]
    Path("examples").symlink_to(root / "examples")
    lines = re.findall(r"^tilewright (.*)", (root / "docs/cli.md").read_text(), re.MULTILINE)
    assert [line for line in lines if command(line).exit_code] == []
    np.testing.assert_allclose((np.load("result.npy") ** 2).mean(-1), np.ones(5), 1e-4)
