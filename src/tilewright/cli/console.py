"""Progress and errors go to the standard error stream, so that the output holds only results."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from tilewright.errors import CompileError

# What a model, a file or an option can cause. Anything else is a fault of ours, and keeps its traceback.
_USER_ERRORS = (
    CompileError,
    ArithmeticError,
    ImportError,
    IndexError,
    MemoryError,
    OSError,
    TypeError,
    ValueError,
)


def plain(text: object) -> Text:
    """Names come from files, so they must not pass for markup or steer the terminal."""
    return Text("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text)))


@contextmanager
def step(doing: str) -> Iterator[None]:
    """A spinner and a clock while the block runs, and then a line with the time that it took."""
    console, start = Console(stderr=True, highlight=False, soft_wrap=True), time.perf_counter()
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        progress.add_task(doing, total=None)
        yield
    console.print(f"{doing}: {time.perf_counter() - start:.3f} s", style="dim")


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        yield
    except _USER_ERRORS as error:
        Console(stderr=True, soft_wrap=True).print(Text("Error:", "bold red"), plain(error))
        raise typer.Exit(1) from None
