"""The benchmark's programs equal NumPy in the simulator, and the vendor's assembler accepts their code."""

import numpy as np
import pytest
from npu.assembler import assemble

from benchmarks.programs import CASES
from tests.npu.chips import REAL, SMALL, on
from tests.programs.comparing import assert_equals_numpy

ROWS = ["add_rms_norm", "layer_norm", "softmax", "swiglu", "quantise_rows"]
# Ragged sizes, at which each core of a small chip gets many tiles.
ODD_SIZES = {
    **dict.fromkeys(ROWS, (77, 431)),
    "rope": (83, 5, 80),
    "cross_entropy": (21, 5003),
    "adam_step": (20_009,),
    "batch_to_space": (12, 17, 21, 19),
    "linear_gelu": (205, 101, 277),
    "gated_mlp": (149, 67, 303),
    "causal_attention": (5, 131, 21),
    "flash_attention": (7, 131, 21),
    "paged_attention": (7, 53, 3, 5, 19, 17),
    "mixture_of_experts": (137, 29, 243, 3),
}
# The same for the real chips.
LARGE_SIZES = {
    **dict.fromkeys(ROWS, (1100, 2048)),
    "rope": (512, 32, 128),
    "cross_entropy": (100, 32000),
    "adam_step": (1_500_000,),
    "batch_to_space": (16, 33, 33, 128),
    "linear_gelu": (1536, 64, 2048),
    "gated_mlp": (2048, 64, 1536),
    "causal_attention": (64, 256, 32),
    "flash_attention": (64, 128, 32),
    "paged_attention": (32, 100),
    "mixture_of_experts": (256, 64, 128, 4),
}
each_program = pytest.mark.parametrize("program", CASES, ids=lambda program: program.__name__)


def check(program, size, chip, **options):
    return assert_equals_numpy(
        program, lambda: CASES[program][0](np.random.default_rng(0), *size), target=chip, **options
    )


def tiles_per_core(compiled, chip):
    """Of the launch that has the most."""
    compiled = compiled._compiled
    return max(
        launch.call.tiles / (chip.cube_cores if routine.cube else chip.cores)
        for launch in compiled.tasks.launches
        if isinstance(launch.call.tiles, int) and (routine := compiled.routines.get(launch.call.block))
    )


@each_program
@on(REAL)
def test_the_small_size(program, chip):
    assemble(check(program, CASES[program][1][0], chip).source(), chip)


@each_program
@on(SMALL)
def test_many_ragged_tiles_on_a_small_chip(program, chip):
    compiled = check(program, ODD_SIZES[program.__name__], chip)
    assert tiles_per_core(compiled, chip) >= 3


@each_program
@on(REAL)
def test_many_tiles_on_a_real_chip(program, chip):
    compiled = check(program, LARGE_SIZES[program.__name__], chip)
    assert tiles_per_core(compiled, chip) >= 3
    assemble(compiled.source(), chip)
