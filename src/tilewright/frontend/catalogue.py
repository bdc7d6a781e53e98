"""Writes docs/operations.md from the dispatch tables: `python -m tilewright.frontend.catalogue`."""

import textwrap
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from tilewright.frontend import dispatch
from tilewright.frontend.operations import FAMILIES, products, reductions, ufunc_table, ufuncs
from tilewright.ir import dtypes

INTRODUCTION = f"""\
# Supported operations

Each operation below means what it does in NumPy 2: values, shapes, dtype promotion, views and in-place
writes. The dtypes are {", ".join(map(str, dtypes.SUPPORTED))}.

Anything else, an unsupported keyword included, raises `tw.CompileError` with your file and line. An error
that NumPy would raise, such as a shape mismatch, is both a `tw.CompileError` and NumPy's own type. One that
depends on values, such as an index out of range, raises NumPy's type when the program runs.

`python -m tilewright.frontend.catalogue > docs/operations.md` generates this page from the dispatch tables.

## Python inside a compiled function

- **`if`, `for`, `while`, `break`, `continue`, `return`.** They may depend on run-time values. Such a loop
  or branch passes on arrays and numbers, alone or in tuples, lists and dicts.
- **`is`.** It answers as Python does. It is refused for numbers that arrive at run time, and for arrays
  that are one only on some paths.
- **Writing an array, list or dict that has another name only on some paths.** Refused where the difference
  could show. Copy it where it is rebound.
- **`+=` on a value that is a scalar or a 0-d array, depending on the path.** Refused if another name for it
  is an argument or is read later. Write `x = x + y`.
- **Writing the result or the source of a reshape that is a view only for some sizes.** Those sizes get a
  program of their own. If values decide the sizes, it is refused where the difference could show.
- **Clocks and files: `time.time`, `datetime.now`, `open`, `np.load` and the like.** A reading that is only
  printed, logged or stored is taken once, while tracing. Any other use compiles every call anew, and warns.
- **Random numbers.** Refused, unless the function seeds its own generator.
"""


def _defined_in(family: ModuleType, table: Mapping[Any, dispatch.Implementation]) -> list[Any]:
    return [key for key, implementation in table.items() if implementation.__module__ == family.__name__]


def _names(functions: Iterable[Any]) -> list[str]:
    return [f"np.{function.__name__}" for function in functions]


def _rows(family: ModuleType) -> dict[str, list[str]]:
    if family is ufuncs:
        return {
            "Element-wise": [f"np.{name}" for name in ufunc_table.NUMPY],
            "`scipy.special`": list(ufunc_table.SCIPY),
            "Matrices": [f"np.{name}" for name in products.SIGNATURES],
            "With `.reduce`": _names(reductions.REDUCTIONS),
            "With `.accumulate`": _names(reductions.REDUCER_OF),
            "With `.at`": [f"np.{name}" for name in ufuncs.SCATTERING],
        }
    return {
        "Functions": list(map(dispatch.public_name, _defined_in(family, dispatch.FUNCTIONS))),
        "Methods": [name for name in _defined_in(family, dispatch.METHODS) if not name.startswith("_")],
        "Attributes": _defined_in(family, dispatch.PROPERTIES),
        "`scipy.special`": _defined_in(family, dispatch.SCIPY_FUNCTIONS),
    }


def _section(family: ModuleType) -> str:
    """A family's docstring gives the heading and the notes."""
    title, _, notes = (family.__doc__ or "").partition("\n\n")
    rows = [
        f"| {kind} | {', '.join(f'`{name}`' for name in sorted(set(names)))} |"
        for kind, names in _rows(family).items()
        if names
    ]
    table = "\n".join(["| Kind | Names |", "|---|---|", *rows]) if rows else ""
    return "\n\n".join(filter(None, [f"## {title.rstrip('.')}", textwrap.fill(notes, 110), table])) + "\n"


def page() -> str:
    return "\n".join([INTRODUCTION, *map(_section, FAMILIES)])


if __name__ == "__main__":
    print(page(), end="")
