"""How every command is given a program, its inputs and a target."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from tilewright.cli import inputs, subjects
from tilewright.cli.console import reporting_errors, step
from tilewright.cli.subjects import Call


def _listed(*flags: str, metavar: str, help: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False)


@dataclass(frozen=True)
class Request:
    """Each field is an argument or an option on the command line."""

    program: Annotated[
        str, typer.Argument(help="FILE.py:FUNCTION, an ONNX model or a saved program.", show_default=False)
    ]
    given: Annotated[
        list[str] | None,
        _listed(
            "--input",
            "-i",
            metavar="[NAME=]VALUE",
            help="An .npz file of named inputs, or an .npy file or a Python literal, such as 0.5, for the "
            "named or the next input.",
        ),
    ] = None
    sizes: Annotated[
        list[str] | None,
        _listed(
            "--size",
            "-s",
            metavar="NAME=SIZE",
            help="The shape of a random input, as in x=4x128, or a symbolic size, as in batch=4. "
            "Other symbolic sizes are 1.",
        ),
    ] = None
    dtypes: Annotated[
        list[str] | None,
        _listed(
            "--dtype",
            "-d",
            metavar="[NAME=]DTYPE",
            help="Of the named input, or else of all random inputs that declare none. By default, float32.",
        ),
    ] = None
    seed: Annotated[int, typer.Option(min=0, help="Of the random inputs.")] = 0
    target: Annotated[
        str | None,
        typer.Option(help="cpu, cuda, ascend-910b or ascend-950. By default, the program's own, or cpu."),
    ] = None
    dynamic: Annotated[bool | None, typer.Option("--dynamic/--static", help="Makes sizes symbolic.")] = None
    tile: Annotated[str | None, typer.Option(metavar="SIZES", help="Tile sizes, as in 64x128.")] = None
    buffers: Annotated[int | None, typer.Option(help="An NPU's buffer level, from 0 to 2.")] = None
    precision: Annotated[str | None, typer.Option(help="fast allows TF32.")] = None

    def compiled(self) -> Call:
        """Loads the program, makes its inputs and compiles it, with progress on the standard error stream."""
        with step("Loading"):
            subject = subjects.opened(self.program, self._options())
            values = inputs.gathered(subject.wanted, self.given or [], self.sizes or [], self.dtypes or [])
            made = inputs.at_random(values, self.seed)
        with step("Compiling"):
            try:
                return subject.compile(values | made)._replace(random=frozenset(made))
            except (IndexError, ValueError) as error:
                if not made:
                    raise
                shapes = ", ".join(f"{name}={inputs.shown(x.shape)}" for name, x in made.items())
                raise ValueError(
                    f"{error}\nThe random inputs were {shapes}. Choose others with --size"
                ) from None

    def _options(self) -> dict[str, Any]:
        """Those of `tw.jit` that were given."""
        tile: Any = self.tile and inputs.shape_of(self.tile)
        if self.tile is not None and not tile:
            raise ValueError(f"--tile must be a size or several, as in 64x128, not {self.tile!r}")
        options = {name: getattr(self, name) for name in ("target", "dynamic", "buffers", "precision")}
        options["tile"] = tile[0] if tile and len(tile) == 1 else tile
        return {name: value for name, value in options.items() if value is not None}


def on_a_program(command: Callable[..., None]) -> Callable[..., None]:
    """Makes a command of a function that takes a `Request` and then its own options."""
    shared = [field.name for field in dataclasses.fields(Request)]

    @functools.wraps(command)
    def with_request(**given: Any) -> None:
        request = Request(**{name: given.pop(name) for name in shared})
        with reporting_errors(subjects.source_file(request.program)):
            command(request, **given)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [
        p.replace(kind=p.KEYWORD_ONLY) for p in (*inspect.signature(Request).parameters.values(), *own)
    ]
    with_request.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_request.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_request
