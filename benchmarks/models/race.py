"""Starts a fresh process for each model and contender, checks each one's result, and times them in turns."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np

from benchmarks.checking import check_outputs
from benchmarks.isolation import Failure, Worker
from benchmarks.models.cases import MODEL_CASES, ModelCase
from benchmarks.models.contenders import MODEL_CONTENDERS, Run
from benchmarks.peak_memory import peak_resident_bytes
from benchmarks.timing import settle

TURNS = 3
CACHES = ("TILEWRIGHT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")


@dataclass(frozen=True)
class ModelResult:
    """`compiling` is the part of the first call that is spent in Tilewright's compiler."""

    first_call: float
    compiling: float | None
    peak_bytes: int
    seconds: float | None = None


# By the case's label, then by contender.
ModelResults = dict[str, dict[str, ModelResult | Failure]]

_run: Run  # In a worker, the model that it has loaded.


def race_models(
    names: Iterable[str],
    contenders: Iterable[str],
    budget: float,
    environment: Mapping[str, str],
    announce: Callable[[str], None],
) -> ModelResults:
    cases = [MODEL_CASES[name] for name in names]
    return {case.label: _race(case, list(contenders), budget, environment, announce) for case in cases}


def _race(
    case: ModelCase,
    contenders: list[str],
    budget: float,
    environment: Mapping[str, str],
    announce: Callable[[str], None],
) -> dict[str, ModelResult | Failure]:
    if not case.expected_file.exists():
        announce(f"Exporting {case.label}")
        with Worker({}) as worker:
            if isinstance(failure := worker.run(case.export), Failure):
                return dict.fromkeys(contenders, failure)
    with ExitStack() as stack:
        workers, results = {}, {}
        for name in contenders:
            contender = MODEL_CONTENDERS[name]
            announce(f"{contender.title}: first call of {case.label}")
            caches = dict.fromkeys(
                CACHES * contender.cold, stack.enter_context(tempfile.TemporaryDirectory())
            )
            workers[name] = stack.enter_context(Worker({**contender.environment, **caches, **environment}))
            results[name] = workers[name].run(first_call, name, case)
        announce(f"Timing {case.label}")
        times: dict[str, list[float]] = {name: [] for name in contenders}
        for name in contenders * TURNS:
            if not isinstance(results[name], Failure):
                if isinstance(turn := workers[name].run(time_calls, budget), Failure):
                    results[name] = turn
                else:
                    times[name] += turn
                    workers[name].run(settle)
    return {
        name: result
        if isinstance(result, Failure)
        else replace(result, seconds=statistics.median(times[name]))
        for name, result in results.items()
    }


def first_call(name: str, case: ModelCase) -> ModelResult:
    global _run
    contender = MODEL_CONTENDERS[name]
    _run = contender.load(case)
    with ExitStack() as stack:
        compilations = stack.enter_context(_compilation_times()) if contender.is_ours else None
        start = time.perf_counter()
        output = _run()
        seconds = time.perf_counter() - start
    _run()
    peak = peak_resident_bytes()
    check_outputs([output], [np.load(case.expected_file)])
    return ModelResult(seconds, compilations and sum(compilations), peak)


@contextmanager
def _compilation_times() -> Iterator[list[float]]:
    """From the start of tracing until a program is loaded."""
    from tilewright.jitted import Jitted

    times, build = [], Jitted._build

    def timed(*args):
        start = time.perf_counter()
        built = build(*args)
        times.append(time.perf_counter() - start)
        return built

    with patch.object(Jitted, "_build", timed):
        yield times


def time_calls(budget: float) -> list[float]:
    """After one call that wakes the threads and fills the caches."""
    _run()
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        _run()
        times.append(time.perf_counter() - start)
    return times
