"""Faults put into really compiled programs: the simulator must report each one that is real."""

import dataclasses
import itertools

import numpy as np
import pytest
from npu.chips import SMALL, on

import tilewright as tw
from benchmarks import programs
from tilewright.ir.levels import Launch
from tilewright.ir.statements import transform, walk
from tilewright.npu import isa, simulator
from tilewright.npu.simulator import SimulationError

SIZES = {
    programs.softmax: (24, 900),
    programs.adam_step: (20_000,),
    programs.linear_gelu: (130, 200, 130),
}
each_program = pytest.mark.parametrize("function", SIZES, ids=lambda function: function.__name__)


class Subject:
    """A compiled program, to be run with changes."""

    def __init__(self, function, chip, size=None):
        self.args = programs.CASES[function][0](np.random.default_rng(0), *(size or SIZES[function]))
        compiled = tw.jit(function, target=chip).compile(*self.args)._compiled
        self.chip, self.tasks, self.routines = chip, compiled.tasks, compiled.routines
        self.statements = [s for r in self.routines.values() for b in r.bodies.values() for s in walk(b)]
        self.tiles = list(dict.fromkeys(tile for s in self.of_type(isa.Instruction) for tile in s.tiles))
        self.right = self.run()

    def of_type(self, kind):
        return [statement for statement in self.statements if isinstance(statement, kind)]

    def run(self, change=lambda statement: [statement], tasks=None, chip=None, **options):
        """The bytes of its results and arguments."""
        routines = {
            block: dataclasses.replace(
                routine, **{k: transform(b, change) for k, b in routine.bodies.items()}
            )
            for block, routine in self.routines.items()
        }
        args = [array.copy() for array in self.args]
        results, _ = simulator.run(tasks or self.tasks, routines, chip or self.chip, args, {}, **options)
        return b"".join(array.tobytes() for array in (*results, *args))

    def fault(self, *changes, **options):
        """The kind that is reported. Without a report, no timing may change the results."""
        try:
            assert self.run(*changes, **options, delays=0) == self.right
        except SimulationError as error:
            assert error.statement and error.location.file == programs.__file__
            assert str(error).startswith(f"{error.location}: {error.kind} at `")
            return error.kind
        return None


def without(*removed):
    return lambda statement: [] if statement in removed else [statement]


def with_tile(old, **changes):
    new = dataclasses.replace(old, **changes)
    return lambda s: [s.with_tiles(lambda t: new if t is old else t) if isinstance(s, isa.Instruction) else s]


@each_program
def test_removing_any_one_flag_is_reported(function):
    subject = Subject(function, SMALL[0])
    kinds = {subject.fault(without(flag)) for flag in subject.of_type(isa.Flag | isa.Signal | isa.Await)}
    assert kinds >= {"deadlock", "doubled flag", "race"} and None not in kinds


@on(SMALL)
@each_program
def test_removing_a_flag_everywhere_is_a_race_and_can_spoil_the_results(function, chip):
    subject, spoiled = Subject(function, chip), 0
    for (source, target), flags in itertools.groupby(sorted(subject.of_type(isa.Flag), key=pipes), pipes):
        change = without(*flags)
        kind = subject.fault(change)
        if any(subject.run(change, checks=False, delays=seed) != subject.right for seed in range(2)):
            spoiled += 1
            assert kind in ("race", "doubled flag"), (source, target)
    assert spoiled >= 3


def pipes(flag):
    return flag.source, flag.target


def test_removing_the_barriers_of_the_vector_pipe_is_reported():
    subject = Subject(programs.softmax, SMALL[0])
    barriers = [barrier for barrier in subject.of_type(isa.Barrier) if barrier.pipe == "V"]
    assert subject.fault(without(*barriers)) == subject.fault(without(barriers[1])) == "missing barrier"


@each_program
def test_shifting_an_address_is_reported(function):
    subject = Subject(function, SMALL[1])
    for tile in subject.tiles[::3]:
        room = subject.chip.capacity[tile.memory]
        assert subject.fault(with_tile(tile, address=max(8, tile.address - 8))) in (
            "misalignment",
            "overflow",
        )
        assert subject.fault(with_tile(tile, address=room - tile.nbytes + 32)) == "overflow"
    # Whether this is a fault depends on what the neighbour holds at the time.
    kinds = {subject.fault(with_tile(tile, address=tile.address + 32)) for tile in subject.tiles}
    assert kinds & {"overwritten tile", "race"}


@each_program
def test_shrinking_a_buffer_is_reported(function):
    subject = Subject(function, SMALL[0])
    for instruction in subject.of_type(isa.Instruction):
        if instruction.opcode.name == "load" and instruction is subject.of_type(isa.Instruction)[0]:
            tile = instruction.target.tile
            assert subject.fault(with_tile(tile, columns=tile.columns // 4)) == "overflow"
    top = max(tile.address + tile.nbytes for tile in subject.tiles if tile.memory == "UB")
    memories = (dataclasses.replace(subject.chip.nearest, size=top - 32), subject.chip.shared)
    assert subject.fault(chip=dataclasses.replace(subject.chip, memories=memories)) == "overflow"
    subject.args[0] = subject.args[0][:-1]
    assert subject.fault() == "overrun"


def test_leaving_out_a_load_or_a_store_is_a_read_of_unwritten_memory():
    subject = Subject(programs.linear_gelu, SMALL[0])
    for name in ("load", "drain"):
        removed = [each for each in subject.of_type(isa.Instruction) if each.opcode.name == name]
        assert subject.fault(without(*removed)) == "unwritten read"


def test_a_task_that_does_not_wait_for_its_producer_races():
    subject = Subject(programs.cross_entropy, SMALL[0], (64, 900))
    body = transform(subject.tasks.body, lambda s: [s.replace(waits=()) if isinstance(s, Launch) else s])
    assert subject.fault(tasks=dataclasses.replace(subject.tasks, body=body)) in ("race", "unwritten read")


@on(SMALL)
@pytest.mark.parametrize("function", programs.CASES, ids=lambda function: function.__name__)
def test_random_delays_change_no_bit(function, chip):
    subject = Subject(function, chip, programs.CASES[function][1][0])
    assert subject.run(delays=1) == subject.run(delays=2, checks=False) == subject.right
