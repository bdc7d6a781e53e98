import enum
import logging
import os
import subprocess
import sys
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import tilewright as tw
from tests.saving import corpus
from tests.saving.corpus import CASES, Layer, ramp
from tests.saving.test_format import FOLDER, assert_same, outcome
from tilewright import targets, winners
from tilewright.backend import Tuning
from tilewright.cpu import cache, machines

X = ramp(4, 6)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.tw"


@pytest.fixture
def reloaded(path):
    def through_a_file(function, *args, **options):
        tw.jit(function, **options).compile(*args).save(path)
        return tw.load(path)

    return through_a_file


@pytest.mark.parametrize("name", ["primitives", "control_flow", "convention", "in_place", "on_an_npu"])
def test_a_loaded_program_is_the_same_program(name, path):
    case = CASES[name]
    *args, kwargs = case.calls[0]()
    program = tw.jit(case.function, **case.options).compile(*args, **kwargs)
    program.save(path)
    loaded = tw.load(path)
    for call in case.calls:
        assert_same(outcome(loaded, call), outcome(case.function, call))
    assert loaded.ir("execute") == program.ir("execute")


ELSEWHERE = """
import sys, numpy as np, tilewright as tw
from tilewright.cpu.llvm import engine
from tilewright.passes import pipeline
engine.object_code = pipeline.run = None
program = tw.load(sys.argv[1])
for rows in (3, 3000):
    np.save(f"{rows}.npy", program(np.ones((rows, 6), np.float32)))
assert not {"tilewright.frontend", "torch"} & sys.modules.keys()
"""


def test_another_process_needs_no_source_and_compiles_nothing(path, tmp_path):
    def layer(x):
        return np.maximum(x @ corpus.WEIGHT, 1.5)

    tw.jit(layer, dynamic=True).compile(X).save(path)
    environment = os.environ | {
        "TILEWRIGHT_CACHE_DIR": str(tmp_path / "empty"),
        "TILEWRIGHT_NUM_THREADS": "3",
    }
    subprocess.run([sys.executable, "-c", ELSEWHERE, path], check=True, cwd=tmp_path, env=environment)
    for rows in (3, 3000):
        assert_same(np.load(tmp_path / f"{rows}.npy"), layer(np.ones((rows, 6), np.float32)))


@pytest.mark.parametrize("change", ["nothing", "build", "cores"])
def test_it_is_compiled_again_for_another_build_or_cpu(change, path, monkeypatch, caplog):
    tw.jit(np.negative).compile(X).save(path)
    if change == "build":
        monkeypatch.setattr(cache, "compiler_version", lambda: "another")
    if change == "cores":
        monkeypatch.setattr(machines, "host", lambda host=machines.host(): replace(host, cores=31))  # noqa: B008
    with caplog.at_level(logging.INFO, "tilewright"):
        assert_same(tw.load(path)(X), -X)
    assert ("its code suits this computer" in caplog.text) == (change == "nothing")


def test_a_machine_that_cannot_run_here_gives_way_to_this_one(reloaded):
    other = machines.SSE2 if machines.host().name == "neon" else machines.NEON
    assert_same(reloaded(np.negative, X, target=other)(X), -X)


def test_a_machine_of_the_users_own_is_kept(reloaded):
    chip = targets.machine_of("ascend-910b")
    slow = replace(chip, costs=replace(chip.costs, launch_cycles=5e6, measured=(("0f", 2.0),)))
    assert reloaded(np.negative, X, target=slow).profile(X).ticks > 5e6
    with pytest.raises(tw.SaveError, match="can't describe its machine"):
        reloaded(np.negative, X, target=replace(chip, flag_ids=3))


def test_options_scopes_and_tuned_choices_are_kept(path):
    def halved(x):
        with tw.scope("half"):
            return x / 2

    x = ramp(300, 700)
    plain = tw.jit(halved).compile(x)
    compiled = plain._compiled
    choices = {name: list(question.ranked())[-1] for name, question in compiled.questions.items()}
    tuned = tw.Program(
        "halved", plain._plan, type(compiled)(compiled.graph, compiled.machine, Tuning(choices=choices))
    )
    tuned.save(path)
    assert tw.load(path).ir("tile") == tuned.ir("tile") != plain.ir("tile")
    assert "'half'" in tuned.ir("tile")
    assert "pto." in tw.load(path, target="ascend-950").source()


