"""The benchmark's programs, on every kind of machine and at every level."""

import numpy as np
import pytest

import tilewright as tw
from benchmarks.programs import CASES
from tests.machines import HOST, MACHINES, cramped
from tests.programs.comparing import assert_close, assert_equals_numpy, outputs
from tilewright.cpu import machines
from tilewright.ir.evaluator import evaluate

ODD_SIZES = {
    **dict.fromkeys(["add_rms_norm", "layer_norm", "softmax", "swiglu", "quantise_rows"], (37, 1031)),
    "rope": (23, 3, 38),
    "cross_entropy": (11, 5003),
    "adam_step": (40_009,),
    "batch_to_space": (12, 7, 11, 5),
    "linear_gelu": (45, 301, 77),
    "gated_mlp": (29, 67, 203),
    "causal_attention": (3, 131, 21),
}
PROGRAMS = [program for program in CASES if program.__name__ in ODD_SIZES]
each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)


def maker(program, size):
    return lambda: CASES[program][0](np.random.default_rng(0), *size)


@each_program
@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_odd_sizes_equal_numpy(program, machine):
    assert_equals_numpy(program, maker(program, ODD_SIZES[program.__name__]), target=machine)


@each_program
@pytest.mark.parametrize("size", range(3), ids=["small", "medium", "large"])
def test_the_benchmark_sizes_equal_numpy(program, size):
    assert_equals_numpy(program, maker(program, CASES[program][1][size]))


@each_program
@pytest.mark.parametrize("level", ["tensor", "tile", "block", "execute"])
def test_the_evaluator_runs_every_level(program, level):
    make = maker(program, CASES[program][1][0])
    ours, theirs = make(), make()
    compiled = tw.jit(program, target=cramped(HOST)).compile(*ours)._compiled
    results = evaluate(compiled.levels[level], ours)
    expected = outputs(program(*theirs), theirs)
    assert_close([got.reshape(e.shape) for got, e in zip([*results, *ours], expected, strict=True)], expected)


@each_program
@pytest.mark.parametrize(("machine", "register"), [(machines.NEON, ".4s"), (machines.AVX512, "%zmm")])
def test_other_instruction_sets_get_vector_code(program, machine, register):
    arguments = maker(program, CASES[program][1][0])()
    assembly = tw.jit(program, target=machine).compile(*arguments)._compiled.assembly()
    moves_only = program.__name__ == "batch_to_space" and machine is machines.NEON
    assert ("q0" if moves_only else register) in assembly
