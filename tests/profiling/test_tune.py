"""`tw.tune`. Where a test needs a winner it makes up the times, so that no result depends on noise."""

import dataclasses
import json
import random
import subprocess
import sys
import time

import numpy as np
import onnx.helper
import pytest

import tilewright as tw
import tilewright.onnx
from tilewright import targets, winners
from tilewright.backend import Tuning
from tilewright.cpu import cache
from tilewright.profiles import Timing
from tilewright.tuning import contenders, search


@pytest.fixture(autouse=True)
def own_winners(monkeypatch, tmp_path):
    """The code that other tests have compiled stays within reach."""
    entry = cache._entry
    monkeypatch.setattr(
        cache, "_entry", lambda key: tmp_path / entry(key).name if key[0] == "winner" else entry(key)
    )
    monkeypatch.setattr(contenders, "TURN_SECONDS", 0)
    monkeypatch.setattr(search, "MOST_CANDIDATES", 2)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def step(x, total):
    total += x.sum(0)
    return np.exp(x) * 2


def arguments():
    return normal(512, 256), normal(256)


def time_by(monkeypatch, factor):
    """`factor(contender)` replaces the seconds of each block."""
    real = contenders.Arena.turn

    def turn(arena, contender):
        profile, each = real(arena, contender).profile(), factor(contender) * 1e-3
        blocks = [dataclasses.replace(block, seconds=each) for block in profile.blocks]
        profile = dataclasses.replace(profile, blocks=blocks, ticks=each * len(blocks), ticks_per_second=1)
        return Timing(profile.seconds, lambda: profile)

    monkeypatch.setattr(contenders.Arena, "turn", turn)


@pytest.fixture
def any_change_wins(monkeypatch):
    time_by(monkeypatch, lambda contender: 0.5 if contender.changes else 1)


def tiles_of(function, **options):
    return tw.jit(function, **options).compile(*arguments()).ir("tile")


@pytest.mark.parametrize("dynamic", [None, True])
def test_the_winner_serves_this_function_and_later_ones(any_change_wins, capsys, dynamic):
    fast, args, default = tw.jit(step, dynamic=dynamic), arguments(), tiles_of(step, dynamic=dynamic)
    fast(*arguments())
    old_code = fast.compile(*args).load()
    tuned = tw.tune(fast, *args, budget=600)
    assert all(map(np.array_equal, args, arguments()))
    assert tuned.changes and tuned.after == tuned.before / 2 and not tuned.simulated
    assert all(word in str(tuned) for word in ("measured", "launch0", "test_tune.py:", "->", "are stored"))
    assert "faster in 12 of 12 bouts" in capsys.readouterr().err
    assert default != tuned.program.ir("tile") == tiles_of(step, dynamic=dynamic)
    expected = arguments()
    np.testing.assert_allclose(fast(*args), step(*expected), 1e-5)
    np.testing.assert_allclose(args[1], expected[1], 1e-4, 1e-4)
    assert fast.compilations == 1 and old_code not in fast._launcher._state[0]


def test_a_function_runs_the_winner_of_its_program(any_change_wins):
    fast, args = tw.jit(step), arguments()
    fast(*args)
    program = tw.tune(fast.compile(*args), *args, budget=600).program
    assert program.compiled.tuning.choices
    fast(*args)
    assert list(fast._launcher._state[0]) == [program.load()]


def test_a_method_and_a_prepared_model_run_their_winners(any_change_wins):
    class Layer:
        @tw.jit
        def grown(self, x):
            return np.exp(x)

    x, layer = normal(512, 256), Layer()
    assert tw.tune(layer.grown, x, budget=600).program is Layer.grown.compile(layer, x)
    values = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, x.shape) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Tanh", ["x"], ["y"])], "g", *zip(values))
    model = tilewright.onnx.prepare(onnx.helper.make_model(graph))
    model.run([x])
    old_code = model.compile([x]).load()
    tuned = tw.tune(model, [x], budget=600)
    assert tuned.changes and tuned.program is model.compile([x])
    np.testing.assert_allclose(model.run([x])[0], np.tanh(x), 1e-5)
    assert old_code not in model._jitted._launcher._state[0]


def test_choices_are_plain_data_that_build_the_same_program_again(any_change_wins):
    compiled = tw.tune(step, *arguments(), budget=600).program.compiled
    saved = Tuning(**json.loads(json.dumps(dataclasses.asdict(compiled.tuning))))
    again, default = (targets.compile_graph(compiled.graph, compiled.machine, t) for t in (saved, Tuning()))
    assert again.source() == compiled.source() != default.source()
    other = dataclasses.replace(compiled.machine, cores=compiled.machine.cores + 1)
    assert not targets.compile_graph(compiled.graph, other, saved).tuning.choices


def test_another_process_uses_the_winner(any_change_wins, shared_cache_folder, tmp_path):
    tuned = tw.tune(lambda x: np.tanh(x * 1.375), normal(517, 259), budget=600)
    stored = [path.rename(shared_cache_folder / path.name) for path in tmp_path.iterdir()]
    script = """import numpy as np, tilewright as tw
print(tw.jit(lambda y: np.tanh(y * 1.375)).compile(np.ones((517, 259), "f")).compiled.tuning.choices)"""
    shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert stored and shown.strip() == str(tuned.program.compiled.tuning.choices)


