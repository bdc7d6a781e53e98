"""Progress and errors go to the standard error stream, so that the output holds only results."""

import re
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from tilewright import errors
from tilewright.errors import CompileError

# What a model, a file or an option can cause. Anything else is a fault of ours, and keeps its traceback.
_USER_ERRORS = (
    CompileError,
    ArithmeticError,
    ImportError,
    IndexError,
    MemoryError,
    NotImplementedError,
    OSError,
    SyntaxError,
    TypeError,
    ValueError,
)


def plain(text: object) -> Text:
    """Names come from files, so they must not pass for markup or steer the terminal."""
    return Text(printable(text))


def printable(text: object) -> str:
    return re.sub(r"[^\n\t]+", lambda run: errors.printable(run[0]), str(text))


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
def reporting_errors(source: Path | None = None) -> Iterator[None]:
    """Whatever the code in the file `source` raises is the user's too."""
    try:
        yield
    except (typer.Exit, BrokenPipeError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [f"{source}:{frame.lineno}" for frame in frames if frame.filename == str(source)]
        if not places and not isinstance(error, _USER_ERRORS):
            raise
        is_plain = isinstance(error, CompileError) or not places
        message = error if is_plain else f"{places[-1]}: {type(error).__name__}: {error}"
        Console(stderr=True, soft_wrap=True).print(Text("Error:", "bold red"), plain(message))
        raise typer.Exit(1) from None
