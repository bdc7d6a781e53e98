"""Readable text, and fingerprints."""

import dataclasses
import os
import subprocess
import sys

import pytest
import samples
import steered

from tilewright.cpu.machines import AVX2, AVX512
from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir.fingerprint import fingerprint
from tilewright.ir.printer import text
from tilewright.ir.statements import Assign
from tilewright.passes.tasks.schedule import schedule


def test_the_tensor_level():
    printed = text(samples.graph())
    assert printed.startswith("def sample(x: float32[4, 6].strided(1, 4)) -> (out: float32[4]):\n")
    assert "    v1: float32[6, 4] = view(v, lambda i, j: [4*i + j])  # model.py:12\n" in printed


def test_the_tile_level():
    assert text(samples.tile_program()).splitlines()[1:] == [
        "    for each tile t < 13:  # 5,000 cycles",
        "        row_max: float32[8] = local()",
        "        for k in range(0, 7):",
        "            row_max[i] = max(x[8*t + i, 128*k + j] for j < 128, resume=k > 0)"
        " for i < min(8, 100 - 8*t)  # model.py:12",
        "        y[8*t + i] = v * v for i < min(8, 100 - 8*t)",
        "            where v = row_max[i] * 2.0",
    ]


def test_the_block_and_execute_levels():
    assert "local(offset=0)" in text(samples.block_program())
    assert "x[check(places[t], places[t] < 1000, IndexError('out of range'))]" in text(
        samples.gather_program()
    )
    assert "wait(launch0[task:task + 1])" in text(samples.task_graph())


def test_bodies_are_indented():
    assert "        if not carried1: break\n        v3: int64[n] = iota(" in text(steered.graph())
    lines = text(steered.tile_program()).splitlines()
    assert lines[0].startswith("def steered[n](x: int64[n], ")
    assert lines[7:11] == [
        "    require(steps[0] < cap[0], ValueError('too many steps'))  # model.py:12",
        "    runs = steps[0]  # model.py:12",
        "    for step in range(0, runs):  # model.py:12",
        "        if 2*(step // 2) - step >= 0:",
    ]
    assert "(state: int64[n], n: int, step: int):" in text(steered.block_program())


def test_the_execute_level_says_where_integers_are_computed():
    printed = text(steered.task_graph())
    assert "runs = steps[0]  # model.py:12; by the host before launch\n" in printed
    assert "count = length[0]  # model.py:12; by the control program, after launch2\n" in printed
    assert "in count(0):  # model.py:12; in the task\n" in text(schedule(steered.endless("task"), AVX2))


def test_a_fingerprint_tells_whether_a_loop_looks_out_for_signals():
    block = steered.endless("task").body[0].block
    (loop,) = block.body
    places = [None, steered.HERE, Location("elsewhere.py", 1)]
    blind, here, there = (
        fingerprint(dataclasses.replace(block, body=(loop.replace(location=p),)), AVX2) for p in places
    )
    assert blind != here == there


def test_equal_names_are_told_apart():
    assert "[8*i + i2, 128*i1 + i3]" in text(samples.block_program(samples.block(names="iiii")))


def test_a_users_name_stays_one_word():
    assert text(samples.graph("a\n<b>'")).startswith("def sample(a__b__: ")


def test_text_is_linear_in_shared_subexpressions():
    block = samples.gather_block()
    target = block.body[0].target
    value = ex.Element(block.parameters[0], target.index)
    for _ in range(100):
        value = ex.apply("add", value, value)
    doubling = dataclasses.replace(block, body=(Assign(target, value, ()),))
    assert len(text(samples.block_program(doubling))) < 5000


def test_a_fingerprint_ignores_names_and_locations():
    other = samples.block("other", names="abcd", location=Location("elsewhere.py", 1))
    assert fingerprint(other, dataclasses.replace(AVX2, name="renamed")) == fingerprint(samples.block(), AVX2)


def test_a_fingerprint_covers_what_affects_code():
    block, transposed = samples.block(), samples.block()
    transposed.parameters[0].strides = (1, 100)
    variants = [
        block,
        transposed,
        samples.block(scale=0.0),
        samples.block(scale=-0.0),
        dataclasses.replace(block, streamed=()),
        dataclasses.replace(block, parameters=block.parameters[::-1]),
        dataclasses.replace(block, locals=((block.locals[0][0], 64),)),
        samples.gather_block(),
        samples.gather_block(Location("elsewhere.py", 1)),
    ]
    assert len({fingerprint(v, machine) for v in variants for machine in (AVX2, AVX512)}) == 2 * len(variants)


@pytest.mark.parametrize("make", ["block", "gather_block"])
def test_a_fingerprint_is_the_same_in_another_process(make):
    script = (
        "import samples; from tilewright.cpu.machines import AVX2;"
        "from tilewright.ir import fingerprint as f;"
        f"print(f.fingerprint(samples.{make}(), AVX2))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=os.path.dirname(samples.__file__))
    assert printed.decode().strip() == fingerprint(getattr(samples, make)(), AVX2)
