"""What `tw.tune` gives."""

from dataclasses import dataclass
from typing import NamedTuple

from tilewright.errors import printable
from tilewright.profiles import BlockTime
from tilewright.profiles.table import aligned, duration, lines_of
from tilewright.program import Program


class Change(NamedTuple):
    """New tiles for one kind of kernel. `blocks` are its launches, as they were."""

    blocks: tuple[BlockTime, ...]
    old_tile: str
    new_tile: str
    before: float
    after: float


@dataclass(frozen=True, repr=False)
class Tuned:
    """Print it for a summary. `before` and `after` are the call's seconds, and equal if nothing was faster.

    `program` is ready to call or to save. `simulated` says that no hardware was timed.
    """

    program: Program
    target: str
    simulated: bool
    before: float
    after: float
    tried: int
    changes: tuple[Change, ...]
    notes: tuple[str, ...]

    @property
    def title(self) -> str:
        times = f"{duration(self.before)} -> " * bool(self.changes) + duration(self.after)
        how = "simulated" if self.simulated else "measured"
        return f"{printable(self.program.name)} on {self.target}: {times}, {how}"

    def __repr__(self) -> str:
        return f"<tilewright.Tuned {self.title}>"

    def __str__(self) -> str:
        rows = [["block", "scope", "lines", "tile", "before", "after"]]
        for (first, *others), old, new, *times in self.changes:
            name = first.name + f" and {len(others)} more" * bool(others)
            rows.append(
                [name, first.scope, lines_of(first.locations), f"{old} -> {new}", *map(duration, times)]
            )
        verdict = " None was reliably faster." if self.tried and not self.changes else ""
        notes = (f"Candidates tried: {self.tried}.{verdict}", *self.notes)
        return "\n".join([self.title, *aligned(rows, texts=4), *(f"  {printable(note)}" for note in notes)])
