"""Each fault that the simulator knows, in the smallest routine that has it; and its sense of time."""

from dataclasses import replace

import numpy as np
import pytest
from npu.assembler import assemble
from npu.handwritten import CHIPS, LINE, chip_name, flag, one_at_a_time, parameter, routine, whole

from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F16, F32
from tilewright.ir.statements import Loop
from tilewright.ir.symbolic import Var
from tilewright.npu import isa, pto
from tilewright.npu.isa import Await, Barrier, Region, SetFlag, Signal, Tile, WaitFlag
from tilewright.npu.simulator import SimulationError, run_routine
from tilewright.npu.simulator.local_memory import Footprint

OLDER, NEWER = CHIPS
VALUES = np.arange(8 * 64, dtype=F32).reshape(8, 64)
A, B = parameter("a", VALUES), parameter("b", VALUES)
X, Y, Z = (Tile(name, "UB", F32, 8, 64, 2048 * place).window() for place, name in enumerate("xyz"))


def do(*parts):
    return isa.instruction(OLDER, *parts, location=LINE)


def moved(window, address):
    return replace(window, tile=window.tile.placed(address))


LOAD, NEGATE, STORE = do("load", X, whole(A)), do("negative", Y, X), do("store", whole(B), Y)
LOADED, COMPUTED = flag("MTE2", "V"), flag("V", "MTE3")
RIGHT = (LOAD, *LOADED, NEGATE, *COMPUTED, STORE)


def run(body, machine=OLDER, **options):
    result = np.zeros_like(VALUES)
    return result, run_routine(routine([A, B], vector=tuple(body)), machine, [VALUES, result], **options)


FAULTS = {
    "race": [
        (LOAD, NEGATE),
        (LOAD, *LOADED, NEGATE, LOAD),
        (LOAD, *LOADED, NEGATE, do("load", Y, whole(A))),
        (*RIGHT, do("load", Z, whole(B))),
        (*RIGHT, do("read", isa.Register.fresh(F32), Region(B, 70))),
        (do("write", X.cell(0, 0), ex.constant(1, F32)), do("store", Region(B, 0, (1,), (1,)), X.cell(0, 0))),
        (SetFlag("MTE2", "V", 0), LOAD, WaitFlag("MTE2", "V", 0), NEGATE),
    ],
    "missing barrier": [(LOAD, *LOADED, NEGATE, do("exp", Z, Y)), (LOAD, *LOADED, NEGATE, NEGATE)],
    "deadlock": [
        (LOAD, LOADED[1], NEGATE),
        (
            Loop(Var("i"), 0, 1, LOADED[:1]),
            Loop(Var("j"), 0, 2, (LOADED[1], do("fill", Z, ex.constant(0, F32)))),
        ),
    ],
    "doubled flag": [(LOAD, LOADED[0], *LOADED, NEGATE), (LOAD, *LOADED, *LOADED, NEGATE)],
    "unpaired flag": [(LOAD, LOADED[0])],
    "overflow": [
        (do("load", moved(X, 191 * 1024), whole(A)),),
        (do("load", replace(X, offset=8), whole(A)),),
    ],
    "misalignment": [
        (do("load", moved(X, 16), whole(A)),),
        (do("load", X.tile.window(1, 8, 0, 4), Region(A, 0, (8,), (1,))),),
        (do("load", replace(X, rows=2, columns=4, pitch=4), Region(A, 0, (2, 4), (64, 1))),),
    ],
    "overrun": [(do("load", X, replace(whole(A), offset=offset)),) for offset in (1, -1)],
    "copy limit": [
        (do("load", Tile("tall", "UB", F32, 4096, 8, 0).window(), Region(A, 0, (4096, 8), (0, 1))),),
        (do("load", X, Region(A, 0, (2, 4, 64), (256, 64, 1))),),
        (do("load", X, Region(A, 0, (8, 64), (1, 8))),),
        (do("load", X, Region(A, 448, (8, 64), (-64, 1))),),
    ],
    "unwritten read": [
        (NEGATE,),
        (do("load", X.tile.window(8, 56), Region(A, 0, (8, 56), (64, 1))), *LOADED, NEGATE),
    ],
    "overwritten tile": [
        (LOAD, do("load", moved(Z, 1024), whole(A)), *LOADED, do("exp", moved(Y, 4096), X)),
        (LOAD, *LOADED, do("negative", moved(Y, 32), X)),
    ],
    "illegal instruction": [
        (do("negative", Y.tile.window(4, 64), X),),
        (do("exp", Y.as_type(np.dtype("i4")), X.as_type(np.dtype("i4"))),),
        (do("load", Tile("x", "L1", F32, 16, 64, 0).window(8, 64), whole(A)),),
        (LOAD, *flag("MTE2", "V", 6)),
        (replace(NEGATE, chained=True),),
    ],
}


