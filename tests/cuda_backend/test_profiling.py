"""Profiles and tuning on the CUDA target."""

import json

import numpy as np
import pytest
import torch

import tilewright as tw
from tests.cuda_backend.test_programs import SMALL_GPU
from tests.profiling.test_scopes import ODD
from tilewright.cuda import machines, stopwatch
from tilewright.devices import view_of
from tilewright.trials import Trials

TARGET = "cuda" if machines.has_gpu() else SMALL_GPU


def on_device(x):
    return torch.from_numpy(x).cuda() if machines.has_gpu() else x


def rounds(x, steps):
    for _ in range(steps):
        with tw.scope("mirror"):
            x[:] = x[::-1] * 2
    while x.max() > 1:
        x *= 0.5
    with tw.scope("total"):
        return x.sum()


def test_each_kernel_is_timed_and_the_arguments_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(stopwatch, "MOST_PENDING", 2)
    x = on_device(np.ones(64, np.float32))
    program = tw.jit(rounds, target=TARGET).compile(x, 3)
    profile = program.profile(x, 3)
    assert (x == 1).all() and "gpu.at(" not in program.source()
    numbers = sorted(number for block in profile.blocks for number in block.launches)
    assert numbers == list(range(len(program.compiled.tasks.launches)))
    assert (profile.blocks[-1].scope, profile.blocks[-1].runs, profile.blocks[-1].flops) == ("total", 1, 64)
    assert all(block.seconds > 0 for block in profile.blocks)
    assert sum(block.seconds for block in profile.blocks) <= profile.seconds * 1.001
    assert ("interpreter" in str(profile)) == (not machines.has_gpu())
    profile.save(tmp_path / "trace.json")
    events = [e for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if e["ph"] == "X"]
    assert len(events) == sum(block.runs for block in profile.blocks)
    assert float(program(x, 3)) == 64


def test_odd_names_stay_text_in_kernels_that_run():
    def function(arrays):
        with tw.scope(ODD):
            return arrays[ODD][arrays["places"]] + 1

    function.__name__ = function.__qualname__ = ODD
    function.__code__ = function.__code__.replace(co_filename=ODD)
    fast, x = tw.jit(function, target=TARGET), np.arange(40, dtype=np.float32)
    assert fast({ODD: on_device(x), "places": on_device(np.array([7, 2]))}).tolist() == [8, 3]
    with pytest.raises(IndexError, match="planted"):
        fast({ODD: on_device(x), "places": on_device(np.array([7, 40]))}).tolist()


def test_a_tensor_that_is_written_is_copied_and_restored_with_its_strides():
    def scale(x):
        x *= 2

    tensor = torch.arange(48.0, device="cuda" if machines.has_gpu() else "cpu").reshape(6, 8)[1::2, 2:]
    program = tw.jit(scale).compile(tensor)
    trials = Trials(program.compiled, program.plan, (view_of(tensor),))
    (copy,) = trials.fresh()
    copy.tensor.mul_(2)
    assert copy.strides == view_of(tensor).strides and torch.equal(*trials.written, tensor * 2)
    assert torch.equal(trials.fresh()[0].tensor, tensor) and tensor[0, 0] == 10


def test_tuning_needs_a_real_gpu_and_keeps_the_results_there():
    def step(x, total):
        total += x.sum(0)
        return np.exp(x)

    x, total = on_device(np.ones((1531, 512), np.float32)), on_device(np.zeros(512, np.float32))
    if not machines.has_gpu():
        with pytest.raises(RuntimeError, match="only imitates a GPU"):
            tw.tune(step, x, total, target=TARGET)
        return
    fast = tw.jit(step)
    tuned = tw.tune(fast, x, total, budget=20)
    assert tuned.tried and "dropped" not in str(tuned) and not total.any()
    torch.testing.assert_close(fast(x, total), x.exp())
    assert (total == 1531).all()
