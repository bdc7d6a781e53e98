"""A loaded program's inputs by name, for callers that have never seen its function."""

import collections
import contextlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import Array, DType
from tilewright.saving import captures, schema, values
from tilewright.saving.calling import Convention
from tilewright.saving.records import Record


class Parameter(NamedTuple):
    """An array has a `shape`, in which a dimension is a size, a symbol or None. A number has none."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None


class Inputs:
    """The `parameters` are the arrays and numbers within the arguments. All else is fixed by the file."""

    def __init__(self, convention: Convention) -> None:
        self._call, self._names = convention.call, [value.name for value in convention.values]
        self._steps: dict[int, list[Record]] = collections.defaultdict(list)  # By the value that they are on.
        self._arguments: dict[int, int] = {}
        self._parts: dict[int, int] = {}  # The number of what each step gives, by the step's identity.
        for step in self._call.before:
            if step.kind in schema.GIVING:
                self._parts[id(step)] = number = len(self._parts)
                if step.kind == "argument":
                    self._arguments[step.position] = number
            if hasattr(step, "of"):
                self._steps[step.of].append(step)
        self._symbols = {named.size: named.name for named in self._call.size_names}
        self.parameters: list[Parameter] = []
        self.passed: dict[str, Any] = {}
        """Each parameter as the latest call holds it."""
        self.arguments(None)

    def arguments(self, given: Mapping[str, Any] | None) -> tuple[list[Any], dict[str, Any]]:
        """A call from a value for each parameter. Without any, it lists the parameters."""
        made: dict[int, Any] = {}
        whole = [self._made(number, given, made) for _, number in sorted(self._arguments.items())]
        count = self._call.positional
        return whole[:count], dict(zip(self._call.keywords, whole[count:], strict=True))

    def _made(self, number: int, given: Mapping[str, Any] | None, made: dict[int, Any]) -> Any:
        steps = {step.kind: step for step in reversed(self._steps[number])}
        if "as_array" in steps:
            return self._made(self._parts[id(steps["as_array"])], given, made)
        if "same" in steps:
            return made.get(steps["same"].other)
        if "equals" in steps or "equals_array" in steps:
            return steps["equals"].value if "equals" in steps else steps["equals_array"].data
        kind = (
            steps["is_a"].type if "is_a" in steps else steps["is_named"].like if "is_named" in steps else None
        )
        name, layout = self._names[number], steps.get("layout")
        if layout is None and kind not in ("int", "float") and "is_scalar" not in steps:
            made[number] = self._container(number, kind, given, made)
        elif given is None:
            shape = tuple(map(self._dimension, layout.shape)) if layout else None
            self.parameters.append(
                Parameter(name, getattr(layout or steps.get("is_scalar"), "dtype", None), shape)
            )
        elif layout:
            made[number] = self.passed[name] = _like(_array(given[name], layout.dtype), layout)
        else:
            is_widened = kind == "float" and type(given[name]) is int
            convert = steps["is_scalar"].dtype.type if kind is None else float if is_widened else None
            made[number] = self.passed[name] = convert(given[name]) if convert else given[name]
        return made.get(number)

    def _dimension(self, size: sym.Int) -> int | str | None:
        return size if isinstance(size, int) else self._symbols.get(size, getattr(size, "name", None))

    def _container(self, number: int, kind: str | None, given: Any, made: dict[int, Any]) -> Any:
        """What the program never reads is None."""
        parts: dict[Any, Any] = {}
        for step in self._steps[number]:
            if step.kind in ("item", "attribute", "length", "keys"):
                part = self._made(self._parts[id(step)], given, made)
                if step.kind in ("length", "keys"):
                    parts = dict.fromkeys(range(part) if step.kind == "length" else part) | parts
                else:
                    parts[step.key if step.kind == "item" else step.name] = part
            elif step.kind == "has_key" and step.present:
                parts.setdefault(step.key)
        if kind in ("tuple", "list", "deque"):
            items = [None] * max((k + 1 if k >= 0 else -k for k in parts), default=0)
            for place, part in parts.items():
                items[place] = items[place] if part is None else part
            return values.CLASSES[kind](items)
        if kind in ("namespace", "slice"):
            return SimpleNamespace(**parts) if kind == "namespace" else slice(*parts.values())
        return kind and values.CLASSES[kind](parts)


def _array(value: Any, dtype: DType) -> Array:
    """A literal takes the dtype that is wanted, unless that is of a narrower kind."""
    array = np.asarray(value)
    takes_it = isinstance(value, list | tuple | int | float) and np.can_cast(array.dtype, dtype, "same_kind")
    return np.array(value, dtype) if takes_it else array


def _like(array: Array, layout: Record) -> Array:
    """The array with the strides that the program was compiled for, where its shape tells them."""
    known = {size: n for size, n in zip(layout.shape, array.shape, strict=False) if isinstance(size, sym.Var)}
    with contextlib.suppress(TypeError):
        shape, strides = (
            [sym.static(sym.substitute(n, known)) for n in x] for x in (layout.shape, layout.strides)
        )
        if (tuple(shape), array.dtype) == (array.shape, layout.dtype) and tuple(strides) != array.strides:
            return captures.laid_out(array[captures.distinct_part(strides)], shape, strides)
    return array
