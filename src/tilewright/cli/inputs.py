"""A program's inputs, from the options --input, --size and --dtype."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilewright.cli import arrays
from tilewright.ir import dtypes
from tilewright.ir.dtypes import Array, DType

_DTYPES = {dtype.name: dtype for dtype in dtypes.SUPPORTED}


class Wanted(NamedTuple):
    """An input, with what its program declares of it. A dimension is a size, a name or None."""

    name: str
    dtype: DType | None = None
    shape: tuple[int | str | None, ...] | None = None
    has_default: bool = False
    is_array: bool = True


class Random(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType


def shape_of(text: str) -> tuple[int, ...] | None:
    return tuple(map(int, re.findall(r"\d+", text))) if re.fullmatch(r"(\d+([x,]\d+)*)?", text) else None


def shown(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def gathered(
    wanted: Sequence[Wanted], given: Sequence[str], sizes: Sequence[str], types: Sequence[str]
) -> dict[str, Any]:
    """Each input's value, or a `Random`. Once a file is given, only --size makes an input random."""
    values, (shapes, symbols), chosen = _given(wanted, given), _sizes(wanted, sizes), _dtypes(wanted, types)
    if twice := values.keys() & shapes.keys():
        raise ValueError(f"the input {min(twice)!r} is given twice: by --input and by --size")
    known = shapes | {name: x.shape for name, x in values.items() if isinstance(x, np.ndarray)}
    has_files = len(known) > len(shapes)
    implied = {
        a: b
        for x in wanted
        for a, b in zip(x.shape or (), known.get(x.name, ()), strict=False)
        if a is not None
    } | symbols
    for x in wanted:
        is_sized = x.name in shapes or any(size in symbols for size in x.shape or ())
        if x.name in values:
            values[x.name] = _converted(values[x.name], x, chosen.get(x.name))
        elif x.has_default and x.name not in shapes:
            continue
        elif not x.is_array or not (is_sized or (x.shape is not None and not has_files)):
            shaped = f", or its shape with --size {x.name}=NxN..." if x.is_array else ""
            raise ValueError(f"the input {x.name!r} is missing. Give it with --input {x.name}=...{shaped}")
        else:
            declared = tuple(
                size if isinstance(size, int) else implied.get(size, 1) for size in x.shape or ()
            )
            dtype = next(
                d for d in (chosen.get(x.name), x.dtype, chosen.get(None), dtypes.F32) if d is not None
            )
            values[x.name] = Random(shapes.get(x.name, declared), dtype)
    return {x.name: values[x.name] for x in wanted if x.name in values}


def at_random(values: Mapping[str, Any], seed: int) -> dict[str, Array]:
    """An array for each `Random`. Integers are 0 or 1, which suits masks and indices alike."""
    random = np.random.default_rng(seed)

    def made(shape: tuple[int, ...], dtype: DType) -> Array:
        drawn = random.standard_normal(shape) if dtypes.is_float(dtype) else random.integers(0, 2, shape)
        return np.asarray(drawn).astype(dtype)

    return {name: made(*x) for name, x in values.items() if isinstance(x, Random)}


def _given(wanted: Sequence[Wanted], options: Sequence[str]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    unnamed: list[Any] = []
    for option in options:
        # Both a name and a path may hold a "=".
        name = max((x.name for x in wanted if option.startswith(f"{x.name}=")), key=len, default=None)
        if name is None and "=" in option and not Path(option).exists():
            name = option.partition("=")[0]
        text = option if name is None else option[len(name) + 1 :]
        try:
            contents, is_archive = ast.literal_eval(text), False
        except (SyntaxError, TypeError, ValueError):
            contents = float(text) if text in ("inf", "-inf", "nan") else arrays.read(Path(text))
            is_archive = isinstance(contents, dict)
        if is_archive and name is not None:
            raise ValueError(f"an .npz file names its own arrays. Leave out the name in {option}")
        if name is None and not is_archive:
            unnamed.append(contents)
            continue
        for key, value in (contents if is_archive else {name: contents}).items():
            if key in named:
                raise ValueError(f"the input {key!r} is given twice")
            named[_known(str(key), wanted)] = value
    others = [x.name for x in wanted if x.name not in named]
    if len(unnamed) > len(others):
        raise ValueError(f"there are more arrays than inputs, of which the program has {len(wanted)}")
    return named | dict(zip(others, unnamed, strict=False))


def _known(name: str, wanted: Sequence[Wanted]) -> str:
    if all(x.name != name for x in wanted):
        names = ", ".join(repr(x.name) for x in wanted) or "none"
        raise ValueError(f"the program has no input {name!r}. It takes {names}")
    return name


def _sizes(wanted: Sequence[Wanted], options: Sequence[str]) -> tuple[dict[str, Any], dict[Any, int]]:
    """Shapes by input, and sizes by symbol."""
    known = {size for x in wanted for size in x.shape or () if isinstance(size, str)}
    names = [x.name for x in wanted if x.is_array]
    shapes, symbols = {}, {}
    for option in options:
        name, _, value = option.rpartition("=")
        if name in known and value.isdecimal():
            symbols[name] = int(value)
        elif name in names and (shape := shape_of(value)) is not None:
            shapes[name] = shape
        else:
            forms = [*(f"{symbol}=N" for symbol in sorted(known)), *(f"{name}=NxN..." for name in names)]
            raise ValueError(f"--size {option} must have one of these forms: {', '.join(forms)}")
    return shapes, symbols


def _dtypes(wanted: Sequence[Wanted], options: Sequence[str]) -> dict[str | None, DType]:
    chosen = {}
    for option in options:
        name, is_named, dtype = option.rpartition("=")
        if dtype not in _DTYPES:
            raise ValueError(f"--dtype {option} must name one of {', '.join(_DTYPES)}")
        chosen[_known(name, wanted) if is_named else None] = _DTYPES[dtype]
    return chosen


def _converted(value: Any, wanted: Wanted, dtype: DType | None) -> Any:
    if dtype is not None:
        return value.astype(dtype) if isinstance(value, np.ndarray) else np.array(value, dtype)[()]
    if not isinstance(value, np.ndarray):
        return value
    # The formats lack bfloat16.
    return value.astype(dtypes.BF16) if (wanted.dtype, value.dtype) == (dtypes.BF16, dtypes.F32) else value
