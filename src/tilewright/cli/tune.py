"""`tilewright tune`."""

from pathlib import Path
from typing import Annotated

import typer

from tilewright.cli import save
from tilewright.cli.console import printable
from tilewright.cli.options import Request, on_a_program

Budget = Annotated[float, typer.Option(help="In seconds.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="Saves the tuned program, as .tw.")]


@on_a_program
def tune(request: Request, budget: Budget = 10, output: Output = None) -> None:
    """Measure other tile sizes, and store those that are faster for later compilations."""
    from tilewright import tuning

    if output:
        save.require_writable(output)
    call = request.compiled()
    typer.echo(printable(tuning.tune(call.program, *call.args, kwargs=call.kwargs, budget=budget)))
    if output:
        save.write(call, output)
