"""`tw.Cluster`: several ranks, simulated in one process."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tilewright.jitted import Jitted
from tilewright.profiles import Profile
from tilewright.transport.links import Link
from tilewright.transport.messages import Mismatch
from tilewright.transport.simulated import run_ranks

# Each rank is a thread.
MOST_RANKS = 1024


class Cluster:
    """Simulated ranks, each with a link of `bandwidth` bytes a second and `latency` seconds a step.

    Its methods take a tuple of arguments for each rank, and give a list with an entry for each.

    >>> import tilewright as tw
    >>> Cluster().run(tw.all_gather, [([1],), ([2],)])
    [array([1, 2]), array([1, 2])]
    """

    def __init__(self, bandwidth: float = Link.bandwidth, latency: float = Link.latency) -> None:
        self._link = Link(bandwidth, latency)

    def run(self, fn: Callable[..., Any], arguments: Iterable[Sequence[Any]]) -> list[Any]:
        """What `fn` returns on each rank, compiled or not. Collectives that don't match raise an error."""
        return run_ranks(_calls(fn, arguments), self._link)

    def profile(self, fn: Jitted, arguments: Iterable[Sequence[Any]]) -> list[Profile]:
        """Each rank's simulated profile, for a function with an Ascend target."""
        if not isinstance(fn, Jitted):
            raise TypeError(f"a cluster profiles what tw.jit gives, not {fn!r}")

        def profile(*args: Any) -> Profile:
            program = fn.compile(*args)
            if not (compiled := program.compiled).is_simulated:
                raise ValueError(f"a cluster has no times for {compiled.machine.name}. Use an Ascend target")
            return program.profile(*args)

        calls = _calls(profile, arguments)
        try:
            return run_ranks(calls, self._link, skips_values=True)
        except Mismatch:  # Perhaps only some ranks are steered by what a collective gives.
            return run_ranks(calls, self._link)


def _calls(fn: Callable[..., Any], arguments: Iterable[Sequence[Any]]) -> list[Callable[[], Any]]:
    given = list(arguments)
    if not all(isinstance(each, tuple | list) for each in given):
        raise TypeError("a cluster needs a tuple of arguments for each rank, as in [(x0,), (x1,)]")
    if not 1 <= len(given) <= MOST_RANKS:
        raise ValueError(f"a cluster has from 1 to {MOST_RANKS} ranks, not {len(given)}")
    return [functools.partial(fn, *each) for each in given]
