"""What `program.profile` gives."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tilewright.errors import printable
from tilewright.profiles.blocks import BlockTime
from tilewright.profiles.table import block_table, duration

# The unit whose spans are whole tasks, each named by the title of its block.
TASKS = "tasks"
# A measured timeline stops here, so that a long loop needs no more memory than a short one.
MOST_SPANS = 50_000
CUT_SHORT = f"The timeline has only the first {MOST_SPANS:,} tasks. The table counts them all."
# What ran, and the ticks at which it started and ended.
Span: TypeAlias = tuple[str, float, float]


class Track(NamedTuple):
    """One row of a timeline: a core, and one of its units."""

    core: str
    unit: str


@dataclass(frozen=True, repr=False)
class Profile:
    """What `program.profile(*args)` gives. Print it for a summary.

    `blocks` has each launch of the execute level, in order. One that never ran has no `runs`.
    `use` is the share of the time that each kind of unit was busy, over all of the machine's cores.
    `bytes_moved` is by path, such as "GM->UB". `simulated` says that no hardware was timed.
    Of a very long call, the `timeline` may have only a part. `note` then says so.
    """

    name: str
    target: str
    simulated: bool
    ticks: float
    ticks_per_second: float
    use: Mapping[str, float]
    bytes_moved: Mapping[str, int]
    timeline: Mapping[Track, Sequence[Span]]
    blocks: Sequence[BlockTime] = field(default=(), kw_only=True)
    note: str = field(default="", kw_only=True)

    @property
    def seconds(self) -> float:
        return self.ticks / self.ticks_per_second

    @property
    def how(self) -> str:
        return "simulated" if self.simulated else "measured"

    @property
    def title(self) -> str:
        return f"{printable(self.name)} on {self.target}: {duration(self.seconds)}, {self.how}"

    def __repr__(self) -> str:
        return f"<tilewright.Profile {self.title}>"

    def __str__(self) -> str:
        busy = (f"  {unit:<12}{share:>9.1%} busy" for unit, share in self.use.items())
        moved = (f"  {path:<12}{count / 1e6:>9,.3f} MB" for path, count in self.bytes_moved.items())
        table = block_table(self.blocks, self.seconds) if self.blocks else []
        return "\n".join([self.title, *table, *busy, *moved, *[f"  {self.note}"] * bool(self.note)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the timeline in the Trace Event format, which Perfetto opens."""
        about = {"title": self.title, "simulated": self.simulated, "note": self.note}
        trace = {"traceEvents": list(self._events()), "displayTimeUnit": "ns", "otherData": about}
        Path(path).write_text(json.dumps(trace, separators=(",", ":")))

    def _events(self) -> Iterator[dict[str, Any]]:
        scale, note = 1e6 / self.ticks_per_second, " (simulated)" if self.simulated else ""
        cores = {core: n for n, core in enumerate(dict.fromkeys(track.core for track in self.timeline), 1)}
        for core, number in cores.items():
            yield {"ph": "M", "name": "process_name", "pid": number, "args": {"name": core + note}}
        for row, (track, spans) in enumerate(self.timeline.items(), len(cores) + 1):
            place = {"pid": cores[track.core], "tid": row}
            yield {"ph": "M", "name": "thread_name", "args": {"name": track.unit}, **place}
            for name, start, end in spans:
                # Whole nanoseconds, so that spans which abut don't seem to overlap.
                begins, ends = round(start * scale, 3), round(end * scale, 3)
                yield {"ph": "X", "name": name, "ts": begins, "dur": round(ends - begins, 3), **place}


class Timing(NamedTuple):
    """One run. Its `profile` takes a while to work out, and most runs never need theirs."""

    seconds: float
    profile: Callable[[], Profile]
