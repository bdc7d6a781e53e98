"""Reads and writes JSON by the schema. Subclasses turn records into objects, and objects into records."""

import math
import re
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from tilewright.ir.symbolic import Sym
from tilewright.saving import schema
from tilewright.saving.errors import Malformed, SaveError, require

LARGEST_INT = 1 << 128
LARGEST_COUNT = 1 << 62
_NOT_FINITE = ("inf", "-inf", "nan", "-nan")


class Record(SimpleNamespace):
    """Has an attribute for each of the schema's fields."""


def _is_int(x: Any) -> bool:
    return type(x) is int and abs(x) < LARGEST_INT


def _matches(pattern: str) -> Callable[[Any], object]:
    matches = re.compile(pattern, re.ASCII).fullmatch
    return lambda x: type(x) is str and matches(x)


_is_formula = _matches(r"#\d{1,9}")
_IS_PLAIN: dict[str, Callable[[Any], object]] = {
    "bool": lambda x: type(x) is bool,
    "int": _is_int,
    "count": lambda x: type(x) is int and 0 <= x < LARGEST_COUNT,
    "number": lambda x: type(x) in (bool, float) or _is_int(x) or x in _NOT_FINITE,
    "text": lambda x: type(x) is str,
    "name": _matches(r"\w+"),
    "hex": _matches(r"([0-9a-f]{2})*"),
    "size": lambda x: _is_int(x) or _is_formula(x),
}


def _fields(type_: str, kind: Any) -> schema.Fields:
    if type_ not in schema.FAMILIES:
        return schema.RECORDS[type_]
    kinds = schema.FAMILIES[type_]
    require(type(kind) is str and kind in kinds, f"this release knows no {type_} of the kind {kind!r:.40}")
    return kinds[kind]


class Reader:
    """An entry of a table is read only once it, or a later one, is needed."""

    def __init__(self, tables: Mapping[str, Any]) -> None:
        self.tables = dict(tables)
        self._made: dict[str, list[Any]] = {type_: [] for type_ in schema.TABLES}
        self._busy: set[str] = set()

    def made(self, type_: str, record: Record) -> Any:
        return record

    def read(self, type_: str, x: Any) -> Any:
        if type_[-1] == "?":
            return None if x is None else self.read(type_[:-1], x)
        if type_[0] == "[":
            require(type(x) is list, f"a list of {type_[1:-1]} is missing")
            return tuple(self.read(type_[1:-1], item) for item in x)
        if type_ in _IS_PLAIN:
            if not _IS_PLAIN[type_](x):
                raise Malformed(f"{x!r:.40} isn't a {type_}")
            if type(x) is str and type_ in ("number", "size"):
                return float(x) if type_ == "number" else self._entry("formula", int(x[1:]))
            return x
        if type_ in schema.WORDS:
            require(x in schema.WORDS[type_], f"this release knows no {type_} {x!r:.40}")
            return np.dtype(x) if type_ == "dtype" else x
        return self._entry(type_, self.read("count", x)) if type_ in schema.TABLES else self._record(type_, x)

    def _entry(self, type_: str, number: int) -> Any:
        made = self._made[type_]
        if number >= len(made):
            table: Any = self.tables.get(schema.TABLES[type_])
            exists = type(table) is list and number < len(table) and type_ not in self._busy
            require(exists, f"{type_} {number} is used before it is defined")
            self._busy.add(type_)
            for entry in table[len(made) : number + 1]:
                made.append(self._record(type_, entry))
            self._busy.remove(type_)
        return made[number]

    def _record(self, type_: str, x: Any) -> Any:
        require(type(x) is dict, f"a {type_} is missing")
        fields, record = _fields(type_, x.get("kind")), Record()
        if type_ in schema.FAMILIES:
            record.kind = x["kind"]
        if x.keys() != {*fields, *vars(record)}:
            raise Malformed(f"a {type_} must have the fields {', '.join(fields)}")
        for name, field in fields.items():
            setattr(record, name, self.read(field, x[name]))
        return self.made(type_, record)


class Writer:
    """Gathers `tables` as it goes."""

    def __init__(self) -> None:
        self.tables: dict[str, list[Any]] = {name: [] for name in schema.TABLES.values()}
        self._numbers: dict[tuple[str, object], tuple[int, object]] = {}  # Each keeps its object alive.

    def described(self, type_: str, value: Any) -> Any:
        """An object with an attribute for each field."""
        return value

    def identity(self, type_: str, value: Any) -> object:
        return id(value)

    def write(self, type_: str, value: Any) -> Any:
        if type_[-1] == "?":
            return None if value is None else self.write(type_[:-1], value)
        if type_[0] == "[":
            return [self.write(type_[1:-1], item) for item in value]
        if type_ in _IS_PLAIN:
            return self._plain(type_, value)
        if type_ in schema.WORDS:
            word = value.name if type_ == "dtype" else value
            if word not in schema.WORDS[type_]:
                raise SaveError(f"it has the {type_} {word}, which the format lacks")
            return word
        return self._entry(type_, value) if type_ in schema.TABLES else self._record(type_, value)

    def _plain(self, type_: str, value: Any) -> Any:
        if isinstance(value, Sym):
            return f"#{self._entry('formula', value)}"
        if type_ == "name":
            return re.sub(r"\W", "_", value, flags=re.ASCII) or "x"
        value = value.item() if isinstance(value, np.generic) else value
        if type(value) is float and not math.isfinite(value):
            return "-" * (math.copysign(1, value) < 0) + str(abs(value))
        return value

    def _entry(self, type_: str, value: Any) -> int:
        if (key := (type_, self.identity(type_, value))) not in self._numbers:
            entry, table = self._record(type_, value), self.tables[schema.TABLES[type_]]
            self._numbers[key] = len(table), value
            table.append(entry)
        return self._numbers[key][0]

    def _record(self, type_: str, value: Any) -> dict[str, Any]:
        record = self.described(type_, value)
        head = {"kind": record.kind} if type_ in schema.FAMILIES else {}
        fields = _fields(type_, head.get("kind"))
        return head | {name: self.write(field, getattr(record, name)) for name, field in fields.items()}
