"""Lays results out as titled tables with notes."""

from collections.abc import Iterator, Sequence
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.cases import MEMORY_CASE, SIZES
from benchmarks.cells import FAILED, MISSING, Section, duration, failure_notes, mean_of_known, percent, ratio
from benchmarks.compile_time import COMPILERS, CompileTime, CompileTimes
from benchmarks.contenders import CONTENDERS, TILEWRIGHT
from benchmarks.isolation import Failure
from benchmarks.models.report import model_sections
from benchmarks.npu import npu_sections
from benchmarks.overhead import Overhead
from benchmarks.race import Row
from benchmarks.results import Results
from benchmarks.roofline import Limits
from benchmarks.symbolic import SymbolicCost, SymbolicCosts

RACE_NOTES = [
    "Speed-up is the fastest peer's time over Tilewright's. Each library's fastest correct formulation "
    "counts. ONNX Runtime writes into outputs that it keeps between calls; the others return fresh ones.",
    "Of limit is the shortest possible time over Tilewright's: the longer of moving each byte once and "
    "doing the matrix products at the FMA peak. Bandwidth is that measured for the case's own footprint, so "
    "a case that fits in a cache is held to that cache. Call overhead and element-wise arithmetic are not in "
    "the limit, and an update in place can beat a copy.",
]


def print_report(results: Results, markdown: bool) -> None:
    # Wide enough that no table is ever squeezed.
    console = Console(width=200, markup=False, highlight=False, soft_wrap=True)
    for section in sections(results):
        console.print(f"### {section.title}" if markdown else section.title, style="bold")
        if section.rows:
            first, *others = section.columns
            columns = (Column(title, justify="right") for title in others)
            table = Table(first, *columns, box=box.MARKDOWN if markdown else box.SIMPLE_HEAD)
            for row in section.rows:
                table.add_row(*row)
            console.print(table)
        for note in section.notes:
            console.print(f"- {note}")
        console.print()


def sections(results: Results) -> Iterator[Section]:
    limits = results.limits if isinstance(results.limits, Limits) else None
    yield setting_section(results)
    if results.race:
        yield race_section(results.race, limits)
        for kind in dict.fromkeys(row.kind for row in results.race):
            yield summary_section(kind, [row for row in results.race if row.kind == kind], limits)
    if results.matmul:
        yield matmul_section(results.matmul, limits)
    if results.symbolic:
        yield symbolic_section(results.symbolic)
    if results.compile_times:
        yield compile_section(results.compile_times)
    if results.npu:
        yield from npu_sections(results.npu)
    if results.models:
        yield from model_sections(results.models)
    for title, outcome, describe in (
        ("Warm call on 8 elements", results.overhead, describe_overhead),
        (f"Peak memory of {MEMORY_CASE.label}", results.extra_bytes, describe_extra_bytes),
        ("Machine limits", results.limits, describe_limits),
    ):
        if isinstance(outcome, Failure):
            yield Section(title, notes=[f"Failed: {outcome.reason}"])
        elif outcome is not None:
            yield Section(title, notes=describe(outcome))


def setting_section(results: Results) -> Section:
    notes = [results.machine, ", ".join(f"{name} {version}" for name, version in results.versions.items())]
    if results.keep_freed_memory:
        notes.append("malloc was told to keep freed memory, which spares fresh outputs their page faults.")
    elif results.race:
        notes.append("malloc is at its defaults: large fresh outputs page-fault (see --keep-freed-memory).")
    if results.peers_from:
        notes.append(f"Peers that did not run now have their times reused from {results.peers_from}.")
    return Section(f"Run of {results.date}", notes=notes)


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
    return Section("Time per call", columns, cells, RACE_NOTES + race_failures(rows))


def summary_section(kind: str, rows: Sequence[Row], limits: Limits | None) -> Section:
    groups = {size: [row for row in rows if row.size == size] for size in SIZES} | {"all": rows}
    cells = [[name, *summary_cells(group, limits)] for name, group in groups.items() if group]
    columns = ["Sizes", "Cases compared", "Speed-up", "Of limit", "Lowest speed-up", "In"]
    return Section(f"Geometric means of the {kind} programs", columns, cells)


def summary_cells(rows: Sequence[Row], limits: Limits | None) -> list[str]:
    compared = [row for row in rows if row.speed_up]
    worst = min(compared, key=lambda row: row.speed_up, default=None)
    return [
        f"{len(compared)} of {len(rows)}",
        ratio(mean_of_known([row.speed_up for row in rows])),
        percent(mean_of_known([share_of_limit(row, TILEWRIGHT, limits) for row in rows])),
        *((ratio(worst.speed_up), worst.label) if worst else (MISSING, MISSING)),
    ]


