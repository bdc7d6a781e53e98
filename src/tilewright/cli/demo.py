"""`tilewright demo`."""

import rich
import typer
from rich.table import Column, Table

from tilewright import demo as kernels
from tilewright.cpu import machines
from tilewright.cpu.runtime.threads import thread_count


def demo() -> None:
    """Compile a few kernels, check them against NumPy, and time both."""
    try:
        title = f"{machines.host().name} vectors, {thread_count()} threads"
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    figures = (Column(name, justify="right") for name in ("compile", "NumPy", "Tilewright", "speed-up"))
    table = Table(Column("kernel", no_wrap=True), "input", "result", *figures, title=title, box=None)
    outcomes = list(kernels.run())
    for outcome in outcomes:
        table.add_row(
            outcome.name,
            "x".join(map(str, outcome.shape)),
            "[green]right" if outcome.matches_numpy else "[red]WRONG",
            f"{outcome.compile_seconds * 1e3:.0f} ms",
            *(f"{seconds * 1e3:.2f} ms" for seconds in (outcome.numpy_seconds, outcome.seconds)),
            f"{outcome.numpy_seconds / outcome.seconds:.1f}x",
        )
    rich.print(table)
    raise typer.Exit(0 if all(outcome.matches_numpy for outcome in outcomes) else 1)
