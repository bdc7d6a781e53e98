"""Grains, workspace and waits."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
import samples
from handmade import MACHINE, adder, inputs, program, random_program, vector

from tilewright.ir import evaluator, interpreter
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import I64
from tilewright.ir.levels import Block, Wait
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.ir.verifier import verify
from tilewright.passes.tasks.schedule import LAUNCHES_PER_STAGE, MOST_TASKS_PER_CORE, schedule


def pair(second, cycles=1e6, machine=MACHINE):
    x, middle, out = vector("argument"), vector("workspace"), vector("result")
    return schedule(
        program([(adder(50), x, x, middle), (second, middle, x, out)], [x], [out], cycles), machine
    )


def test_little_work_or_one_core_runs_in_order():
    for graph in (pair(adder(1), cycles=3000), pair(adder(1), machine=replace(MACHINE, cores=1))):
        assert not graph.waves[0].may_share
        assert [(launch.task.size, launch.waits) for launch in graph.launches] == [(1, ())] * 2


def test_the_task_count_is_bounded():
    graph = pair(adder(1), cycles=1e12)
    assert (
        graph.waves[0].may_share
        and MACHINE.cores < graph.launches[1].task.size <= MOST_TASKS_PER_CORE * MACHINE.cores
    )


def test_a_task_waits_only_for_its_own_producers():
    consumer = pair(adder(100)).launches[1]
    assert consumer.waits == (Wait(0, 2 * consumer.task, 2 * consumer.task + 2),)


def test_a_gather_waits_for_the_whole_producer():
    assert pair(samples.gather_block()).launches[1].waits == (Wait(0, 0, 20),)


def test_readers_do_not_wait_for_each_other():
    x, a, b = vector("argument"), vector("result"), vector("result")
    graph = schedule(program([(adder(50), x, x, a), (adder(50), x, x, b)], [x], [a, b]), MACHINE)
    assert graph.waves[0].may_share and graph.launches[1].waits == ()


def test_a_long_program_has_few_waits_and_little_workspace():
    graph = schedule(random_program(0, length=300), MACHINE)
    assert max(len(launch.waits) for launch in graph.launches) <= 3 * LAUNCHES_PER_STAGE
    assert graph.workspace_bytes <= 5 * vector("workspace").nbytes


@pytest.mark.parametrize("seed", range(3))
def test_tasks_run_as_early_as_they_may_give_the_same_values(seed):
    blocks = random_program(seed, length=15)
    ours, theirs = inputs(), inputs()
    results = evaluator.evaluate(schedule(blocks, MACHINE), ours), evaluator.evaluate(blocks, theirs)
    np.testing.assert_equal([results[0], ours], [results[1], theirs])


def random_copy(choose, source, target, side):
    """A block that copies between square matrices: tiled in any way, and mirrored, transposed or shifted."""
    a, b = (replace(buffer, space="parameter") for buffer in (source, target))
    size = choose([side, side, side - 5])
    grid, axes, index = [], [], []
    for tile in (choose([1, 3, 4, side]), choose([5, side])):
        grid.append(t := Var("t", sym.ceil_divide(size, tile)))
        axes.append(i := Var("i", sym.minimum(tile, size - tile * t)))
        index.append(tile * t + i)
    i, j = index
    views = [(i, j), (i, j), (i, j), (j, i), (side - 1 - i, j), (i + side - size, j)]
    read = choose([*views, (i // 2, j), (0, j), ((i + 3) % side, j)])
    copy = Assign(ex.Element(b, choose(views)), ex.Element(a, read), tuple(axes))
    return Block("copy", (a, b), tuple(grid[:: choose([1, 1, -1])]), (copy,), ())


def touched(launch, task, workspace):
    """The memory that one task reads, and that it writes, element by element."""
    block, found = launch.call.block, (set(), set())
    (copy,) = block.body
    tiles = list(itertools.product(*(range(t.size) for t in block.grid)))
    for tile in tiles[task * launch.grain : (task + 1) * launch.grain]:
        point = dict(zip(block.grid, tile, strict=True))
        point |= zip(
            copy.axes, np.indices([interpreter.integer(i.size, point) for i in copy.axes]), strict=True
        )
        for places, access, buffer in zip(
            found, (copy.value, copy.target), launch.call.arguments, strict=True
        ):
            addresses = 8 * interpreter.integer(access.address, point) + workspace.get(buffer, 0)
            places |= {(buffer if buffer not in workspace else None, a) for a in addresses.ravel().tolist()}
    return found


@pytest.mark.parametrize("seed", range(25))
def test_every_two_tasks_that_conflict_are_ordered(seed):
    choose, side = random.Random(seed).choice, 12

    def matrix(space):
        strides = [None, None, (1, side), (side + 4, 1), *[(-side, 1)] * (space == "argument")]
        return Buffer("m", space, I64, (side, side), choose(strides))

    arguments = [matrix("argument") for _ in range(3)]
    steps, recent = [], []
    for _ in range(2 * LAUNCHES_PER_STAGE + 4):
        source = choose(arguments + 3 * recent[-2:])
        target = choose([b for b in [matrix("workspace")] * 4 + arguments + recent[-2:] if b is not source])
        steps.append((random_copy(choose, source, target, side), source, target))
        recent.append(target)
    graph = schedule(program(steps, arguments, [], choose([3e4, 6e4, 1e5])), MACHINE)
    verify(graph)

    before, memory = {}, {}
    for number, launch in enumerate(graph.launches):
        for task in range(launch.task.size):
            ends = [
                (w.launch, *(interpreter.integer(e, {launch.task: task}) for e in (w.start, w.stop)))
                for w in launch.waits
            ]
            direct = {(producer, t) for producer, start, stop in ends for t in range(start, stop)}
            before[number, task] = ordered = direct.union(*(before[other] for other in direct))
            reads, writes = memory[number, task] = touched(launch, task, dict(graph.workspace))
            for other, (their_reads, their_writes) in memory.items():
                if other[0] < number and other not in ordered:
                    assert not (their_writes & (reads | writes) or their_reads & writes), (
                        other,
                        number,
                        task,
                    )
