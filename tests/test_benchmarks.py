"""The benchmark harness's own logic. No test asserts a time or needs a peer library."""

import os
import time

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks import field_programs, programs
from benchmarks.cases import Case, select_cases
from benchmarks.checking import WrongResult, check_outputs
from benchmarks.cli import app
from benchmarks.compile_time import CompileTime
from benchmarks.contenders import numpy_plain
from benchmarks.isolation import Failure, Worker
from benchmarks.models.race import ModelResult
from benchmarks.overhead import Overhead
from benchmarks.race import Row, time_sample
from benchmarks.report import duration, print_report
from benchmarks.results import Results
from benchmarks.roofline import Bandwidth, Bound, Limits
from benchmarks.samples import sample_of
from benchmarks.work import Work, least_work

LIMITS = Limits(100.0, [Bandwidth(10, read=50.0, copy=40.0), Bandwidth(1000, read=10.0, copy=20.0)])
STREAMING = Work(bytes_read=1500, bytes_written=500, footprint=2000, flops=0)


def row(label, size, **times):
    return Row(label, size, STREAMING, {name: {"only": time} for name, time in times.items()})


@pytest.fixture
def results():
    return Results(
        limits=LIMITS,
        race=[
            row(
                "wins",
                "small",
                tilewright=300.0,
                eager=2400.0,
                jax=9000.0,
                symbolic=100.0,
                onnx=Failure("no such"),
            ),
            row("loses", "large", tilewright=300.0, eager=Failure("no kernel"), jax=150.0, symbolic=600.0),
            row("breaks", "large", tilewright=Failure("crashed"), eager=1.0),
            row("paged_attention 2x200", "small", tilewright=300.0, eager=900.0),
        ],
        matmul=[row("matmul", "large", tilewright=200.0)],
        overhead=Overhead(tilewright=6e-7, numpy=4e-7),
        compile_times={"wins": {"tilewright": CompileTime(1.0, 0.03), "jax": CompileTime(0.1, 0.06)}},
        extra_bytes=Failure("out of memory"),
    )


def work_of(program, *shape):
    case = Case(program, "small", shape)
    args = case.arguments()
    return least_work(case, args, case.expected(args))


def test_cases_are_selected_by_program_and_size():
    assert len(select_cases()) == 117
    assert [case.label for case in select_cases(["softmax"], ["medium"])] == ["softmax 128x1536"]


def test_least_work_counts_only_what_is_needed():
    assert work_of(programs.adam_step, 10) == Work(160, 120, footprint=160, flops=0)
    assert work_of(programs.batch_to_space, 4, 2, 2, 1) == Work(36, 36, footprint=72, flops=0)
    assert work_of(programs.causal_attention, 1, 3, 8).flops == 2 * 2 * 6 * 8


def test_least_work_follows_lengths_and_routing():
    one_token_of_a_page = work_of(programs.paged_attention, 1, 1, 1, 1, 8, 64)
    assert one_token_of_a_page == Work(3 * 32 + 8, 32, footprint=4 * 32 + 8, flops=2 * 2 * 8)
    two_of_five_experts = work_of(programs.mixture_of_experts, 1, 4, 3, 5)
    assert two_of_five_experts.bytes_read == 4 * (4 + 5 * 4 + 2 * 2 * 12)
    one_row_of_a_table = work_of(field_programs.embedding_bag, 100, 16, 1, 1)
    assert one_row_of_a_table.bytes_read == 4 * 16 + 8 + 4


def test_the_slowest_resource_bounds_a_case():
    assert LIMITS.bound(STREAMING) == Bound(1000 / 20 + 1000 / 10, "memory")
    assert LIMITS.bound(Work(500, 0, footprint=500, flops=0)) == Bound(10.0, "cache")
    assert LIMITS.bound(Work(500, 0, footprint=500, flops=2000)) == Bound(20.0, "FMA")
    assert LIMITS.bound(Work(500, 0, footprint=500, flops=2000, lane_bytes=8)) == Bound(40.0, "FMA")


@pytest.mark.parametrize(
    "outputs",
    [[], [np.ones(3)], [np.ones(1, "f4")], [np.array([1, 1, 1.001], "f4")], [np.array([1, 1, np.nan], "f4")]],
)
def test_wrong_outputs_are_refused(outputs):
    with pytest.raises(WrongResult):
        check_outputs(outputs, [np.ones(3, "f4")])


def test_float64_is_held_to_more_than_float32s_precision():
    thirds = np.full(100_000, 1 / 3)
    rounded_at_the_end = np.append(thirds[1:], np.float32(1 / 3))
    with pytest.raises(WrongResult):
        check_outputs([rounded_at_the_end], [thirds])


def test_long_column_sums_are_checked_against_exact_ones():
    case, tenths = Case(field_programs.layer_norm_gradient, "large", ()), np.full((100_000, 2), 0.1, "f4")
    *_, sums = case.expected([tenths, tenths, tenths[0]])
    assert sums.dtype == np.float32
    assert sums.tolist() == [10_000, 10_000] != tenths.sum(0).tolist()


def test_a_sample_keeps_its_layout():
    case = Case(field_programs.column_summary, "small", (9, 2))
    with sample_of(case) as sample:
        (table,) = sample.arguments()
    assert np.isfortran(table)
    np.testing.assert_array_equal(table, case.arguments()[0])


