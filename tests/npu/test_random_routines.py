"""Scheduling keeps the meaning of random programs, however long each pipe takes."""

import dataclasses

import numpy as np
import pytest
from npu.assembler import assemble
from npu.handwritten import CHIPS, placed
from npu.random_routines import SIZE, TILES, CubeGenerator, Generator
from programs.seeds import check_from_command_line

from tilewright.ir.statements import transform
from tilewright.machine import Memory
from tilewright.npu import pto, simulator
from tilewright.npu.isa import Barrier
from tilewright.npu.scheduling import LEVELS, schedule


def results(routine, machine, generator, stop, delays=None):
    arrays = generator.arrays()
    simulator.run_routine(routine, machine, arrays, first=1, stop=stop, delays=delays)
    return arrays


def serial(body):
    """Each tile at its own address, and all pipes idle between any two statements."""
    return transform(placed(body), lambda statement: [Barrier(), statement, Barrier()])


def cramped(machine, tiles):
    return dataclasses.replace(machine, memories=(Memory("UB", tiles * SIZE * 4, 256), machine.shared))


def check(seed, machine, levels=LEVELS, kind=Generator):
    """Gives the scheduled routines."""
    generator = kind(seed, machine)
    routine, stop = generator.routine(), TILES - seed // 2 % 2
    in_order = dataclasses.replace(routine, **{core: serial(body) for core, body in routine.bodies.items()})
    expected = results(in_order, CHIPS[0], generator, stop)
    scheduled = [dataclasses.replace(schedule(routine, machine, n), name=f"level{n}") for n in levels]
    for delays, candidate in enumerate(scheduled):
        np.testing.assert_array_equal(results(candidate, machine, generator, stop, seed + delays), expected)
    assemble(pto.assembly(scheduled, machine), machine)
    return scheduled


@pytest.mark.parametrize("seed", range(16))
def test_each_level_gives_the_values_of_program_order(seed):
    check(seed, CHIPS[seed % 2])


@pytest.mark.parametrize("seed", [6, 10, 19, 20])
def test_what_does_not_fit_is_spilled(seed):
    (scheduled,) = check(seed, cramped(CHIPS[seed % 2], 3), levels=[2])
    assert len(scheduled.scratch) > 1


@pytest.mark.parametrize("seed", range(100, 104))
def test_two_ids_for_each_pair_of_pipes_are_enough(seed):
    check(seed, dataclasses.replace(CHIPS[0], flag_ids=2), levels=[2])


@pytest.mark.parametrize("seed", range(4))
def test_the_cubes_pipes_keep_the_values_of_program_order(seed):
    check(seed, CHIPS[seed % 2], levels=[2], kind=CubeGenerator)


if __name__ == "__main__":
    check_from_command_line(
        lambda seed: check(seed, CHIPS[seed % 2], kind=CubeGenerator if seed % 5 == 0 else Generator)
    )
