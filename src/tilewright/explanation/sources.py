"""The user's lines, each with a number by which the rest of the page refers to it."""

import ast
import contextlib
import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from pygments.lexers.python import PythonLexer
from pygments.token import Token

from tilewright.errors import Location

_STYLES = {
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Name.Function: "function",
    Token.Literal.String: "text",
    Token.Literal.Number: "number",
    Token.Comment: "remark",
}
# Pieces of text, each with the name of its style.
Tokens = list[tuple[str, str]]


@dataclass
class Line:
    key: int
    location: Location
    launches: dict[int, None] = field(default_factory=dict)


class SourceRow(NamedTuple):
    number: int | None
    tokens: Tokens
    line: Line | None


class Excerpt(NamedTuple):
    title: str
    rows: list[SourceRow]


class Sources:
    def __init__(self, has_text: bool) -> None:
        self._has_text = has_text
        self._lines: dict[tuple[str, int], Line] = {}

    def add(self, location: Location | None, launches: Iterable[int]) -> None:
        if location:
            line = self._lines.setdefault(_place(location), Line(len(self._lines), location))
            line.launches.update(dict.fromkeys(launches))

    def keys(self, locations: Iterable[Location | None]) -> list[int]:
        places = (_place(part) for location in locations if location for part in location.parts)
        return list(dict.fromkeys(self._lines[place].key for place in places if place in self._lines))

    def excerpts(self) -> Iterator[Excerpt]:
        """The functions that were traced. An ONNX node, or a line without text, is shown by its name."""
        files: dict[str, dict[int, Line]] = defaultdict(dict)
        named = []
        for (file, number), line in self._lines.items():
            if self._has_text and type(line.location) is Location and linecache.getline(file, number):
                files[file][number] = line
            else:
                named.append(SourceRow(None, [("", str(line.location))], line))
        for file, lines in files.items():
            text = linecache.getlines(file)
            for span in _spans("".join(text), lines):
                tokens = _highlighted(text[span.start - 1 : span.stop - 1])
                rows = [SourceRow(n, each, lines.get(n)) for n, each in zip(span, tokens, strict=False)]
                yield Excerpt(PurePath(file).name, rows)
        if named:
            yield Excerpt("Without source text", named)


def _place(location: Location) -> tuple[str, int]:
    return location.file, int(location.line)


def _spans(text: str, numbers: Iterable[int]) -> list[range]:
    """For each line, the outermost function that holds it."""
    functions: list[range] = []
    with contextlib.suppress(SyntaxError):  # The file may have changed since it ran.
        definitions = (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef | ast.Lambda))
        functions = [range(each.lineno, (each.end_lineno or each.lineno) + 1) for each in definitions]
    spans = []
    for number in numbers:
        holding = (span for span in functions if number in span)
        spans.append(max(holding, key=len, default=range(number, number + 1)))
    return sorted(set(spans), key=lambda span: span.start)


def _highlighted(lines: list[str]) -> list[Tokens]:
    indent = min(len(line) - len(line.lstrip()) for line in lines if line.strip())
    rows: list[Tokens] = [[]]
    for kind, text in PythonLexer(stripnl=False).get_tokens("".join(line[indent:] or "\n" for line in lines)):
        style = next((name for parent, name in _STYLES.items() if kind in parent), "")
        first, *others = text.split("\n")
        rows[-1].append((style, first))
        rows += ([(style, part)] for part in others)
    return rows
