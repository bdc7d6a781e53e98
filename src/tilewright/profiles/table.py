"""A profile's blocks as a short table."""

import itertools
import math
import textwrap
from collections.abc import Iterable, Sequence

from tilewright.errors import Location, NodeLocation, printable
from tilewright.profiles.blocks import BlockTime

MOST_ROWS = 12
WIDEST_TEXT = 40


def block_table(blocks: Iterable[BlockTime], seconds: float) -> list[str]:
    """The slowest first. The last row is the time in which no task ran."""
    ran = sorted((block for block in blocks if block.runs), key=lambda block: -block.seconds)
    shown = ran if len(ran) <= MOST_ROWS else ran[: MOST_ROWS - 1]

    def timed(time: float) -> list[str]:
        return [duration(time), f"{time / (seconds or 1):.1%}"]

    rows = [["block", "scope", "lines", "time", "share", "tasks", "FLOPs", "bytes"]]
    for block in shown:
        counts = f"{block.tasks:,}", quantity(block.flops), quantity(block.bytes)
        rows.append([block.name, block.scope, lines_of(block.locations), *timed(block.seconds), *counts])
    if rest := ran[len(shown) :]:
        tasks = f"{sum(block.tasks for block in rest):,}"
        rows.append([f"{len(rest)} more", "", "", *timed(sum(b.seconds for b in rest)), tasks, "", ""])
    rows.append(["no task", "", "", *timed(max(0.0, seconds - sum(b.seconds for b in ran))), "", "", ""])
    return aligned(rows, texts=3)


def aligned(rows: Sequence[Sequence[str]], texts: int) -> list[str]:
    """The first columns hold `texts`, and the others numbers. One with only a heading is left out."""
    columns = []
    for place, column in enumerate(zip(*rows, strict=True)):
        cells = [_cut(printable(cell)) for cell in column]
        if any(cells[1:]):
            width = max(map(len, cells))
            columns.append([cell.ljust(width) if place < texts else cell.rjust(width) for cell in cells])
    return [textwrap.indent("  ".join(row).rstrip(), "  ") for row in zip(*columns, strict=True)]


def lines_of(locations: Iterable[Location]) -> str:
    """For example "model.py:3-5,9 layers.py:12"."""
    files: dict[str, dict[int, Location]] = {}
    for location in locations:
        files.setdefault(location.file, {})[location.line] = location

    def spelt(lines: dict[int, Location]) -> str:
        runs = itertools.groupby(enumerate(sorted(lines)), key=lambda pair: pair[1] - pair[0])
        ranges = ([line for _, line in run] for _, run in runs)
        numbers = ",".join(f"{run[0]}" + f"-{run[-1]}" * (len(run) > 1) for run in ranges)
        first = lines[min(lines)]
        return first.brief + (
            "" if isinstance(first, NodeLocation) else numbers.removeprefix(str(first.line))
        )

    return " ".join(map(spelt, files.values()))


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:,.{1 if unit == 'us' else 2}f} {unit}"


def quantity(count: float | None, unit: str = "") -> str:
    """To three digits, as in "2.13 MB"."""
    if count is None or not math.isfinite(count):
        return "?"
    rounded = float(f"{count:.3g}")
    power = min(len(f"{rounded:.0f}") - 1, 15) // 3
    return f"{rounded / 1000**power:g} {' kMGTP'[power].strip()}{unit}".rstrip()


def _cut(text: str) -> str:
    return text if len(text) <= WIDEST_TEXT else text[: WIDEST_TEXT - 3] + "..."
