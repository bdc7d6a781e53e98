"""Times a call in a bounded time on a noisy machine."""

import statistics
import timeit
from collections.abc import Callable, Sequence

BATCHES = 15
FEWEST_BATCHES = 5
WARM_UP_SHARE = 0.25
TURNS = 5


def seconds_per_call(function: Callable, args: Sequence, budget: float) -> float:
    """The median over batches that take about `budget` seconds together, after a warm-up."""
    # A statement, unlike a lambda, adds no Python frame to calls that take under a microsecond.
    timer = timeit.Timer("function(*args)", globals={"function": function, "args": args})
    estimate = warm_up(timer, budget * WARM_UP_SHARE)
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