def matmul_section(rows: Sequence[Row], limits: Limits | None) -> Section:
    def cell(row: Row, contender: str) -> str:
        share = share_of_limit(row, contender, limits)
        return time_cell(row, contender) + (f" ({percent(share)})" if share else "")

    contenders = contenders_in(rows)
    cells = [[row.label, *(cell(row, contender) for contender in contenders)] for row in rows]
    title = "Square float32 matmul: time and share of the FMA peak"
    return Section(title, ["Case", *titles(contenders)], cells, race_failures(rows))


def symbolic_section(costs: SymbolicCosts) -> Section:
    measured = {label: cost for label, cost in costs.items() if isinstance(cost, SymbolicCost)}
    cells = [
        [label, duration(cost.specialised), duration(cost.symbolic), ratio(cost.ratio)]
        for label, cost in measured.items()
    ]
    mean = mean_of_known([cost.ratio for cost in measured.values()])
    cells.append([f"Geometric mean ({len(measured)} of {len(costs)} compared)", "", "", ratio(mean)])
    columns = ["Case", "Specialised", "dynamic=True", "Symbolic / specialised"]
    return Section("Symbolic shapes", columns, cells, failure_notes(costs))


def compile_section(times: CompileTimes) -> Section:
    cells, ratios = [], []
    for label, outcomes in times.items():
        ours, theirs = (outcomes.get(compiler) for compiler in COMPILERS)
        both = isinstance(ours, CompileTime) and isinstance(theirs, CompileTime)
        ratios.append(ours.seconds / theirs.seconds if both else None)
        cells.append([label, compile_cell(ours), compile_cell(theirs), ratio(ratios[-1])])
    means, notes = [], []
    for compiler in COMPILERS:
        outcomes = {label: each.get(compiler) for label, each in times.items()}
        measured = [outcome for outcome in outcomes.values() if isinstance(outcome, CompileTime)]
        means.append(duration(mean_of_known([each.seconds for each in measured])))
        title = CONTENDERS[compiler].title
        if measured:
            start_up = duration(median(each.start_up for each in measured))
            notes.append(f"Left out: {title}'s first compilation, with its one-time set-up, {start_up}.")
        notes += failure_notes({f"{title} on {label}": outcome for label, outcome in outcomes.items()})
    compared = f"{sum(map(bool, ratios))} of {len(ratios)}"
    cells.append([f"Geometric mean ({compared} compared)", *means, ratio(mean_of_known(ratios))])
    return Section("Cold compilation", ["Case", *titles(COMPILERS), "Tilewright / JAX"], cells, notes)


def describe_overhead(overhead: Overhead) -> list[str]:
    ours, numpy = overhead.tilewright, overhead.numpy
    return [f"Tilewright {duration(ours)}, np.add {duration(numpy)}: {ratio(ours / numpy)} np.add's time."]


def describe_extra_bytes(extra_bytes: int) -> list[str]:
    return [f"{extra_bytes / 1e6:.1f} MB beyond the inputs and the output, compilation included."]


def describe_limits(limits: Limits) -> list[str]:
    return [
        f"float32 FMA peak: {limits.flops / 1e9:.0f} GFLOP/s.",
        f"Memory: {limits.memory.read / 1e9:.0f} GB/s read, {limits.memory.copy / 1e9:.0f} GB/s copied.",
        "GB/s read / copied, by footprint: "
        + ", ".join(
            f"{each.footprint / 2**20:.3g} MiB {each.read / 1e9:.0f} / {each.copy / 1e9:.0f}"
            for each in limits.bandwidths
        ),
    ]


def share_of_limit(row: Row, contender: str, limits: Limits | None) -> float | None:
    seconds = row.best(contender)
    return limits.bound(row.work).seconds / seconds if limits and row.work and seconds else None


def contenders_in(rows: Sequence[Row]) -> list[str]:
    return [name for name in CONTENDERS if any(name in row.times for row in rows)]


def titles(contenders: Sequence[str]) -> list[str]:
    return [CONTENDERS[name].title for name in contenders]


def race_failures(rows: Sequence[Row]) -> list[str]:
    return failure_notes(
        {
            f"{CONTENDERS[contender].title} on {row.label} (as {formulation})": outcome
            for row in rows
            for contender, times in row.times.items()
            for formulation, outcome in times.items()
        }
    )


def time_cell(row: Row, contender: str) -> str:
    seconds = row.best(contender)
    return FAILED if seconds is None and contender in row.times else duration(seconds)


def compile_cell(outcome: CompileTime | Failure | None) -> str:
    return FAILED if isinstance(outcome, Failure) else duration(outcome and outcome.seconds)
