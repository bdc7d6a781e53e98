"""Single steps of scheduling, on small handwritten bodies."""

import dataclasses
import itertools
import re

import numpy as np
import pytest
from npu.assembler import assemble
from npu.handwritten import CHIPS, chip_name, parameter, routine

import tilewright as tw
from tilewright.ir.dtypes import F32
from tilewright.ir.statements import Loop, transform, walk
from tilewright.ir.symbolic import Var
from tilewright.npu import isa, pto, simulator
from tilewright.npu.isa import Barrier, Flag, Region, SetFlag, instruction, new_window
from tilewright.npu.scheduling import LEVELS, ordering, plan_buffers, schedule
from tilewright.npu.scheduling.dependencies import dependencies

CHIP, ROWS, COLUMNS, TILES = CHIPS[0], 8, 256, 9


class Block:
    """Builds the body of a loop over tiles of rows."""

    def __init__(self, inputs, machine=CHIP):
        shape = (inputs + 1, TILES * ROWS, COLUMNS)
        self.arrays = list(np.random.default_rng(0).integers(0, 9, shape).astype(F32))
        self.buffers = [parameter("x", array) for array in self.arrays]
        self.machine, self.tile, self.body = machine, Var("tile", TILES), []

    def emit(self, name, *sources, rows=ROWS):
        self.body.append(instruction(self.machine, name, new_window(name, F32, rows, COLUMNS), *sources))
        return self.body[-1].target

    def region(self, number):
        return Region(self.buffers[number], self.tile * ROWS * COLUMNS, (ROWS, COLUMNS), (COLUMNS, 1))

    def load(self, number):
        return self.emit("load", self.region(number))

    def routine(self, result):
        body = *self.body, instruction(self.machine, "store", self.region(-1), result)
        return routine(self.buffers, vector=(Loop(self.tile, 0, TILES, body, independent=True),))

    def run(self, scheduled):
        return simulator.run_routine(scheduled, self.machine, self.arrays)


def summing(inputs, machine=CHIP):
    """It loads everything first, which is the worst order for memory."""
    block = Block(inputs, machine)
    total, *others = map(block.load, range(inputs))
    for other in others:
        total = block.emit("add", total, other)
    return block, block.routine(total)


def count(kind, scheduled):
    return sum(isinstance(statement, kind) for statement in walk(scheduled.vector))


def test_addresses_add_dependencies_that_values_lack():
    block = Block(2)
    block.emit("exp", first := block.load(0))
    second = block.load(1)
    shared = {first.tile: 0, second.tile: 0}
    placed = [each.with_tiles(lambda tile: tile.placed(shared.get(tile, 1 << 15))) for each in block.body]

    def hazards(body):
        return {
            (need.place, place, need.hazard)
            for place, needs in enumerate(dependencies(body))
            for need in needs
        }

    assert hazards(block.body) == {(0, 1, "read after write")}
    assert hazards(placed) - hazards(block.body) == {(0, 2, "write after write"), (1, 2, "write after read")}
    assert (1, 2, "control") in hazards([block.body[0], isa.Await(0), block.body[2]])


def test_depth_first_loads_each_input_just_before_its_use():
    assert plan_buffers(summing(8)[1].vector, CHIP, 0).buffers["UB"] <= 5


def test_the_memory_aware_order_wins_where_results_share_their_inputs():
    block = Block(6)
    totals = [block.load(0), block.load(1)]
    for number in range(2, 6):
        term = block.load(number)
        totals = [block.emit("add", total, term) for total in totals]
    order = ordering.by_value(tuple(block.body), CHIP)
    last_use = {tile: place for place, each in enumerate(order) for tile in each.tiles}
    terms = [(place, last_use[each.target.tile]) for place, each in enumerate(order) if each.pipe == "MTE2"]
    assert max(last - first for first, last in terms) <= 4


