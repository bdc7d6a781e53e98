"""`tilewright tune`."""

from typing import Annotated

import typer

from tilewright.cli.console import printable
from tilewright.cli.options import Request, on_a_program


@on_a_program
def tune(request: Request, budget: Annotated[float, typer.Option(help="In seconds.")] = 10) -> None:
    """Measure other tile sizes, and store those that are faster for later compilations."""
    from tilewright import tuning

    call = request.compiled()
    typer.echo(printable(tuning.tune(call.program, *call.args, kwargs=call.kwargs, budget=budget)))
