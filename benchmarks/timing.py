"""Times a call in a bounded time on a noisy machine."""

import math
import statistics
import time
import timeit
from collections.abc import Callable, Sequence

BATCHES = 15
FEWEST_BATCHES = 5
WARM_UP_SHARE = 0.25
TURNS = 5
# Linux counts another thread's time at each tick of its clock, which may be this far apart.
TICK_SECONDS = 0.01
MOST_SETTLING_TICKS = 50


def seconds_per_call(function: Callable, args: Sequence, budget: float, hopeless: float = math.inf) -> float:
    """The median over batches that take about `budget` seconds together, after a warm-up.

    A function that is never faster than `hopeless` in the warm-up is given its best time there.
    """
    # A statement, unlike a lambda, adds no Python frame to calls that take under a microsecond.
    timer = timeit.Timer("function(*args)", globals={"function": function, "args": args})
    estimate = warm_up(timer, budget * WARM_UP_SHARE)
    if estimate > hopeless:
        return estimate
    calls = max(1, int(budget / BATCHES / estimate))
    batches = []
    while len(batches) < FEWEST_BATCHES or sum(batches) < budget:
        batches.append(timer.timeit(calls))
    return statistics.median(batches) / calls


def seconds_in_turns(functions: Sequence[Callable], args: Sequence, budget: float) -> list[float]:
    """Each function's time. Taking turns lets a slow spell of the machine hit them all alike."""
    turns = [[seconds_per_call(each, args, budget / TURNS) for each in functions] for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def warm_up(timer: timeit.Timer, budget: float) -> float:
    """Runs doubling batches for at least `budget` seconds; returns the best time per call."""
    calls, spent, best = 1, 0.0, float("inf")
    while spent < budget:
        seconds = timer.timeit(calls)
        calls, spent, best = calls * 2, spent + seconds, min(best, seconds / calls)
    return best


def settle() -> None:
    """Waits for this process's threads to stop spinning, so that the next process has the cores."""
    for _ in range(MOST_SETTLING_TICKS):
        before = time.process_time()
        time.sleep(TICK_SECONDS)
        if time.process_time() - before < TICK_SECONDS / 10:
            return
