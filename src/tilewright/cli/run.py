"""`tilewright run`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import rich
import typer
from rich.table import Column, Table

from tilewright.cli import arrays
from tilewright.cli.console import plain, step
from tilewright.cli.inputs import shown
from tilewright.cli.options import Request, on_a_program

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Saves the outputs, as .npz or .npy.")]


@on_a_program
def run(request: Request, output: Output = None) -> None:
    """Run a program once, and summarise its inputs and outputs."""
    if output:
        arrays.require_writable(output, 1)
    call = request.compiled()
    figures = (Column(name, justify="right") for name in ("min", "mean", "max"))
    table = Table("", Column("name", overflow="fold"), "dtype", "shape", *figures, box=None)
    for name, value in call.inputs.items():
        table.add_row("random" if name in call.random else "input", plain(name), *_summary(value))
    with step("Running"):
        results = call.run()
    for name, value in results.items():
        table.add_row("output", plain(name), *_summary(value))
    rich.print(table)
    if output:
        arrays.require_writable(output, len(results))
        arrays.write(output, {name: np.asarray(value) for name, value in results.items()})


def _summary(value: Any) -> list[Any]:
    if not isinstance(value, np.ndarray):
        return [type(value).__name__, "", "", plain(value)]
    with np.errstate(all="ignore"):
        figures = (value.min(), value.mean(dtype=float), value.max()) if value.size else ()
    return [str(value.dtype), shown(value.shape), *(f"{float(figure):.4g}" for figure in figures)]
