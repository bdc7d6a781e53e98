"""Lays results out as titled tables with notes."""

from collections.abc import Iterator
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.cases import MEMORY_CASE, by_suite
from benchmarks.cells import FAILED, Section, duration, failure_notes, mean_of_known, ratio
from benchmarks.compile_time import COMPILERS, CompileTime, CompileTimes
from benchmarks.contenders import CONTENDERS, titles
from benchmarks.interface_report import interface_sections
from benchmarks.isolation import Failure
from benchmarks.models.report import model_sections
from benchmarks.npu import npu_sections
from benchmarks.overhead import Overhead
from benchmarks.race_report import matmul_section, race_section, summary_section, worst_section
from benchmarks.results import Results
from benchmarks.roofline import Limits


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
        yield summary_section(results.race, limits)
        yield worst_section(results.race, limits)
        yield from interface_sections(results.race)
    if results.matmul:
        yield matmul_section(results.matmul, limits)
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


def compile_section(times: CompileTimes) -> Section:
    cells, compared = [], {}
    for label, outcomes in times.items():
        ours, theirs = (outcomes.get(compiler) for compiler in COMPILERS)
        if both := isinstance(ours, CompileTime) and isinstance(theirs, CompileTime):
            compared[label] = ours.seconds, theirs.seconds
        share = ours.seconds / theirs.seconds if both else None
        cells.append([label, compile_cell(ours), compile_cell(theirs), ratio(share)])
    for suite, labels in by_suite(times).items():
        if pairs := [compared[label] for label in labels if label in compared]:
            ours, theirs = map(mean_of_known, zip(*pairs, strict=True))
            title = f"Geometric mean, {suite} ({len(pairs)} of {len(labels)} compared)"
            cells.append([title, duration(ours), duration(theirs), ratio(ours / theirs)])
    notes = []
    for compiler in COMPILERS:
        outcomes = {label: each.get(compiler) for label, each in times.items()}
        title = CONTENDERS[compiler].title
        if measured := [outcome for outcome in outcomes.values() if isinstance(outcome, CompileTime)]:
            start_up = duration(median(each.start_up for each in measured))
            notes.append(f"Left out: {title}'s first compilation, with its one-time set-up, {start_up}.")
        notes += failure_notes({f"{title} on {label}": outcome for label, outcome in outcomes.items()})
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


def compile_cell(outcome: CompileTime | Failure | None) -> str:
    return FAILED if isinstance(outcome, Failure) else duration(outcome and outcome.seconds)
