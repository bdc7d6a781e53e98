"""Errors that point at the user's own code."""

import linecache
from typing import NamedTuple


class Location(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def describe(self, message: str) -> str:
        """`message`, prefixed with this place and followed by its source text."""
        text = linecache.getline(self.file, self.line).strip()
        return f"{self}: {message}" + (f"\n    {text}" if text else "")


class CompileError(Exception):
    """The function can't be compiled. The message gives the user's file and line, and a way out."""


class InvalidIRError(Exception):
    """A verifier rejected a graph: a fault in the compiler, not in the user's program."""
