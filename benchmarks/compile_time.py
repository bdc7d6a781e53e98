"""Cold compilation, each case in a fresh process with an empty cache folder."""

import tempfile
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.cases import OVERHEAD_CASE, Case
from benchmarks.contenders import CONTENDERS, TILEWRIGHT
from benchmarks.isolation import Failure, Worker

COMPILERS = (TILEWRIGHT, "jax")


@dataclass(frozen=True)
class CompileTime:
    start_up: float  # The process's first, unrelated compilation, which holds the one-time costs.
    seconds: float


# By case label, then by compiler.
CompileTimes = dict[str, dict[str, CompileTime | Failure]]


def measure_compile_times(
    cases: Sequence[Case], compilers: Sequence[str], announce: Callable[[str], None]
) -> CompileTimes:
    times = {case.label: {} for case in cases}
    for case in cases:
        announce(f"Compiling {case.label}")
        for compiler in compilers:
            with (
                tempfile.TemporaryDirectory() as cache,
                Worker({**CONTENDERS[compiler].environment, "TILEWRIGHT_CACHE_DIR": cache}) as worker,
            ):
                times[case.label][compiler] = worker.run(time_compilation, compiler, case)
    return times


def time_compilation(compiler: str, case: Case) -> CompileTime:
    library = CONTENDERS[compiler].load()
    unrelated = library.compilation(OVERHEAD_CASE.program, OVERHEAD_CASE, OVERHEAD_CASE.arguments())
    wanted = library.compilation(library.formulations(case)[0], case, case.arguments())
    return CompileTime(start_up=time_once(unrelated), seconds=time_once(wanted))


def time_once(call: Callable) -> float:
    # Users compile with the garbage collector on.
    return timeit.timeit(call, setup="gc.enable()", number=1)
