"""Tasks on a whole chip: when they start, and the races between them in global memory."""

import numpy as np
import pytest
from npu.chips import SMALL
from npu.handwritten import CHIPS, one_at_a_time, routine, whole
from programs.comparing import assert_equals_numpy
from programs.test_hard_values import normal

from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F32
from tilewright.ir.statements import Loop
from tilewright.ir.symbolic import Var
from tilewright.npu import isa
from tilewright.npu.simulator import SimulationError, control
from tilewright.npu.simulator.chip import Chip
from tilewright.npu.simulator.global_memory import Tensor
from tilewright.npu.simulator.tasks import Code, Job
from tilewright.npu.simulator.waves import Dispatcher, Ticket

MACHINE = CHIPS[0]
BUFFERS = {name: Buffer(name, "parameter", F32, (1, 64)) for name in "abcd"}
SLOW = 10_000


def run(*tasks):
    """A task is its steps and the tasks that it waits for. A step copies, as "a>b" does, or dawdles.

    Gives when each task started and ended.
    """
    tensors = {name: Tensor.of(b, np.ones(b.shape, F32), is_written=True) for name, b in BUFFERS.items()}
    chip, tickets = Chip(MACHINE), []
    for number, (steps, waits) in enumerate(tasks):
        body, names = [], sorted(BUFFERS.keys() & {*steps.replace("...", "")})
        for step in steps.split():
            if step == "...":
                body.append(Loop(Var("i"), 0, SLOW, ()))
                continue
            tile, (source, target) = isa.new_window("x", F32, 1, 64), (whole(BUFFERS[n]) for n in step[::2])
            body += [
                isa.instruction(MACHINE, "load", tile, source),
                isa.instruction(MACHINE, "store", target, tile),
            ]
        code = Code.of(routine([BUFFERS[name] for name in names], vector=one_at_a_time(body)), MACHINE, None)
        job = Job(code, [tensors[name] for name in names], ())
        needs = [tensors[name].whole(BUFFERS[name] in code.routine.written) for name in names]
        tickets.append(Ticket(job, str(number), range(1), [range(wait, wait + 1) for wait in waits], needs))
    Dispatcher(chip, tickets, 0, 0).run()
    spans = (span for track, spans in chip.timeline.items() if track.unit == "tasks" for span in spans)
    return [span[1:] for span in sorted(spans, key=lambda span: int(span[0]))]


def test_a_consumer_starts_once_the_store_that_it_needs_is_done():
    producer, early, late = run(("a>b ... a>c", ()), ("b>d", [0]), ("c>c", [0]))
    assert producer[0] < early[0] < early[1] < producer[1] < late[0]


def differences_of_a_product(a, b):
    product = a @ b
    return product[1:, 1:] - product[:-1, :-1]


def compiled_pair():
    """Each cube core makes the rows of two vector cores."""
    arguments = normal((256, 64), (64, 64))
    program = assert_equals_numpy(differences_of_a_product, lambda: arguments, target=SMALL[0], tile=(16, 32))
    return program, arguments


def test_a_compiled_consumer_starts_once_its_own_rows_are_stored():
    program, arguments = compiled_pair()
    tasks = {t.core: spans for t, spans in program.profile(*arguments).timeline.items() if t.unit == "tasks"}
    producers_end = min(tasks[f"cube {core}"][0][2] for core in range(2))
    starts = sorted(tasks[f"vector {core}"][0][1] for core in range(4))
    assert starts[1] < producers_end < starts[2]


def test_a_consumer_that_is_released_too_soon_races(monkeypatch):
    program, arguments = compiled_pair()
    monkeypatch.setattr(control, "stretches", lambda *_: ())
    with pytest.raises(SimulationError, match=r"race at .* perhaps still writes"):
        program(*arguments)


def test_a_wait_carries_through_a_task_that_was_released_early():
    producer, middle, last = run(("a>b ... a>c", ()), ("b>d", [0]), ("c>d", [1]))
    assert middle[1] < producer[1] < last[0]


def test_a_task_that_overwrites_waits_for_the_last_load():
    reader, writer = run(("... a>b", ()), ("c>a", [0]))
    assert reader[0] + SLOW < writer[0]


def test_tasks_queue_for_cores_and_pay_their_overheads():
    *first, queued = run(*[("...", ())] * (MACHINE.cores + 1))
    assert len(set(first)) == 1
    assert queued[0] == first[0][1] + MACHINE.costs.completion_cycles + MACHINE.costs.schedule_cycles


@pytest.mark.parametrize(
    "tasks",
    [
        [("a>b", ()), ("b>c", ())],
        [("a>b", ()), ("c>a", ())],
        [("a>b", ()), ("c>b", ())],
        [("a>b", ()), ("a>c", ()), ("d>a", [1])],
    ],
    ids=["read after write", "write after read", "write after write", "one of two readers"],
)
def test_tasks_race_unless_they_wait(tasks):
    with pytest.raises(SimulationError, match=r"race at .* while 0 perhaps still"):
        run(*tasks)
    run(*tasks[:-1], (tasks[-1][0], range(len(tasks) - 1)))