@pytest.mark.parametrize("by_copy_engine", [True, False])
def test_a_broadcast_input_is_loaded_once_and_takes_one_buffer(by_copy_engine):
    block = Block(2)
    row = Region(block.buffers[1], 0, (ROWS if by_copy_engine else 1, COLUMNS), (0, 1))
    spread = block.emit("load", row, rows=row.shape[0])
    spread = spread if by_copy_engine else block.emit("expand_per_column", spread)
    virtual = block.routine(block.emit("add", block.load(0), spread))
    timeline = block.run(schedule(virtual, CHIP)).timeline
    np.testing.assert_array_equal(block.arrays[2], block.arrays[0] + block.arrays[1][0])
    assert len(timeline["vector 0", "MTE2"]) == TILES + 1
    assert plan_buffers(virtual.vector, CHIP, 2).bytes["UB"] <= (5 * ROWS + 1) * COLUMNS * 4


def test_only_a_load_that_no_other_core_can_change_passes_a_signal():
    block = Block(2)
    block.load(0), block.load(1)
    exchanged, constant = (
        each.with_tiles(lambda t, n=n: t.placed(n << 14)) for n, each in enumerate(block.body)
    )
    body = isa.Await(0), exchanged, constant
    assert ordering.by_memory(body, {block.buffers[0]}) == (constant, *body[:2])


def test_loads_stay_a_trip_ahead_of_a_scalar_that_the_vector_pipe_makes():
    block, scale = Block(1), isa.Register.fresh(F32)
    values = block.emit("exp", block.load(0))
    block.body.append(instruction(CHIP, "read", scale, values.cell(0, 0)))
    timeline = block.run(schedule(block.routine(block.emit("add_scalar", values, scale)), CHIP)).timeline
    loads, reads = timeline["vector 0", "MTE2"], timeline["vector 0", "S"]
    assert all(load[1] < read[1] for load, read in zip(loads[1:], reads, strict=False))


def test_higher_levels_overlap_more():
    block, virtual = summing(3)
    shared, *apart = (block.run(schedule(virtual, CHIP, level)).ticks for level in LEVELS)
    assert shared > apart[0] >= apart[1]


@pytest.mark.parametrize("machine", CHIPS, ids=chip_name)
def test_each_flag_is_needed(machine):
    block, virtual = summing(3, machine)
    scheduled = schedule(virtual, machine)
    for name in {dataclasses.astuple(s) for s in walk(scheduled.vector) if isinstance(s, Flag)}:
        body = transform(scheduled.vector, lambda s, name=name: [] if is_flag(s, name) else [s])
        with pytest.raises(simulator.SimulationError, match=r"race|doubled flag"):
            block.run(dataclasses.replace(scheduled, vector=body))
    barriers = {statement.pipe for statement in walk(scheduled.vector) if isinstance(statement, Barrier)}
    assert barriers == ({"V", "MTE3"} if machine.vector_barriers else {"MTE3"})


def is_flag(statement, name):
    return isinstance(statement, Flag) and dataclasses.astuple(statement) == name


def test_no_more_flags_than_the_assembler_would_insert():
    cases = itertools.product((1, 2, 3), (0, 2))
    ours = [
        dataclasses.replace(schedule(summing(n)[1], CHIP, level), name=f"f{n}{level}") for n, level in cases
    ]
    bare = [
        dataclasses.replace(
            each, vector=transform(each.vector, lambda s: [s] * (not isinstance(s, Flag | Barrier)))
        )
        for each in ours
    ]
    inserted = assemble(pto.assembly(bare, CHIP), CHIP, ["--enable-insert-sync"])
    theirs = len(re.findall(r"set_flag\(PIPE_\w+, PIPE_(?!S)", inserted))
    assert sum(count(SetFlag, each) for each in ours) <= theirs


def test_many_inputs_share_the_ids_without_stopping_all_pipes():
    block, virtual = summing(9)
    block.run(scheduled := schedule(virtual, CHIP))
    np.testing.assert_array_equal(block.arrays[-1], sum(block.arrays[:-1]))
    assert all(statement.pipe for statement in walk(scheduled.vector) if isinstance(statement, Barrier))


def test_an_instruction_that_cannot_fit_is_refused():
    block = Block(0)
    virtual = block.routine(block.emit("exp", new_window("huge", F32, 400, COLUMNS), rows=400))
    with pytest.raises(tw.CompileError, match=r"bytes of UB.*smaller `tile`"):
        schedule(virtual, CHIP)
