"""`tilewright cache`."""

import typer

from tilewright.cli.console import printable, reporting_errors
from tilewright.cpu import cache

app = typer.Typer(help="Show or clear the cache of compiled code.")


@app.callback(invoke_without_command=True)
def by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        show()


@app.command()
def show() -> None:
    """Print where the cache is, and how much it holds."""
    with reporting_errors():
        typer.echo(f"{printable(cache.folder())}: {_amount()}, of at most {cache.MOST_BYTES / 1e6:.0f} MB")


@app.command()
def clear() -> None:
    """Delete the cache's entries. Any other file in its folder stays."""
    with reporting_errors():
        amount = _amount()
        for path in cache.own_files(cache.folder()):
            path.unlink(missing_ok=True)
        typer.echo(f"{printable(cache.folder())}: deleted {amount}")


def _amount() -> str:
    sizes = [status.st_size for status in cache.own_files(cache.folder()).values()]
    return f"{len(sizes)} {'entry' if len(sizes) == 1 else 'entries'} in {sum(sizes) / 1e6:.1f} MB"
