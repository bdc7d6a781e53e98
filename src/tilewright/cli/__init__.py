"""The `tilewright` command. `options` is how every command is given a program and its inputs."""

import typer

from tilewright.cli import cache, demo, explain, run, save, show, tune

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None)


@app.callback()
def main() -> None:
    """Compiles NumPy functions and models to fused, vectorised, multi-threaded native code."""


app.command()(run.run)
app.command()(show.ir)
app.command()(show.emit)
app.command()(show.profile)
app.command()(explain.explain)
app.command()(explain.verify)
app.command()(tune.tune)
app.command()(save.save)
app.add_typer(cache.app, name="cache")
app.command()(demo.demo)
