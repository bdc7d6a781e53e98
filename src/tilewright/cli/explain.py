"""`tilewright explain` and `tilewright verify`."""

from pathlib import Path
from typing import Annotated

import typer

import tilewright as tw
from tilewright.cli import arrays
from tilewright.cli.console import printable, step
from tilewright.cli.options import Request, on_a_program
from tilewright.cli.subjects import source_file

Page = Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")]


@on_a_program
def explain(request: Request, output: Page = Path("report.html")) -> None:
    """Write a page on what the compiler made of a program, and where its time goes."""
    arrays.require_folder(output)
    call = request.compiled()
    with step("Explaining"):
        tw.explain(call.program, *call.args, path=output, kwargs=call.kwargs)
    typer.echo(printable(output))


@on_a_program
def verify(request: Request) -> None:
    """Check a program against NumPy, after every pass and on its target."""
    call = request.compiled()
    try:
        with step("Verifying"):
            found = tw.verify(
                call.function if source_file(request.program) else call.program, *call.args, **call.kwargs
            )
    except tw.VerificationError as error:
        typer.echo(printable(error))
        raise typer.Exit(1) from None
    typer.echo(printable(found))
