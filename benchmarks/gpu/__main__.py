"""The `python -m benchmarks.gpu` command."""

import itertools
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import typer

from benchmarks.cli import choices
from benchmarks.gpu import measuring
from benchmarks.gpu.cases import CASES, DTYPES
from benchmarks.gpu.measuring import OURS, PEERS
from benchmarks.isolation import Failure, Worker
from benchmarks.work import FLOPS
from tilewright.cuda.machines import has_gpu

MOST_WORKERS = 8
app = typer.Typer(add_completion=False)


@app.command()
def main(
    programs: choices("--program", "-p", tuple(CASES), "all") = None,
    dtypes: choices("--dtype", "-d", DTYPES, "all") = None,
) -> None:
    """Check every program on a GPU against float64, and race it against eager PyTorch and Inductor."""
    if not has_gpu():
        raise typer.BadParameter("this needs an NVIDIA GPU and a CUDA build of torch")
    cases = [(name, dtype) for dtype in dtypes or DTYPES for name in programs or CASES]
    with ExitStack() as stack:
        environment = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
        workers = [
            stack.enter_context(Worker(environment)) for _ in cases[: min(MOST_WORKERS, os.cpu_count())]
        ]
        owners = dict(zip(cases, itertools.cycle(workers)))
        prepared = {}

        def prepare(worker):
            prepared.update({c: worker.run(measuring.prepare, *c) for c in cases if owners[c] is worker})

        # They compile side by side. Then each has the GPU to itself.
        with ThreadPoolExecutor(len(workers)) as pool:
            list(pool.map(prepare, workers))
        times = {case: owners[case].run(measuring.measure, *case) for case in cases}
        gpu, bandwidth = workers[0].run(measuring.describe_gpu)
    raise typer.Exit(not report(gpu, bandwidth, prepared, times))


def report(gpu, bandwidth, prepared, times) -> bool:
    """Prints Markdown, and says whether all our results were right."""
    print(f"{gpu}, which copies {bandwidth / 1e9:,.0f} GB/s. Times are in microseconds.\n")
    columns = ["program", "dtype", *OURS, *PEERS, *(f"{ours} speed-up" for ours in OURS), "tw.jit's rate"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    ratios, notes, is_right = {}, [], True
    for (name, dtype), seconds in times.items():
        if isinstance(failure := prepared[name, dtype], Failure) or isinstance(failure := seconds, Failure):
            notes.append(f"{name} in {dtype} failed: {failure.reason}")
            is_right = False
            continue
        nbytes, outcomes = prepared[name, dtype]
        failures = {who: outcome for who, outcome in outcomes.items() if isinstance(outcome, Failure)}
        notes += (f"{who} failed {name} in {dtype}: {failure.reason}" for who, failure in failures.items())
        is_right &= failures.keys().isdisjoint(OURS)
        fastest = min(seconds[peer] for peer in PEERS if peer in seconds)
        cells = [f"{seconds[who] * 1e6:,.0f}" if who in seconds else "" for who in (*OURS, *PEERS)]
        for ours in OURS:
            cells.append(f"{fastest / seconds[ours]:.2f}" if ours in seconds else "")
            ratios.setdefault((ours, dtype), []).extend([fastest / seconds[ours]] if ours in seconds else [])
        print(
            f"| {' | '.join([name, dtype, *cells, _rate(name, nbytes / bandwidth, seconds.get(OURS[0]))])} |"
        )
    print()
    for (ours, dtype), values in ratios.items():
        if values:
            mean = statistics.geometric_mean(values)
            print(f"- {ours}, {dtype}: {mean:.2f}x the fastest peer, and at least {min(values):.2f}x")
    print(*(f"- {note}" for note in notes), sep="\n")
    return is_right


def _rate(name, copying_seconds, seconds) -> str:
    if seconds is None or name == "paged_attention":
        return ""
    if name in FLOPS:
        return f"{FLOPS[name](*CASES[name].shape) / seconds / 1e12:,.0f} TFLOP/s"
    return f"{copying_seconds / seconds:.0%} of copy"


if __name__ == "__main__":
    app(prog_name="python -m benchmarks.gpu")
