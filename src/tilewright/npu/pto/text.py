"""The text of one function: its lines, its constants, and the names of its values."""

import contextlib
import itertools
import re
from collections import ChainMap
from collections.abc import Iterator

from tilewright.ir import dtypes
from tilewright.ir.dtypes import BF16, BOOL, DType


def scalar_type(dtype: DType) -> str:
    """Scalars and pointers have no sign: their operations do."""
    bits = 1 if dtype == BOOL else 8 * dtype.itemsize
    return "bf16" if dtype == BF16 else f"{'f' if dtypes.is_float(dtype) else 'i'}{bits}"


def stored_type(dtype: DType) -> str:
    return "i8" if dtype == BOOL else scalar_type(dtype)


def pointer_type(dtype: DType) -> str:
    return f"!pto.ptr<{stored_type(dtype)}>"


def quoted(text: str) -> str:
    """A string literal on one line, whatever the text holds."""
    safe = (
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode(errors="replace")
    )
    return f'"{"".join(safe)}"'


def identifier(name: str) -> str:
    return re.sub(r"^(?![A-Za-z])|[^A-Za-z0-9]", "_", name)


class Text:
    def __init__(self) -> None:
        self._constants: dict[str, str] = {}
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._known: ChainMap[str, str] = ChainMap()

    @property
    def lines(self) -> list[str]:
        constants = (f"{name} = arith.constant {value}" for value, name in self._constants.items())
        return [*constants, *self._lines]

    def line(self, text: str) -> None:
        self._lines.append("  " * (len(self._known.maps) - 1) + text)

    def name(self, hint: str = "v") -> str:
        return f"%{identifier(hint)}_{next(self._numbers)}"

    def constant(self, literal: object, kind: str = "index") -> str:
        name = f"%c{literal}".replace("-", "m") + ("" if kind == "index" else f".{kind}")
        return self._constants.setdefault(f"{literal} : {kind}", name)

    def effect(self, operation: str, hint: str = "v") -> str:
        """A value that depends on memory."""
        self.line(f"{(name := self.name(hint))} = {operation}")
        return name

    def value(self, operation: str, hint: str = "v") -> str:
        """A value that depends only on its operands, and so is made once."""
        if operation not in self._known:
            self._known[operation] = self.effect(operation, hint)
        return self._known[operation]

    @contextlib.contextmanager
    def region(self, opening: str, closing: str | None = "}") -> Iterator[None]:
        self.line(opening)
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        if closing:
            self.line(closing)