def test_integers_may_differ_only_at_rare_ties():
    expected = np.zeros(10_000, np.int8)
    check_outputs([(np.arange(10_000) == 0).astype(np.int8)], [expected])
    with pytest.raises(WrongResult):
        check_outputs([expected + 1], [expected])


def test_a_formulation_that_skips_an_update_fails_and_the_others_still_run(monkeypatch):
    def leaves_param(param, grad, m, v):
        programs.adam_step(param.copy(), grad, m, v)

    monkeypatch.setattr(numpy_plain, "formulations", lambda case: [leaves_param, case.program])
    with sample_of(Case(programs.adam_step, "small", (100,))) as sample:
        times = time_sample("numpy", sample, budget=0.001)
    assert "output 0 differs" in times["leaves_param"].reason
    assert isinstance(times["adam_step"], float)


def test_a_worker_reports_errors_crashes_and_hangs_and_carries_on():
    with Worker({"BENCHMARK_MARK": "set"}) as worker:
        assert worker.run(int, "x").reason.startswith("ValueError")
        assert worker.run(os._exit, 1) == Failure("the process crashed")
        assert worker.run(os.getenv, "BENCHMARK_MARK") == "set"
        worker.timeout = 0.05
        assert worker.run(time.sleep, 60) == Failure("no answer in 0.05 s")
    assert "BENCHMARK_MARK" not in os.environ


def test_the_report_shows_ratios_means_and_failures(results, capsys):
    print_report(results, markdown=True)
    report = " ".join(capsys.readouterr().out.split())
    for expected in (
        "| loses | 300 s | failed | 150 s | 0.50x | 50% | memory |",
        "| breaks | failed | 1 s | - | - | - | memory |",
        "| all | all | 3 of 4 | 2.29x | 50% | 0.50x | loses |",
        "| transformer | small | 1 of 1 | 3.00x | 50% | 3.00x | paged_attention 2x200 |",
        "0 of 2 large cases are at 1.5x",
        "| breaks | failed | PyTorch | 1 s | - | - | | loses | 300 s | JAX | 150 s | 0.50x | 50% |",
        "| wins | 300 s | 0.33x (24.00x) | failed |",
        "| all | 1.00x (2.29x) | 0.82x (2.45x) | failed |",
        "| loses | Symbolic shapes | 600 s | 2.00x (0.25x) |",
        "Failed: ONNX on wins (as only): no such",
        "| matmul | 200 s (75%) |",
        "| wins | 30 ms | 60 ms | 0.50x |",
        "1.50x np.add's time",
        "Failed: PyTorch on loses (as only): no kernel",
        "Failed: out of memory",
    ):
        assert expected in report


def test_a_model_is_held_to_its_fastest_peer_and_survives_json(capsys, tmp_path):
    outcomes = {
        "eager": ModelResult(1.0, None, 9, 8.0),
        "inductor-frozen": Failure("no compiler"),
        "onnxruntime": ModelResult(1.0, None, 3e8, 6.0),
        "torch": ModelResult(5.0, 2.0, 9, 1.0),
        "onnx": ModelResult(3.0, 2.5, 2e8, 4.0),
    }
    results = Results(models={"net": outcomes})
    print_report(results, markdown=True)
    report = " ".join(capsys.readouterr().out.split())
    assert "| net | 8 s | failed | 6 s | 1 s | 4 s | 1.50x |" in report
    assert "| net | failed | 1 s | 5 s (2 s) | 3 s (2.5 s) |" in report
    assert "| net | 300 MB | 200 MB |" in report
    results.save(tmp_path / "results.json")
    assert Results.load(tmp_path / "results.json") == results


def test_durations_round_into_the_next_unit():
    assert [duration(each) for each in (4.2e-7, 9.999e-4, 0.01234)] == ["420 ns", "1 ms", "12.3 ms"]


def test_results_survive_json(results, tmp_path):
    results.save(tmp_path / "results.json")
    assert Results.load(tmp_path / "results.json") == results


def test_only_missing_peers_are_reused(results):
    fresh = Results(race=[row("wins", "small", jax=7.0)], compile_times={"wins": {}})
    fresh.borrow_peers(results)
    assert fresh.race == [row("wins", "small", jax=7.0, eager=2400.0)]
    assert list(fresh.compile_times["wins"]) == ["jax"]


def test_the_command_races_beside_saved_peers_and_says_so(tmp_path):
    saved = tmp_path / "saved.json"
    Results(limits=LIMITS, race=[row("softmax 4x896", "small", jax=123.0)]).save(saved)
    options = ["-p", "softmax,rope", "-s", "small", "-c", "numpy", "--seconds", "0.001"]
    run = CliRunner().invoke(app, [*options, "--reuse-peers", str(saved)])
    assert run.exit_code == 0, run.output
    assert all(text in run.output for text in ("123 s", "rope 1x32x128", "reused from"))
    assert "failed" not in run.output


@pytest.mark.parametrize(
    "options", [["-p", "softmin"], ["--reuse-peers", __file__], ["--save", f"{__file__}/results.json"]]
)
def test_bad_options_are_refused_before_the_run(options):
    assert CliRunner().invoke(app, options).exit_code == 2
