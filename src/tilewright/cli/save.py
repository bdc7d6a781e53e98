"""`tilewright save`."""

from pathlib import Path
from typing import Annotated

import typer

from tilewright.cli import arrays
from tilewright.cli.console import printable, step
from tilewright.cli.options import Request, on_a_program
from tilewright.cli.subjects import Call

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write, which ends in .tw.")]


@on_a_program
def save(request: Request, output: Output) -> None:
    """Compile a program, and write it to one file that runs without its source."""
    require_writable(output)
    write(request.compiled(), output)


def require_writable(output: Path) -> None:
    if output.suffix != ".tw":
        raise ValueError(f"{output} must end in .tw")
    arrays.require_folder(output)


def write(call: Call, output: Path) -> None:
    with step("Saving"):
        (call.save or call.program.save)(output)
    typer.echo(f"{printable(output)}: {output.stat().st_size / 1e6:.2f} MB")
