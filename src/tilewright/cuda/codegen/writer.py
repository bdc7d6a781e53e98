"""Lines of Python, and names that can't clash or carry anything but letters, digits and underscores."""

import ast
import functools
import keyword
import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any

_RESERVED = {"tl", "triton", "libdevice", "gpu", "launch", "range", "float", "min", "max", "int", "abs"}
_RESERVED |= {"state", "report", "ok", "program", "workspace"}


@functools.cache
def library() -> dict[str, str]:
    """The text of each function in `library.py`, which is read so that Triton needn't be installed."""
    text = resources.files(__package__).joinpath("library.py").read_text()
    functions = (node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef))
    plain = ((node.name, ast.get_source_segment(text, node) or "") for node in functions)
    return {name: re.sub(r": tl\.tensor| -> [\w.]+", "", source) for name, source in plain}


class Writer:
    """One function. `known` remembers what is defined, for as long as the code that defined it is open."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.known: ChainMap[Any, Any] = ChainMap()
        self._taken = dict.fromkeys((*_RESERVED, *keyword.kwlist, *library()), 0)
        self._depth = 1

    def name(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_")[:40]
        name = stem = stem if stem[:1].isalpha() else f"v{stem}"
        while name in self._taken:
            self._taken[stem] += 1
            name = f"{stem}_{self._taken[stem]}"
        self._taken[name] = 0
        return name

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def code(self, statement: str) -> None:
        """Without the parentheses that it doesn't need."""
        self.line(ast.unparse(ast.parse(statement)))

    def define(self, hint: str, value: str) -> str:
        self.code(f"{(name := self.name(hint))} = {value}")
        return name

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(ast.unparse(ast.parse(f"{header}: pass")).splitlines()[0])
        length, self._depth, self.known = len(self.lines), self._depth + 1, self.known.new_child()
        yield
        if len(self.lines) == length:
            self.line("pass")
        self._depth, self.known = self._depth - 1, self.known.parents
