"""`python -m benchmarks.endurance`: the checks of docs/limits.md that are too long for the tests."""

import copy
import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from enum import StrEnum

import numpy as np
import psutil
import typer

import tilewright as tw
from benchmarks import programs
from benchmarks.graph_forms import FORMS, normal
from benchmarks.isolation import Failure, Worker
from benchmarks.peak_memory import peak_resident_bytes

SIZES = (100, 1_000, 10_000)
CALLS = 1_000_000
COMPILATIONS = 1_000
HUGE = 2**31 + 2**16
PATIENCE_SECONDS = 3600

Job = tuple[str, Callable[..., str], tuple]


def cpu_seconds(call: Callable, *args) -> float:
    start = time.process_time()
    call(*args)
    return time.process_time() - start


def build_the_runtime() -> None:
    tw.jit(lambda x: x + 1)(normal(8))


def compile_form(name: str, operations: int) -> str:
    build_the_runtime()
    function, args = FORMS[name](operations)
    fast = tw.jit(function)
    seconds = cpu_seconds(fast.compile, *args)
    for ours, theirs in zip(fast(*copy.deepcopy(args)), function(*args), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
    return f"{seconds:.2f} s"


def refuse_an_endless_trace() -> str:
    def endless(x):
        seen = []
        while len(seen) >= 0:
            seen.append(x := x + 1)

    build_the_runtime()
    start = time.process_time()
    try:
        tw.jit(endless)(normal(8))
    except tw.CompileError as error:
        assert "limit" in str(error), error
        return f"{time.process_time() - start:.1f} s"
    raise AssertionError("it was compiled")


def growth(step: Callable[[int], object], count: int) -> str:
    """Of resident memory over `count` steps, once a fifth as many have filled every bounded cache."""
    resident = []
    for numbers in (range(count, count + count // 5), range(count)):
        for number in numbers:
            step(number)
        gc.collect()
        resident.append(psutil.Process().memory_info().rss)
    return f"{(resident[1] - resident[0]) / 1e6:+.1f} MB"


def call_often() -> str:
    """Each round has a small result, a pooled one, one whose size depends on values, and an error."""
    softmax, chosen, picked = map(tw.jit, (programs.softmax, lambda x: x[x > 0], lambda x, i: x[i]))
    row, rows, outside = normal(1, 64), normal(16, 256), np.array([99])

    def step(_):
        softmax(row), softmax(rows), chosen(row)
        with np.testing.assert_raises(IndexError):
            picked(row, outside)

    return growth(step, CALLS)


def compile_often() -> str:
    return growth(lambda k: tw.jit(programs.softmax)(normal(3, 16 + k)), COMPILATIONS)


def add_in_place(x):
    x += 1


def rows(x):
    return x.reshape(-1, 2**16)


HUGE_PROGRAMS = {
    "map": lambda x: x[::-1] * 3,
    "in place": add_in_place,
    "sum": lambda x: x.sum(),
    "argmax": lambda x: x.argmax(),
    "rows": lambda x: rows(x).max(1),
    "columns": lambda x: rows(x).sum(0),
    "transpose": lambda x: x.reshape(-1, 4).T.copy(),
    "gather": lambda x: x[np.arange(len(x) - 99, len(x))],
    "scan": lambda x: np.cumsum(x, dtype=np.int8),
}


def huge_array() -> np.ndarray:
    x = np.resize(np.arange(-99, 100, dtype=np.int8).repeat(3), HUGE)
    x[-2] = 120
    return x


def run_huge(name: str) -> str:
    function, ours, theirs = HUGE_PROGRAMS[name], huge_array(), huge_array()
    for dynamic in (False, True):
        assert np.array_equal(tw.jit(function, dynamic=dynamic)(ours), function(theirs))
        assert np.array_equal(ours, theirs)
    return f"equals NumPy, and the process peaked at {peak_resident_bytes() / 1e9:.1f} GB"


def idle() -> str:
    tw.jit(programs.softmax)(normal(4096, 1024))
    time.sleep(1)
    return f"{cpu_seconds(time.sleep, 5) * 1e3:.2f} ms of CPU time"


class Section(StrEnum):
    graphs = "graphs"
    memory = "memory"
    huge = "huge"


def jobs(section: Section) -> Iterator[Job]:
    match section:
        case Section.graphs:
            yield from (
                (f"{name}, {n:,} operations", compile_form, (name, n)) for name in FORMS for n in SIZES
            )
            yield "Refusing an endless trace", refuse_an_endless_trace, ()
        case Section.memory:
            yield f"{CALLS:,} calls of each of four kinds", call_often, ()
            yield f"{COMPILATIONS:,} compilations", compile_often, ()
            yield "Five idle seconds", idle, ()
        case Section.huge:
            yield from ((f"{HUGE:,} elements, {name}", run_huge, (name,)) for name in HUGE_PROGRAMS)


def main(sections: list[Section]) -> None:
    """Runs each check in a fresh process with an empty cache. Times are CPU times."""
    failed = False
    for label, measure, args in (job for section in sections for job in jobs(section)):
        with (
            tempfile.TemporaryDirectory() as cache,
            Worker({"TILEWRIGHT_CACHE_DIR": cache}, PATIENCE_SECONDS) as worker,
        ):
            outcome = worker.run(measure, *args)
        failed |= isinstance(outcome, Failure)
        print(f"{label}: {outcome}", flush=True)
    raise typer.Exit(failed)


if __name__ == "__main__":
    typer.run(main)
