"""The benchmark's programs equal NumPy in the simulator, and the vendor's assembler accepts their code."""

import numpy as np
import pytest
from npu.assembler import assemble

from benchmarks.programs import CASES
from tests.npu.chips import REAL, SMALL, on
from tests.programs.comparing import assert_equals_numpy
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import If, walk
from tilewright.npu.isa import SetFlag, WaitFlag

ROWS = ["add_rms_norm", "layer_norm", "softmax", "swiglu", "quantise_rows"]
# Ragged sizes, at which each core of a small chip gets many tiles.
ODD_SIZES = {
    **dict.fromkeys(ROWS, (77, 431)),
    "rope": (83, 5, 80),
    "cross_entropy": (21, 5003),
    "adam_step": (20_009,),
    "batch_to_space": (12, 17, 21, 19),
    "linear_gelu": (205, 71, 277),
    "gated_mlp": (149, 37, 203),
    "causal_attention": (3, 131, 21),
    "flash_attention": (3, 101, 21),
    "paged_attention": (7, 53, 3, 5, 19, 17),
    "mixture_of_experts": (51, 29, 83, 2),
}
# The same for the real chips.
LARGE_SIZES = {
    **dict.fromkeys(ROWS, (800, 4096)),
    "rope": (512, 32, 128),
    "cross_entropy": (200, 26000),
    "adam_step": (1_500_000,),
    "batch_to_space": (16, 33, 33, 128),
    "linear_gelu": (320, 40, 320),
    "gated_mlp": (320, 32, 320),
    "causal_attention": (48, 64, 16),
    "flash_attention": (48, 128, 16),
    "paged_attention": (24, 70, 4, 4, 16),
    "mixture_of_experts": (96, 32, 256, 2),
}
# These would have to be huge before their own tiles were many.
ODD_TILES = {"cross_entropy": (1, 1024), "mixture_of_experts": 8}
LARGE_TILES = {
    "linear_gelu": 32,
    "gated_mlp": 32,
    "causal_attention": (1, 32, 32),
    "mixture_of_experts": 16,
}
each_program = pytest.mark.parametrize("program", CASES, ids=lambda program: program.__name__)


def check(program, size, chip, **options):
    return assert_equals_numpy(
        program, lambda: CASES[program][0](np.random.default_rng(0), *size), target=chip, **options
    )


def flags(kind, branch):
    return sorted((s.source, s.target, s.number) for s in walk(branch.body) if isinstance(s, kind))


def check_many_tiles(program, size, chip, tile):
    """Some launch gives each core several tiles."""
    result = check(program, size, chip, tile=tile)
    # The experts' tiles depend on their rows, of which some expert gets at least the average.
    compiled, rows = result._compiled, 2 * size[0] // size[-1]
    assert any(
        sym.substitute(launch.call.tiles, dict.fromkeys(sym.free(launch.call.tiles), rows))
        >= 3 * (chip.cube_cores if routine.cube else chip.cores)
        for launch in compiled.tasks.launches
        if (routine := compiled.routines.get(launch.call.block))
    )
    return result


@each_program
@on(REAL)
def test_the_small_size(program, chip):
    result = check(program, CASES[program][1][0], chip)
    assemble(result.source(), chip)
    bodies = (body for routine in result._compiled.routines.values() for body in routine.bodies.values())
    for branch in (statement for body in bodies for statement in walk(body) if isinstance(statement, If)):
        assert flags(SetFlag, branch) == flags(WaitFlag, branch)


@each_program
def test_many_ragged_tiles_on_a_small_chip(program):
    chip = SMALL[list(CASES).index(program) % 2]
    check_many_tiles(program, ODD_SIZES[program.__name__], chip, ODD_TILES.get(program.__name__))


@each_program
@on(REAL)
def test_many_tiles_on_a_real_chip(program, chip):
    name = program.__name__
    assemble(check_many_tiles(program, LARGE_SIZES[name], chip, LARGE_TILES.get(name)).source(), chip)
