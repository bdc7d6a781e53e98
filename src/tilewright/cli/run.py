"""`tilewright run`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import rich
import typer
from rich.table import Column, Table

from tilewright.cli import arrays, models
from tilewright.cli.console import plain, reporting_errors, step
from tilewright.ir.dtypes import Array

Output = Annotated[Path | None, typer.Option("--output", "-o", help="Saves the outputs, as .npz or .npy.")]


def run(
    model: models.Model,
    inputs: models.Inputs = None,
    sizes: models.Sizes = None,
    target: models.Target = "cpu",
    output: Output = None,
    seed: models.Seed = 0,
) -> None:
    """Compile an ONNX model, run it once, and summarise its outputs."""
    with reporting_errors():
        if output:
            arrays.require_writable(output, 1)
        prepared, given, _ = models.compiled(model, inputs, sizes, target, seed)
        with step("Running"):
            results = prepared.run(given)
        named = dict(
            pair for x, value in zip(prepared.outputs, results, strict=True) for pair in _parts(x.name, value)
        )
        figures = (Column(name, justify="right") for name in ("min", "mean", "max"))
        table = Table("", Column("name", overflow="fold"), "dtype", "shape", *figures, box=None)
        for role, group in (("input" if inputs else "random", given), ("output", named)):
            for name, array in group.items():
                table.add_row(
                    role, plain(name), str(array.dtype), "x".join(map(str, array.shape)), *_summary(array)
                )
        rich.print(table)
        if output:
            arrays.require_writable(output, len(named))
            arrays.write(output, named)


def _parts(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """A sequence's tensors are numbered, and an empty optional has none."""
    if isinstance(value, list):
        yield from ((f"{name}[{place}]", item) for place, item in enumerate(value))
    elif value is not None:
        yield name, value


def _summary(array: Array) -> list[str]:
    with np.errstate(all="ignore"):
        figures = (array.min(), array.mean(dtype=float), array.max()) if array.size else ()
    return [f"{float(figure):.4g}" for figure in figures]
