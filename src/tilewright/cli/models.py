"""How a command is given a model, its inputs or their sizes, and a target."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
import typer

from tilewright.cli import arrays
from tilewright.cli.console import step
from tilewright.ir import dtypes
from tilewright.ir.dtypes import Array

if TYPE_CHECKING:
    from tilewright.onnx import Declared, Prepared
    from tilewright.program import Program

Model = Annotated[Path, typer.Argument(help="An ONNX file.", show_default=False)]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="[NAME=]FILE",
        help="An .npz file of named inputs, or an .npy file for the named or the next input. "
        "Without any, the inputs are random.",
    ),
]
Sizes = Annotated[
    list[str] | None,
    typer.Option(
        "--size",
        "-s",
        metavar="NAME=SIZE",
        help="For random inputs: a symbolic size, as in batch=4, or an input's shape, as in x=4x128. "
        "Other sizes are 1.",
    ),
]
Target = Annotated[str, typer.Option(help="cpu, cuda, ascend-910b or ascend-950.")]
Seed = Annotated[int, typer.Option(min=0, help="Of the random inputs.")]


class CompiledModel(NamedTuple):
    model: Prepared
    inputs: dict[str, Array]
    program: Program


def compiled(path: Path, files: Inputs, sizes: Sizes, target: str, seed: int = 0) -> CompiledModel:
    if importlib.util.find_spec("onnx") is None:
        raise ImportError("models need the onnx package. Install it with: pip install 'tilewright[onnx]'")
    if files and sizes:
        raise ValueError("--size is for random inputs. Those from --input have their own sizes")
    with step("Loading"):
        model = importlib.import_module("tilewright.onnx").prepare(path, target=target)
        inputs = _from_files(model.inputs, files) if files else _random(model.inputs, sizes or [], seed)
    with step("Compiling"):
        try:
            return CompiledModel(model, inputs, model.compile(inputs))
        except (IndexError, ValueError) as error:
            if files:
                raise
            shapes = ", ".join(f"{name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items())
            raise ValueError(f"{error}\nThe random inputs were {shapes}. Choose others with --size") from None


def _from_files(declared: Sequence[Declared], options: Sequence[str]) -> dict[str, Array]:
    named: dict[str, Array] = {}
    unnamed: list[Array] = []
    for option in options:
        # Both a name and a path may hold a "=".
        name = max((x.name for x in declared if option.startswith(f"{x.name}=")), key=len, default=None)
        if name is None and "=" in option and not Path(option).exists():
            name = option.partition("=")[0]
        contents = arrays.read(Path(option if name is None else option[len(name) + 1 :]))
        if isinstance(contents, dict) and name is not None:
            raise ValueError(f"an .npz file names its own arrays. Leave out the name in {option}")
        if name is None and not isinstance(contents, dict):
            unnamed.append(contents)
            continue
        for key, array in (contents if isinstance(contents, dict) else {str(name): contents}).items():
            if named.setdefault(key, array) is not array:
                raise ValueError(f"the input {key!r} is given twice")
    others = [x.name for x in declared if x.name not in named]
    if len(unnamed) > len(others):
        raise ValueError(f"there are more arrays than inputs, of which the model has {len(declared)}")
    named |= zip(others, unnamed, strict=False)
    # The formats lack bfloat16.
    halves = (x.name for x in declared if x.dtype == dtypes.BF16 and x.name in named)
    return named | {
        name: named[name].astype(dtypes.BF16) for name in halves if named[name].dtype == dtypes.F32
    }


def _random(declared: Sequence[Declared], options: Sequence[str], seed: int) -> dict[str, Array]:
    """Integers are 0 or 1, which suits masks and indices alike."""
    symbols = {size for x in declared for size in x.shape or () if isinstance(size, str)}
    sizes: dict[object, int] = {}
    shapes: dict[str, list[int]] = {}
    for option in options:
        name, _, value = option.rpartition("=")
        if name in symbols and value.isdecimal():
            sizes[name] = int(value)
        elif any(x.name == name for x in declared) and re.fullmatch(r"(\d+([x,]\d+)*)?", value):
            shapes[name] = list(map(int, re.findall(r"\d+", value)))
        else:
            forms = [*(f"{symbol}=N" for symbol in sorted(symbols)), *(f"{x.name}=NxN..." for x in declared)]
            raise ValueError(f"--size {option} must have one of these forms: {', '.join(forms)}")
    for x in declared:
        if x.name in shapes:
            sizes = {
                a: b for a, b in zip(x.shape or (), shapes[x.name], strict=False) if a in symbols
            } | sizes
    random, inputs = np.random.default_rng(seed), {}
    for x in declared:
        if x.dtype is None or x.is_sequence:
            raise ValueError(f"the input {x.name!r} is {x}, which can't be made at random")
        if x.shape is None and x.name not in shapes:
            raise ValueError(
                f"the input {x.name!r} has no declared shape. Give it one with --size {x.name}=NxN..."
            )
        shape = shapes.get(
            x.name, [size if isinstance(size, int) else sizes.get(size, 1) for size in x.shape or ()]
        )
        values = random.standard_normal(shape) if dtypes.is_float(x.dtype) else random.integers(0, 2, shape)
        inputs[x.name] = np.asarray(values).astype(x.dtype)
    return inputs