@pytest.mark.parametrize(("kind", "body"), [(kind, body) for kind in FAULTS for body in FAULTS[kind]])
def test_a_fault_is_reported_with_its_line(kind, body):
    with pytest.raises(SimulationError) as caught:
        run(body)
    assert caught.value.kind == kind
    assert str(caught.value).startswith(f"{LINE}: {kind} at `")


def test_what_is_not_a_fault():
    left, right = (X.tile.window(8, 32, 0, column) for column in (0, 32))
    halves = [do("load", left, Region(A, 0, (8, 32), (64, 1))), do("fill", right, ex.constant(1, F32))]
    result, _ = run([*halves, *LOADED, Barrier("V"), NEGATE, *COMPUTED, STORE])
    np.testing.assert_array_equal(result, np.where(np.arange(64) < 32, -VALUES, -1))
    in_place = moved(Y, 0)
    unbarred = [
        LOAD,
        *LOADED,
        do("negative", Z, X),
        do("copy", in_place, Z),
        do("add", in_place, in_place, Z),
    ]
    result, _ = run([*unbarred, *COMPUTED, do("store", whole(B), in_place)], NEWER)
    np.testing.assert_array_equal(result, -2 * VALUES)
    # Nothing is issued while the scalar pipe waits.
    result, _ = run([LOAD, *flag("MTE2", "S"), NEGATE, Barrier(), STORE])
    np.testing.assert_array_equal(result, -VALUES)


def test_footprints_overlap_exactly_when_they_share_a_byte():
    rng = np.random.default_rng(0)

    def random_footprint():
        start, rows, run, gap = map(int, rng.integers([0, 1, 1, 0], [20, 5, 6, 9]))
        covered = {start + row * (run + gap) + byte for row in range(rows) for byte in range(run)}
        return Footprint(start, max(covered) + 1, rows, run, run + gap), covered

    for _ in range(500):
        (a, of_a), (b, of_b) = random_footprint(), random_footprint()
        assert a.overlaps(b) == bool(of_a & of_b)


def test_delays_change_the_results_only_of_a_routine_that_races():
    cycles = set()
    for seed in range(10):
        result, profile = run(RIGHT, delays=seed)
        np.testing.assert_array_equal(result, -VALUES)
        cycles.add(profile.ticks)
    assert len(cycles) > 3 and run(RIGHT, delays=9)[1].ticks == profile.ticks
    racing = [*RIGHT[:-3], *flag("V", "MTE3"), STORE, do("fill", Y, ex.constant(0, F32))]
    outcomes = {run(racing, delays=seed, checks=False)[0].tobytes() for seed in range(20)}
    assert outcomes == {(-VALUES).tobytes(), bytes(VALUES.nbytes)}


def test_pipes_overlap_and_each_keeps_its_order():
    _, profile = run([do("fill", Z, ex.constant(0, F32)), *RIGHT])
    spans = {span[0]: span[1:] for track in profile.timeline.values() for span in track}
    assert spans["load"][0] < spans["fill"][1] and spans["fill"][0] < spans["load"][1]
    assert spans["load"][1] < spans["negative"][0] < spans["negative"][1] <= spans["store"][0]
    assert profile.bytes_moved["GM->UB"] == profile.bytes_moved["UB->GM"] == VALUES.nbytes


