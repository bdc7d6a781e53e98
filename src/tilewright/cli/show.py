"""`tilewright ir`, `emit` and `profile`."""

import enum
from pathlib import Path
from typing import Annotated

import typer

from tilewright.cli import arrays
from tilewright.cli.console import printable, step
from tilewright.cli.options import Request, on_a_program

Level = enum.StrEnum("Level", ["tensor", "tile", "block", "execute"])
Trace = Annotated[Path | None, typer.Option("--output", "-o", help="Saves a trace, which Perfetto opens.")]


@on_a_program
def ir(request: Request, level: Annotated[Level, typer.Option("--level", "-l")] = Level.tile) -> None:
    """Print a program at one of the compiler's four levels."""
    typer.echo(printable(request.compiled().program.ir(level.value)))


@on_a_program
def emit(request: Request) -> None:
    """Print the generated code: LLVM IR, Triton or PTO assembly, by target."""
    typer.echo(printable(request.compiled().program.source()))


@on_a_program
def profile(request: Request, output: Trace = None) -> None:
    """Print where the time of a call goes. On an NPU target, it is simulated."""
    if output:
        arrays.require_folder(output)
    call = request.compiled()
    with step("Profiling"):
        found = call.program.profile(*call.args, **call.kwargs)
    typer.echo(printable(found))
    if output:
        found.save(output)
