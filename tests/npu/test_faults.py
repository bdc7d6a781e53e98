"""Faults put into really compiled programs: the simulator must report each one that is real."""

import dataclasses
import itertools
import random

import numpy as np
import pytest
from npu.chips import SMALL, on

import tilewright as tw
from benchmarks import programs
from tilewright.ir.levels import Launch
from tilewright.ir.statements import transform, walk
from tilewright.npu import isa, simulator
from tilewright.npu.simulator import SimulationError

SIZES = {programs.softmax: (12, 900), programs.linear_gelu: (65, 96, 80)}
# The sample programs' own small sizes would take minutes on the small chips.
SHRUNK = {
    programs.linear_gelu: (20, 100, 70),
    programs.gated_mlp: (3, 64, 100),
    programs.paged_attention: (2, 100, 1),
    programs.mixture_of_experts: (5, 32, 48, 3),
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


def some(candidates, count):
    return random.Random(0).sample(candidates, min(count, len(candidates)))


def without(*removed):
    return lambda statement: [] if statement in removed else [statement]


def with_tile(old, **changes):
    new = dataclasses.replace(old, **changes)
    return lambda s: [s.with_tiles(lambda t: new if t is old else t) if isinstance(s, isa.Instruction) else s]


@pytest.mark.parametrize(
    ("function", "size", "most"),
    [(programs.swiglu, (12, 900), 1000), (programs.linear_gelu, None, 30)],
    ids=["each of a vector block", "some of a mixed block"],
)
def test_removing_one_flag_is_reported(function, size, most):
    subject = Subject(function, SMALL[0], size)
    flags = subject.of_type(isa.Flag | isa.Signal | isa.Await)
    kinds = {subject.fault(without(flag)) for flag in some(flags, most)}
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
    assert subject.fault(without(*barriers)) == "missing barrier"
    # The assembler asks for a few that no run needs.
    assert [subject.fault(without(barrier)) for barrier in some(barriers, 8)].count("missing barrier") >= 4


@each_program
def test_shifting_an_address_is_reported(function):
    subject = Subject(function, SMALL[1])
    for tile in some(subject.tiles, 6):
        room = subject.chip.capacity[tile.memory]
        assert subject.fault(with_tile(tile, address=max(8, tile.address - 8))) in (
            "misalignment",
            "overflow",
        )
        assert subject.fault(with_tile(tile, address=room - tile.nbytes + 32)) == "overflow"
    # Whether this is a fault depends on what the neighbour holds at the time.
    kinds = {subject.fault(with_tile(tile, address=tile.address + 32)) for tile in some(subject.tiles, 10)}
    assert kinds & {"overwritten tile", "race"}


@each_program
def test_shrinking_a_buffer_is_reported(function):
    subject = Subject(function, SMALL[0])
    tile = next(each.target.tile for each in subject.of_type(isa.Instruction) if each.opcode.name == "load")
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
    subject = Subject(function, chip, SHRUNK.get(function, programs.CASES[function][1][0]))
    assert subject.run(delays=1) == subject.right
