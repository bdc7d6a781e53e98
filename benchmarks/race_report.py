"""The tables of a race."""

from collections.abc import Sequence

from benchmarks.cases import SIZES, by_suite
from benchmarks.cells import FAILED, MISSING, Section, duration, failure_notes, mean_of_known, percent, ratio
from benchmarks.contenders import CONTENDERS, PEERS, TILEWRIGHT, titles
from benchmarks.race import HOPELESS, Row
from benchmarks.roofline import Limits

GOOD_SPEED_UP, GOOD_SHARE = 1.5, 0.75
GOAL = f"{GOOD_SPEED_UP}x the fastest peer or {GOOD_SHARE:.0%} of the limit"
WORST_CASES = 20
RACE_NOTES = [
    "Speed-up is the fastest peer's time over Tilewright's. Each library's fastest correct formulation "
    "counts. ONNX Runtime writes into outputs that it keeps between calls; the others return fresh ones. "
    f"A peer that takes over {HOPELESS}x as long as another has the best of a few batches, not their median.",
    "Of limit is the shortest possible time over Tilewright's: the longer of moving each byte once and "
    "doing the arithmetic at its dtype's FMA peak. Bandwidth is that measured for the case's own footprint, "
    "so a case that fits in a cache is held to that cache. Only products, stencils and sums over pairs count "
    "as arithmetic. Call overhead is not in the limit, and an update in place can beat a copy.",
    "Weights are arguments, except that ONNX Runtime holds int4_matvec's and packs them beforehand.",
    "Numba runs only the programs that have Python loops.",
]


def race_section(rows: Sequence[Row], limits: Limits | None) -> Section:
    contenders = contenders_in(rows)
    cells = [
        [
            row.label,
            *(time_cell(row, contender) for contender in contenders),
            ratio(row.speed_up),
            percent(share_of_limit(row, TILEWRIGHT, limits)),
            limits.bound(row.work).resource if limits and row.work else MISSING,
        ]
        for row in rows
    ]
    columns = ["Case", *titles(contenders), "Speed-up", "Of limit", "Limit"]
    return Section("Time per call", columns, cells, RACE_NOTES + race_failures(rows, contenders))


def summary_section(rows: Sequence[Row], limits: Limits | None) -> Section:
    cells = []
    for suite, labels in by_suite([row.label for row in rows]).items():
        members = [row for row in rows if row.label in labels]
        groups = {size: [row for row in members if row.size == size] for size in SIZES} | {"all": members}
        cells += [[suite, size, *summary_cells(group, limits)] for size, group in groups.items() if group]
    columns = ["Programs", "Sizes", "Cases compared", "Speed-up", "Of limit", "Lowest speed-up", "In"]
    notes = []
    if large := [row for row in rows if row.size == "large"]:
        short = [row.label for row in large if share_of_goal(row, limits) < 1]
        notes.append(f"{len(large) - len(short)} of {len(large)} large cases are at {GOAL}.")
        notes += [f"Short of that: {', '.join(short)}."] if short else []
    return Section("Geometric means", columns, cells, notes)


def summary_cells(rows: Sequence[Row], limits: Limits | None) -> list[str]:
    compared = [row for row in rows if row.speed_up]
    worst = min(compared, key=lambda row: row.speed_up, default=None)
    return [
        f"{len(compared)} of {len(rows)}",
        ratio(mean_of_known([row.speed_up for row in rows])),
        percent(mean_of_known([share_of_limit(row, TILEWRIGHT, limits) for row in rows])),
        *((ratio(worst.speed_up), worst.label) if worst else (MISSING, MISSING)),
    ]


def worst_section(rows: Sequence[Row], limits: Limits | None) -> Section:
    raced = [row for row in rows if TILEWRIGHT in row.times and row.fastest_peer]
    cells = [
        [
            row.label,
            time_cell(row, TILEWRIGHT),
            CONTENDERS[row.fastest_peer].title,
            time_cell(row, row.fastest_peer),
            ratio(row.speed_up),
            percent(share_of_limit(row, TILEWRIGHT, limits)),
        ]
        for row in sorted(raced, key=lambda row: share_of_goal(row, limits))[:WORST_CASES]
    ]
    columns = ["Case", "Tilewright", "Fastest peer", "Its time", "Speed-up", "Of limit"]
    return Section(f"The cases furthest from {GOAL}", columns, cells)


def share_of_goal(row: Row, limits: Limits | None) -> float:
    """By whichever of the two measures is nearer."""
    share = share_of_limit(row, TILEWRIGHT, limits) or 0
    return max((row.speed_up or 0) / GOOD_SPEED_UP, share / GOOD_SHARE)


def matmul_section(rows: Sequence[Row], limits: Limits | None) -> Section:
    def cell(row: Row, contender: str) -> str:
        share = share_of_limit(row, contender, limits)
        return time_cell(row, contender) + (f" ({percent(share)})" if share else "")

    contenders = contenders_in(rows)
    cells = [[row.label, *(cell(row, contender) for contender in contenders)] for row in rows]
    title = "Square float32 matmul: time and share of the FMA peak"
    return Section(title, ["Case", *titles(contenders)], cells, race_failures(rows, contenders))


def share_of_limit(row: Row, contender: str, limits: Limits | None) -> float | None:
    seconds = row.best(contender)
    return limits.bound(row.work).seconds / seconds if limits and row.work and seconds else None


def contenders_in(rows: Sequence[Row]) -> list[str]:
    return [name for name in (TILEWRIGHT, *PEERS) if any(name in row.times for row in rows)]


def race_failures(rows: Sequence[Row], contenders: Sequence[str]) -> list[str]:
    return failure_notes(
        {
            f"{CONTENDERS[contender].title} on {row.label} (as {formulation})": outcome
            for row in rows
            for contender in contenders
            for formulation, outcome in row.times.get(contender, {}).items()
        }
    )


def time_cell(row: Row, contender: str) -> str:
    seconds = row.best(contender)
    return FAILED if seconds is None and contender in row.times else duration(seconds)
