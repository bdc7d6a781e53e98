"""The time of a call, shared out among the launches of its execute level."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilewright.errors import Location, scope_names
from tilewright.ir.dtypes import Array
from tilewright.ir.levels import TaskGraph
from tilewright.ir.symbolic import Var
from tilewright.profiles.work import work_of


@dataclass(frozen=True)
class BlockTime:
    """All runs of one launch. `launches` has its place in `TaskGraph.launches`, and `block` is what it calls.

    Only a GPU kernel that holds a loop or a branch has several launches, or none: they can't be timed apart.
    Each moment is shared equally among the tasks that run in it, so `seconds` add up to at most the call's.
    `flops` and `bytes` are as in `Work`, and None where they depend on values.
    """

    launches: tuple[int, ...]
    block: str
    locations: tuple[Location, ...]
    seconds: float
    runs: int
    tasks: int
    flops: float | None
    bytes: float | None

    @property
    def name(self) -> str:
        """As in `program.ir("execute")`."""
        return _name(self.launches)

    @property
    def scope(self) -> str:
        """The names that `tw.scope` gave to its parts."""
        return ", ".join(scope_names(self.locations))

    @property
    def title(self) -> str:
        """What the timeline calls its tasks."""
        return _title(self.launches, self.locations)


class Tally(NamedTuple):
    """What a back end has counted, of launches that it timed as one."""

    launches: tuple[int, ...]
    seconds: float
    runs: int
    tasks: int


def block_times(
    tasks: TaskGraph, sizes: Mapping[Var, int], tallies: Iterable[Tally]
) -> tuple[BlockTime, ...]:
    every, work = tasks.launches, work_of(tasks, sizes)

    def block_time(tally: Tally) -> BlockTime:
        launches = [every[number] for number in tally.launches]
        each = work.get(launches[0]) if len(launches) == 1 else None
        return BlockTime(
            tally.launches,
            ", ".join(dict.fromkeys(launch.call.block.name for launch in launches)),
            tuple(dict.fromkeys(place for launch in launches for place in launch.call.locations)),
            tally.seconds,
            tally.runs,
            tally.tasks,
            None if each is None else each.flops * tally.runs,
            None if each is None else each.bytes * tally.runs,
        )

    return tuple(map(block_time, tallies))


def titles(tasks: TaskGraph) -> list[str]:
    """Each launch's `BlockTime.title`."""
    return [_title((number,), launch.call.locations) for number, launch in enumerate(tasks.launches)]


def shared_out(starts: Array, ends: Array) -> Array:
    """Each span's part of the time, when every moment goes in equal parts to the spans that cover it."""
    edges = np.unique(np.concatenate([starts, ends]))
    opened, closed = (np.searchsorted(np.sort(times), edges[:-1], "right") for times in (starts, ends))
    earned = np.concatenate([[0], np.cumsum(np.diff(edges) / np.maximum(opened - closed, 1))])
    return np.asarray(earned[np.searchsorted(edges, ends)] - earned[np.searchsorted(edges, starts)])


def _name(launches: Sequence[int]) -> str:
    return "+".join(f"launch{number}" for number in launches) or "control"


def _title(launches: Sequence[int], locations: Iterable[Location]) -> str:
    return f"{_name(launches)} {', '.join(scope_names(locations))}".rstrip()