def test_instructions_cost_what_the_vendor_measured():
    def cycles(name, columns, operands, **more):
        window = isa.new_window("w", F32, 1, columns)
        return isa.cycles(replace(do(name, *[window] * operands), **more), OLDER)

    assert cycles("add", 6400, 3) == pytest.approx(2.11 * 100 + 24)
    assert cycles("exp", 6399, 2) == pytest.approx(2 * 100 + 31 + 16)
    assert cycles("exp", 6400, 2, chained=True) == pytest.approx(2 * 100)
    for dtype, steps in ((F16, 8 * 16 * 4), (F32, 8 * 16 * 8 * 2)):
        left, right = isa.new_window("l", dtype, 128, 64, "L0A"), isa.new_window("r", dtype, 64, 256, "L0B")
        assert (
            isa.cycles(do("matmul", isa.new_window("s", F32, 128, 256, "L0C"), left, right), OLDER)
            == 6 + steps
        )


def mixed(machine, change=lambda cube, vector: (cube, vector)):
    """-(a @ a), with half of the rows for each vector core. The 950 hands them over on the chip."""
    half, exchange = Var("half", 2), Buffer("exchange", "local", F32, (32, 32))
    a, b = (Buffer(name, "parameter", F32, (32, 32)) for name in "ab")
    staged, left, right, sums = (isa.new_window(m, F32, 32, 32, m) for m in ("L1", "L0A", "L0B", "L0C"))
    x, y = (Tile(name, "UB", F32, 16, 32, 2048 * place).window() for place, name in enumerate("xy"))

    def own_rows(buffer):
        return Region(buffer, half * 512, (16, 32), (32, 1))

    steps = [("load", staged, whole(a)), ("extract", left, staged), ("extract", right, staged)]
    cube = [*(do(*step) for step in steps), do("matmul", sums, left, right)]
    if machine.exchanges_directly:
        drains = [replace(do("drain", x, sums.tile.window(16, 32, 16 * h)), half=h) for h in range(2)]
        cube, fetch = [*cube, *drains], []
    else:
        cube, fetch = [*cube, do("drain", whole(exchange), sums)], [do("load", x, own_rows(exchange))]
    vector = [Await(0), *fetch, do("negative", y, x), do("store", own_rows(b), y)]
    cube, vector = change(one_at_a_time([*cube, Signal(0, "FIX")]), one_at_a_time(vector))
    return routine([a, b], cube=cube, vector=vector, half=half, scratch=(exchange,))


@pytest.mark.parametrize("machine", CHIPS, ids=chip_name)
def test_a_cube_core_hands_over_to_its_vector_cores(machine):
    a, result = np.arange(1024, dtype=F32).reshape(32, 32) % 7, np.zeros((32, 32), F32)
    run_routine(mixed(machine), machine, [a, result], delays=0)
    np.testing.assert_array_equal(result, -(a @ a))
    assemble(pto.assembly([mixed(machine)], machine), machine)
    for kinds, change in [
        ({"deadlock"}, lambda cube, vector: (cube[:-1], vector)),
        ({"unpaired flag"}, lambda cube, vector: ((*cube, cube[-1]), vector)),
        ({"race", "unwritten read"}, lambda cube, vector: ((cube[-1], *cube[:-1]), vector)),
    ]:
        with pytest.raises(SimulationError) as caught:
            run_routine(mixed(machine, change), machine, [a, result])
        assert caught.value.kind in kinds


def test_a_vector_core_hands_over_to_its_cube_core():
    a, result = np.arange(1024, dtype=F32).reshape(32, 32) % 7, np.zeros((32, 32), F32)
    half, source, target = Var("half", 2), parameter("a", a), parameter("b", result)
    x, staged = isa.new_window("x", F32, 16, 32), Tile("staged", "L1", F32, 32, 32, 0)
    left, right, sums = (isa.new_window(m, F32, 32, 32, m) for m in ("L0A", "L0B", "L0C"))
    vector = [
        do("load", x, Region(source, half * 512, (16, 32), (32, 1))),
        do("store", staged.window(16, 32, 16 * half), x),
        Signal(1, "MTE3"),
    ]
    extracts = [do("extract", operand, staged.window()) for operand in (left, right)]
    cube = [Await(1), *extracts, do("matmul", sums, left, right), do("drain", whole(target), sums)]
    code = routine([source, target], cube=one_at_a_time(cube), vector=one_at_a_time(vector), half=half)
    run_routine(code, NEWER, [a, result], delays=1)
    np.testing.assert_array_equal(result, a @ a)
    assemble(pto.assembly([code], NEWER), NEWER)
    with pytest.raises(SimulationError, match="has no store along UB->L1"):
        run_routine(code, OLDER, [a, result])
