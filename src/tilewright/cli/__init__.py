"""The `tilewright` command. Each of its commands has a module, and `models` has what several share."""

import typer

from tilewright.cli import demo, run

app = typer.Typer(no_args_is_help=True, add_completion=False)


@app.callback()
def main() -> None:
    """Compiles NumPy functions and models to fused, vectorised, multi-threaded native code."""


app.command()(demo.demo)
app.command()(run.run)