def test_a_saved_program_keeps_its_tiles_and_a_loaded_one_can_be_tuned(any_change_wins, tmp_path):
    tw.jit(step).compile(*arguments()).save(tmp_path / "plain.tw")
    program = tw.load(tmp_path / "plain.tw")
    default = program.ir("tile")
    tw.tune(program, *arguments(), budget=600)
    program.save(tmp_path / "tuned.tw")
    for path in tmp_path.glob("*.tile"):
        path.unlink()
    loaded = tw.load(tmp_path / "tuned.tw")
    assert loaded.ir("tile") == program.ir("tile") != default
    np.testing.assert_array_equal(loaded(*arguments()), program(*arguments()))


def test_a_damaged_store_is_ignored(any_change_wins, tmp_path):
    default = tiles_of(step)
    names = tw.tune(step, *arguments(), budget=600).program.compiled.tuning.choices
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-2])
    assert tiles_of(step) == default
    for impossible in ([99, 4, 4], [0], [0, -1, 0], [0, 1 << 80, "x"]):
        for name in names:
            winners.keep(name, impossible)
        assert tiles_of(step) == default


def test_a_store_that_cannot_be_written_loses_only_the_storing(any_change_wins, tmp_path):
    tmp_path.rmdir()
    tmp_path.touch()
    tuned = tw.tune(step, *arguments(), budget=600)
    assert "couldn't be stored" in str(tuned) and tuned.program.ir("tile") != tiles_of(step)


@pytest.mark.parametrize("seed", range(3))
def test_noise_alone_changes_nothing(monkeypatch, tmp_path, capsys, seed):
    noise = random.Random(seed)
    time_by(monkeypatch, lambda contender: 1 + noise.expovariate(2))
    tuned = tw.tune(step, *arguments(), budget=600, progress=False)
    assert tuned.tried and not tuned.changes and tuned.before == tuned.after and not list(tmp_path.iterdir())
    assert "None was reliably faster" in str(tuned) and not capsys.readouterr().err


@pytest.mark.parametrize(
    "wrong", [lambda x, total: step(x, total) * 1.01, lambda x, total: step(x, total) + 0 * step(x, total)]
)
def test_a_fast_candidate_with_wrong_results_or_writes_is_dropped(
    any_change_wins, monkeypatch, tmp_path, wrong
):
    miscompiled, right = tw.jit(wrong).compile(*arguments()).compiled, contenders.Arena.contender

    def contender(arena, changes):
        made = right(arena, changes)
        made.compiled.load = miscompiled.load
        return made

    monkeypatch.setattr(contenders.Arena, "contender", contender)
    tuned = tw.tune(step, *arguments(), budget=600)
    assert not tuned.changes and "gave other results" in str(tuned) and not list(tmp_path.iterdir())


def test_a_candidate_that_does_not_compile_is_dropped(monkeypatch):
    def refuse(arena, changes):
        raise tw.CompileError("too large")

    monkeypatch.setattr(contenders.Arena, "contender", refuse)
    assert "failed, and was dropped: CompileError: too large" in str(tw.tune(step, *arguments(), budget=600))


def test_it_stops_in_time_for_its_finalist(any_change_wins, monkeypatch):
    now, compile_it = [0.0], contenders.Arena.contender

    def slowly(arena, changes):
        now[0] += 3
        return compile_it(arena, changes)

    monkeypatch.setattr(search, "MOST_CANDIDATES", 12)
    monkeypatch.setattr(contenders.Arena, "contender", slowly)
    monkeypatch.setattr(time, "perf_counter", lambda: now.__setitem__(0, now[0] + 1e-6) or now[0])
    tuned = tw.tune(step, *arguments())
    assert 6 < now[0] < 10 and tuned.changes and "no room for another round" in str(tuned)


def test_tiles_that_the_user_gave_are_kept(any_change_wins):
    def fixed(x):
        with tw.scope("mine", tile=(8, 64)):
            return np.exp(x)

    assert tw.tune(fixed, normal(512, 256), budget=600).tried == 0
    assert tw.tune(np.exp, normal(512, 256), tile=(8, 64), budget=600).tried == 0


def test_an_npu_is_tuned_by_simulated_time():
    def softmax(x):
        e = np.exp(x - x.max(-1, keepdims=True))
        return e / e.sum(-1, keepdims=True)

    x = normal(128, 1536)
    before = tw.jit(softmax, target="ascend-910b").compile(x).profile(x).seconds
    tuned = tw.tune(softmax, x, target="ascend-910b", budget=600)
    after = tw.jit(softmax, target="ascend-910b").compile(x).profile(x).seconds
    assert tuned.simulated and "simulated" in repr(tuned) and tuned.tried == 2
    assert (tuned.before, tuned.after) == (before, after) and after <= before


def test_keywords_reach_the_function_and_one_that_could_be_an_option_is_refused():
    def loss(x, target, budget=1, scale=1):
        return (x - target).sum() * budget * scale

    x = normal(8)
    tuned = tw.tune(loss, x, x + 1, target="cpu", scale=2, budget=1e-9, kwargs={"budget": 3})
    assert tuned.program(x, x + 1, scale=2, budget=3) == pytest.approx(-48) and tuned.tried == 0
    with pytest.raises(TypeError, match=r"kwargs=\{'budget'"):
        tw.tune(loss, x, x, budget=3)
    with pytest.raises(TypeError, match="options are fixed"):
        tw.tune(tuned.program, x, x, tile=4)
    for budget in (0, float("nan"), "1"):
        with pytest.raises(ValueError, match="positive number of seconds"):
            tw.tune(np.exp, x, budget=budget)
