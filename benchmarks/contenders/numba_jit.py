"""`numba.njit` with `fastmath`, on one thread and on all, for the programs that have Python loops."""

import functools
import types

import numba

from benchmarks.contenders import numba_programs, numpy_plain

prepare = numpy_plain.prepare


def formulations(case):
    loops = numba_programs.FORMULATIONS.get(case.name, ())
    return [jitted(each, parallel) for each in loops for parallel in (True, False)]


@functools.cache
def jitted(function, parallel: bool):
    # Numba's disk cache tells functions apart by name, and not by their options.
    name = f"{'parallel' if parallel else 'serial'}_{function.__name__}"
    renamed = types.FunctionType(
        function.__code__.replace(co_name=name, co_qualname=name), function.__globals__
    )
    return numba.njit(renamed, parallel=parallel, fastmath=True, error_model="numpy", cache=True)
