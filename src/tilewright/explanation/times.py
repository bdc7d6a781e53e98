"""How long each launch takes, and when: from a profile, or else from the cost model."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tilewright.explanation.account import Account, Launched
from tilewright.ir import symbolic as sym
from tilewright.profiles import TASKS, Profile, Span, Work, work_of

# Past this many spans, neighbours on a track are drawn as one.
MOST_SPANS = 60_000
LEAST_SPANS_OF_A_TRACK = 100


class Timed(NamedTuple):
    """Several `launches` are a GPU's loop, which is timed whole. `work` is None where values decide it."""

    launches: list[Launched]
    seconds: float
    work: Work | None
    runs: int = 1


class Times:
    """`how` is "measured", "simulated" or "estimated". An estimate is of one run of each launch."""

    def __init__(self, account: Account, hertz: float) -> None:
        self._account, profile = account, account.profile
        if profile and account.compiled.times_its_target:
            self.how, self.rows, self.seconds = profile.how, list(self._profiled(profile)), profile.seconds
        else:
            self.how, self.rows = "estimated", list(self._estimated(hertz))
            self.seconds = sum(row.seconds for row in self.rows)
        self._by_launch = {each: row for row in self.rows for each in row.launches}

    def of(self, launched: Launched) -> Timed:
        return self._by_launch.get(launched) or Timed([launched], 0, None, 0)

    def share(self, launched: Launched) -> float:
        row = self.of(launched)
        return row.seconds / len(row.launches) / (self.seconds or 1)

    def slowest_first(self) -> list[Launched]:
        return sorted(self._account.launches, key=self.share, reverse=True)

    def _profiled(self, profile: Profile) -> Iterator[Timed]:
        for block in profile.blocks:
            launches = [self._account.launches[number] for number in block.launches]
            counted = [self._account.counted.get(each.kernel) for each in launches]
            parts = (
                counted if block.flops is None or block.bytes is None else [Work(block.flops, block.bytes)]
            )
            if launches:
                work = None if None in parts else Work(*map(sum, zip(*parts, strict=True)))
                yield Timed(launches, block.seconds, work, block.runs)

    def _estimated(self, hertz: float) -> Iterator[Timed]:
        work, cores = work_of(self._account.tasks, self._account.sizes), self._account.compiled.machine.cores
        for each in self._account.launches:
            sharing = max(1, min(cores, sym.typical(each.launch.call.tiles)))
            yield Timed([each], each.launch.call.cycles / sharing / hertz, work.get(each.launch))

    def timeline(self) -> dict[str, Any]:
        """For the script. A span is its start and length in ns, its launch, its label and how busy it is."""
        profile = self._account.profile
        if profile is None or self.how == "estimated":
            ends = list(itertools.accumulate(row.seconds * 1e9 for row in self.rows))
            spans = [[a, b - a, n, 0, 100] for n, (a, b) in enumerate(itertools.pairwise([0, *ends]))]
            return {"length": self.seconds * 1e9, "labels": [""], "tracks": [["all cores", TASKS, spans]]}
        launches = {block.title: block.launches[0] for block in profile.blocks if block.launches}
        scale, labels, tracks = 1e9 / profile.ticks_per_second, {"": 0}, []
        grain = 0.0
        if sum(map(len, profile.timeline.values())) > MOST_SPANS:
            grain = profile.ticks / max(LEAST_SPANS_OF_A_TRACK, MOST_SPANS / len(profile.timeline))
        tasks = {track.core: spans for track, spans in profile.timeline.items() if track.unit == TASKS}
        for track, own in profile.timeline.items():
            rows = []
            for (title, _), run in itertools.groupby(own, _grouping(tasks.get(track.core, ()), grain)):
                parts = list(run)
                start, end = parts[0][1], max(part[2] for part in parts)
                busy = min(100, round(100 * sum(b - a for _, a, b in parts) / ((end - start) or 1)))
                label = (
                    f"{len(parts):,} spans" if parts[1:] else "" if parts[0][0] in launches else parts[0][0]
                )
                numbers = launches.get(title, -1), labels.setdefault(label, len(labels)), busy
                rows.append([round(start * scale), round((end - start) * scale), *numbers])
            tracks.append([*track, rows])
        return {"length": profile.seconds * 1e9, "labels": list(labels), "tracks": tracks}


def _grouping(tasks: Sequence[Span], grain: float) -> Callable[[Span], tuple[str, float]]:
    """Spans are drawn as one if they are of one launch, and start within one `grain` of time."""
    starts = [start for _, start, _ in tasks]

    def key(span: Span) -> tuple[str, float]:
        place = bisect.bisect_right(starts, span[1]) - 1
        return tasks[place][0] if place >= 0 else "", span[1] // grain if grain else span[1]

    return key
