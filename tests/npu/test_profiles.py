"""`program.profile`, the chip that it models, and files of costs."""

import json
from dataclasses import replace

import numpy as np
import pytest
from npu.chips import REAL, SMALL, on

import tilewright as tw
from benchmarks import programs
from tilewright.machine import Memory
from tilewright.npu.machines import MIB
from tilewright.npu.simulator.chip import Chip
from tilewright.npu.simulator.control import ControlProcessor

CHIP = REAL[0]


def add(a, b):
    return a + b


def blank(count, *shape):
    return [np.zeros(shape, np.float32) for _ in range(count)]


def profile(function, args, target=CHIP, **options):
    return tw.jit(function, target=target, **options).compile(*args).profile(*args)


def spans(result, unit):
    return [span for track, spans in result.timeline.items() if track.unit == unit for span in spans]


def test_a_profile_gives_time_use_and_bytes_and_says_that_it_is_simulated(tmp_path):
    args = blank(2, 512, 1024)
    result = profile(add, args)
    assert result.simulated and "simulated" in repr(result)
    assert all(word in str(result) for word in ("add on ascend-910b", "simulated", "vector MTE2", "GM->UB"))
    assert result.bytes_moved["GM->UB"] == 2 * result.bytes_moved["UB->GM"] == 2 * args[0].nbytes
    assert result.use.keys() == {"vector V", "vector MTE2", "vector MTE3"}
    assert 0 < result.use["vector V"] < result.use["vector MTE2"] < 1
    result.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert all("simulated" in e["args"]["name"] for e in events if e["name"] == "process_name")
    slices = [event for event in events if event["ph"] == "X"]
    assert {"load", "add", "store"} < {event["name"] for event in slices}
    assert max(e["ts"] + e["dur"] for e in slices) == pytest.approx(result.seconds * 1e6, rel=0.05)


def test_a_call_that_does_not_fit_is_refused():
    with pytest.raises(TypeError, match="doesn't fit"):
        tw.jit(add, target=CHIP).compile(*blank(2, 8)).profile(*blank(2, 9))


def halve_until_small(x):
    while x.max() > 1:
        x *= 0.5


def test_values_that_steer_are_computed_but_arguments_are_left_alone():
    program = tw.jit(halve_until_small, target=CHIP).compile(np.ones(5000, np.float32))
    seconds = []
    for top in (2, 4, 8):
        x = np.full(5000, top, np.float32)
        seconds.append(program.profile(x).seconds)
        assert (x == top).all()
    assert (
        seconds[2] - seconds[1] == pytest.approx(seconds[1] - seconds[0], rel=0.05)
        and seconds[1] > seconds[0]
    )


@on(SMALL)
@pytest.mark.parametrize("name", ["cross_entropy", "adam_step", "paged_attention", "mixture_of_experts"])
def test_skipping_values_changes_no_copy_and_hardly_the_time(chip, name):
    make, (size, *_) = programs.CASES[function := getattr(programs, name)]
    args = make(np.random.default_rng(0), *size)
    program = tw.jit(function, target=chip).compile(*args)
    skipping, compiled, whole = program.profile(*args), program._compiled, Chip(chip)
    end = ControlProcessor(whole, compiled.tasks, compiled.routines, skips_values=False).run(args, {}).end
    assert whole.bytes_moved.items() <= skipping.bytes_moved.items()
    assert skipping.ticks == pytest.approx(end, rel=0.02)


def test_cores_share_the_dram():
    args = blank(2, 4096, 2048)
    least = 2 * args[0].nbytes / CHIP.dram_bytes_per_second
    assert least < profile(add, args).seconds < 1.3 * least
    slower = replace(CHIP, dram_bytes_per_second=CHIP.dram_bytes_per_second / 4)
    assert 4 * least < profile(add, args, slower).seconds < 4.3 * least


def sum_twice(x):
    return (x * x.sum()).max()