def test_what_was_tuned_here_steers_a_file_that_is_compiled_again(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    plain = tw.jit(np.negative, target="ascend-910b").compile(ramp(300, 700))
    plain.save(path)
    for name, question in plain.compiled.questions.items():
        winners.keep(name, list(question.ranked())[-1])
    assert tw.load(path).ir("tile") != plain.ir("tile")


def test_a_missing_process_group_is_named():
    with pytest.raises(TypeError, match="default process group must be 2, but it is 'not initialised'"):
        tw.load(FOLDER / "collectives.tw")(ramp(4, 2))


def test_captures_are_saved_as_they_are_at_the_time(path):
    held = SimpleNamespace(weight=np.ones(3), total=np.zeros(3), scale=1.0)

    @tw.jit
    def accumulate(x):
        held.total += held.weight * x * held.scale
        return held.total.sum()

    accumulate(np.ones(3))
    held.weight, held.total, held.scale = np.ones(4), np.zeros(4), 2.0
    program = accumulate.compile(x := np.ones(4))
    held.weight[:], held.scale = 5, 3.0
    program.save(path)
    held.weight[:] = 0
    first, second = tw.load(path), tw.load(path)
    assert [first(x), first(x), second(x), held.total.sum()] == [60, 120, 60, 0]
    assert not first.fits(np.ones(5))
    first.save(path)
    assert tw.load(path)(x) == 180


def test_only_the_part_of_an_array_that_is_captured_is_saved(reloaded, path):
    column = np.full((3, 1000), 777.0)[::-1, 5]
    column[:] = 1, 2, 3
    assert reloaded(lambda x: x * column, np.ones(3))(np.ones(3)).tolist() == [1, 2, 3]
    assert np.float64(777).tobytes() not in path.read_bytes()


def test_a_call_that_does_not_fit_is_refused(reloaded):
    table = tw.constant([1, 2])
    program = reloaded(lambda layer, x, table: layer.apply(x) + table[0], Layer(X), X, table)
    assert_same(program(SimpleNamespace(weight=X), X, np.array([1, 2])), X * X + 1 + table[0])
    for args, message in [
        ((Layer(X), X.T, table), r"x must be .* shape \(4, 6\).*, but it is float32 of shape \(6, 4\)"),
        (([X], X, table), "the class of layer must be 'Layer', but it is 'list'"),
        ((SimpleNamespace(), X, table), r"layer\.weight is missing"),
        ((Layer(X), X, np.array([1, 3])), "table equals the array that was compiled in"),
        ((Layer(X), X), "it takes 3 positional arguments"),
    ]:
        with pytest.raises(TypeError, match=message):
            program(*args)


def test_the_methods_of_an_argument_keep_their_defaults_and_closures(reloaded):
    shift = np.ones(6, np.float32)

    class Scaled(Layer):
        @staticmethod
        def twice(x):
            return 2 * x

        def apply(self, x, scale=0.5):
            return self.twice(super().apply(x)) * scale + shift

    program = reloaded(lambda layer, x: layer.apply(x), Scaled(X), X)
    assert_same(program(SimpleNamespace(weight=-X), X), 2 - X * X)


def test_tensors_go_in_and_come_out(reloaded):
    torch = pytest.importorskip("torch")
    weight, x = torch.full((3,), 2.0, dtype=torch.bfloat16), torch.ones(3)

    def scale(x):
        x *= weight
        return x + 1

    program = reloaded(scale, x)
    assert (program(x).equal(torch.full((3,), 3.0)), x.tolist(), x._version) == (True, [2] * 3, 1)
    assert_same(program(np.ones(3, np.float32)), np.full(3, 3, np.float32))


Mode = enum.Enum("Mode", "FAST")
SWAPPED, SHARED = X.astype(">f4"), X.copy()


def add_shared(x):
    x += SHARED[::-1]


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        (lambda x, f: f(x), (X, lambda x: -x), "f is a function, .* closes over it"),
        (lambda x, mode: -x, (X, Mode.FAST), "mode is or holds a value of type Mode"),
        (lambda x: (-x, Mode.FAST), (X,), "value of type Mode, .* Leave it out of the result"),
        (lambda x: x + SWAPPED, (X,), "SWAPPED is unaligned or byte-swapped"),
        (add_shared, (SHARED,), "SHARED shares memory with x"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(function, args, message, path):
    path.write_text("earlier")
    with pytest.raises(tw.SaveError, match=f"can't be saved: .*{message}"):
        tw.jit(function).compile(*args).save(path)
    assert path.read_text() == "earlier"


def test_a_stale_program_is_refused(path):
    settings = {"axis": 0}
    program = tw.jit(lambda x: x.sum(settings["axis"])).compile(X)
    settings["axis"] = 1
    with pytest.raises(tw.SaveError, match=r"changed since it was compiled: settings\['axis'\] must be 0"):
        program.save(path)


def test_a_read_only_file_stays(path, monkeypatch):
    program = tw.jit(np.negative).compile(X)
    path.write_text("earlier")
    monkeypatch.setattr(os, "access", lambda place, mode: place != path.resolve())  # Root may write anywhere.
    with pytest.raises(PermissionError, match=path.name):
        program.save(path)
    assert path.read_text() == "earlier"


def test_a_failed_write_leaves_the_earlier_file(path, monkeypatch):
    program, link = tw.jit(np.negative).compile(X), path.with_name("link.tw")
    program.save(path)
    earlier = path.read_bytes()
    path.chmod(0o600)
    link.symlink_to(path)
    program.save(link)
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, earlier, 0o600)

    def full(*args):
        raise OSError("no space left")

    monkeypatch.setattr(zipfile.ZipFile, "getinfo", full)
    with pytest.raises(OSError, match="no space left"):
        program.save(path)
    with pytest.raises(tw.SaveError, match="isn't a regular file"):
        program.save(path.parent)
    assert (path.read_bytes(), set(path.parent.iterdir())) == (earlier, {path, link})
