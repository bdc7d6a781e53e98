"""The `python -m benchmarks` command."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from benchmarks.cases import MATMUL_CASES, PROGRAM_NAMES, SIZES, SUITE_NAMES, select_cases
from benchmarks.compile_time import COMPILERS, measure_compile_times
from benchmarks.contenders import CONTENDERS, DEFAULT_CONTENDERS, INTERFACES, TILEWRIGHT
from benchmarks.isolation import Worker
from benchmarks.limits import measure_limits
from benchmarks.models.cases import MODEL_CASES
from benchmarks.models.contenders import MODEL_CONTENDERS
from benchmarks.models.race import race_models
from benchmarks.npu import simulate
from benchmarks.overhead import measure_overhead
from benchmarks.peak_memory import measure_extra_bytes
from benchmarks.race import race
from benchmarks.report import print_report
from benchmarks.results import Results
from benchmarks.roofline import Limits
from tilewright.cpu.machines import AVX512, runs_here

SECTIONS = ("race", "interfaces", "matmul", "overhead", "compile", "memory", "limits", "models", "npu")
SECTIONS_WITH_LIMITS = {"race", "interfaces", "matmul", "limits"}
# glibc's switches for never giving memory back, as a caching allocator would behave.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}

app = typer.Typer(add_completion=False)


def choices(flag: str, short_flag: str, known: Sequence[str], default: str):
    """An option that takes `all` or some of the `known` names, repeated or with commas."""

    def split(values: list[str] | None) -> list[str]:
        names = {name for value in values or () for name in value.split(",")}
        if unknown := names - {*known, "all"}:
            raise typer.BadParameter(f"{', '.join(sorted(unknown))}: choose from {', '.join(known)} or all")
        return [name for name in known if names & {name, "all"}]

    help_text = f"Any of {', '.join(known)}, with commas; or all."
    option = typer.Option(flag, short_flag, callback=split, help=help_text, show_default=default)
    return Annotated[list[str] | None, option]


def in_existing_folder(path: Path | None) -> Path | None:
    """Refuses a bad path before the run rather than after it."""
    if path and not path.parent.is_dir():
        raise typer.BadParameter(f"{path.parent} is not a folder")
    return path


@app.command()
def main(
    sections: choices("--section", "-x", SECTIONS, "race") = None,
    programs: choices("--program", "-p", (*SUITE_NAMES, *PROGRAM_NAMES), "all") = None,
    sizes: choices("--size", "-s", SIZES, "all") = None,
    contenders: choices("--contender", "-c", tuple(CONTENDERS), "Tilewright and every peer but numpy") = None,
    models: choices("--model", "-m", tuple(MODEL_CASES), "all") = None,
    model_contenders: choices("--model-contender", "-r", tuple(MODEL_CONTENDERS), "all") = None,
    seconds: Annotated[float, typer.Option(min=0.001, help="Time to spend on each measurement.")] = 0.3,
    save: Annotated[
        Path | None, typer.Option(dir_okay=False, callback=in_existing_folder, help="Write JSON results.")
    ] = None,
    reuse_peers: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Run Tilewright alone, against these saved results."),
    ] = None,
    keep_freed_memory: Annotated[
        bool, typer.Option("--keep-freed-memory", help="Tune glibc's malloc to spare peers page faults.")
    ] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown tables.")] = False,
) -> None:
    """Race Tilewright against PyTorch eager, Inductor, JAX, ONNX Runtime and Numba."""
    saved = load_saved(reuse_peers, keep_freed_memory) if reuse_peers else None
    sections = sections or ["race"]
    contenders = contenders or ([TILEWRIGHT] if saved else DEFAULT_CONTENDERS)
    names = [name for each in programs or PROGRAM_NAMES for name in SUITE_NAMES.get(each, [each])]
    cases = select_cases(names, sizes or SIZES)
    environment = KEEP_FREED_MEMORY if keep_freed_memory else {}
    results = Results(keep_freed_memory=keep_freed_memory)

    with Console(stderr=True).status("Measuring", refresh_per_second=1) as status:
        if saved and isinstance(saved.limits, Limits) and "limits" not in sections:
            results.limits = saved.limits
        elif SECTIONS_WITH_LIMITS.intersection(sections):
            results.limits = run_alone(measure_limits)
        if "overhead" in sections:
            results.overhead = run_alone(measure_overhead, seconds)
        if "memory" in sections:
            results.extra_bytes = run_alone(measure_extra_bytes)
        if "interfaces" in sections:
            results.race = race(cases, with_interfaces(contenders), seconds, environment, status.update)
        elif "race" in sections:
            results.race = race(cases, contenders, seconds, environment, status.update)
        if "matmul" in sections:
            results.matmul = race(MATMUL_CASES, contenders, seconds, environment, status.update)
        if "compile" in sections:
            compilers = [name for name in COMPILERS if name in contenders]
            results.compile_times = measure_compile_times(cases, compilers, status.update)
        if "npu" in sections:
            transformer_cases = [case for case in cases if case.name in SUITE_NAMES["transformer"]]
            results.npu = simulate(transformer_cases, status.update)
        if "models" in sections:
            entrants = model_contenders or MODEL_CONTENDERS
            results.models = race_models(models or MODEL_CASES, entrants, seconds, environment, status.update)

    if saved:
        results.borrow_peers(saved)
    if save:
        results.save(save)
    print_report(results, markdown)


def with_interfaces(contenders: Sequence[str]) -> list[str]:
    """AVX2 runs apart only where the host has wider vectors."""
    names = {TILEWRIGHT, *contenders, *(name for name in INTERFACES if name != "avx2" or runs_here(AVX512))}
    return [name for name in CONTENDERS if name in names]


def run_alone(measure: Callable, *args):
    with Worker({}) as worker:
        return worker.run(measure, *args)


def load_saved(path: Path, keep_freed_memory: bool) -> Results:
    try:
        saved = Results.load(path)
    except (TypeError, ValueError):
        raise typer.BadParameter(f"{path} was not written by --save") from None
    if saved.keep_freed_memory != keep_freed_memory:
        raise typer.BadParameter(f"{path} and this run differ in --keep-freed-memory")
    return saved