def test_l2_keeps_what_fits_unless_it_is_bypassed():
    (x,) = blank(1, 2048, 1024)

    def passes(target, **hints):
        program = tw.jit(sum_twice, target=target).compile(x)
        routines = program._compiled.routines
        for block, routine in routines.items():
            inputs = tuple(buffer for buffer in routine.parameters if buffer.nbytes == x.nbytes)
            routines[block] = replace(routine, **{hint: inputs if on else () for hint, on in hints.items()})
        return round(program.profile(x).bytes_moved["DRAM->L2"] / x.nbytes)

    assert passes(CHIP, bypassed=False) == 1
    assert passes(CHIP, bypassed=True) == 2
    assert passes(replace(CHIP, memories=(CHIP.nearest, Memory("L2", MIB, 59))), bypassed=False) == 2


def test_a_prefetch_hides_the_latency_of_the_dram():
    args = blank(2, 64, 64)
    program = tw.jit(add, target=replace(CHIP, costs=replace(CHIP.costs, dram_latency_cycles=5000))).compile(
        *args
    )
    routines, seconds = program._compiled.routines, []
    for fetches in (False, True):
        routines.update(
            {b: replace(r, prefetched=tuple(r.read) if fetches else ()) for b, r in routines.items()}
        )
        seconds.append(program.profile(*args).seconds)
    assert seconds[1] < seconds[0] - 4000 / CHIP.hertz


def product_and_sum(a, b, x):
    return a @ b, np.exp(x)


def test_cube_and_vector_tasks_run_side_by_side():
    result = profile(product_and_sum, blank(3, 512, 512))
    tasks = {
        kind: [s for t, ss in result.timeline.items() if t == (f"{kind} 0", "tasks") for s in ss]
        for kind in ("cube", "vector")
    }
    assert tasks["cube"][0][1] == tasks["vector"][0][1]


def test_measured_costs_replace_the_models(tmp_path):
    path, args = tmp_path / "costs.json", blank(2, 48, 1024)
    before = profile(add, args, tile=(1, 1024))
    before.save_costs(path)
    assert profile(add, args, CHIP.with_costs(path), tile=(1, 1024)).seconds == before.seconds
    costs = json.loads(path.read_text())
    # The 48 tiles lie at different offsets, and share their keys.
    (adding,) = (entry for entry in costs["instructions"].values() if "add(" in entry["instruction"])
    assert len(costs["instructions"]) == 3
    adding["cycles"] += 5000
    costs["rates"] = {"launch_cycles": CHIP.costs.launch_cycles + 300}
    path.write_text(json.dumps(costs))
    after = profile(add, args, CHIP.with_costs(path), tile=(1, 1024))
    assert after.ticks == pytest.approx(before.ticks + 5300, abs=130)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("{", "Expecting property name"),
        (b"\xff\xfe\xfa", "decode"),
        ("[]", "must be a JSON object"),
        ({"format": 2}, "its format is 2, and should be 1"),
        ({"chip": "ascend-950"}, "its chip is 'ascend-950'"),
        ({"rate": {}}, "no entry 'rate'"),
        ({"rates": {"speed": 1}}, "no entry 'speed': choose from"),
        ({"rates": {"load_bytes_per_cycle": 0}}, "load_bytes_per_cycle must be a number above 0"),
        ({"rates": {"launch_cycles": "1"}}, "launch_cycles must be a number"),
        ({"rates": {"launch_cycles": float("nan")}}, "launch_cycles must be a number"),
        ({"instructions": {"abc": 3}}, "instruction abc must be a JSON object"),
        ({"instructions": {"abc": {"instruction": "add", "cycles": 3}}}, "abc is not the key"),
    ],
)
def test_a_bad_file_of_costs_is_refused_with_its_cause(tmp_path, contents, cause):
    if isinstance(contents, dict):
        contents = json.dumps({"format": 1, "chip": CHIP.name} | contents)
    (path := tmp_path / "costs.json").write_bytes(
        contents if isinstance(contents, bytes) else contents.encode()
    )
    with pytest.raises(ValueError, match=f"costs.json is not a file of costs for ascend-910b: .*{cause}"):
        CHIP.with_costs(path)
