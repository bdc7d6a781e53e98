"""Python-like text for integers, buffers, expressions and the statements that all levels share."""

import collections
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tilewright.errors import Location, printable, scope_names
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.formulas import ENDLESS
from tilewright.ir.levels import Signature
from tilewright.ir.naming import reduction_name
from tilewright.ir.statements import Allocate, Assign, Check, If, Let, Loop, Nest, Statement
from tilewright.ir.symbolic import Int, Var

# A subexpression longer than this gets a line of its own.
LONGEST_INLINE = 80

_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%",
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>",
}  # fmt: skip


def _identifier(name: str) -> str:
    return re.sub(r"\W|^(?=\d)|^$", "_", name)


class _Names:
    """An identifier for each object, which nothing else in scope has."""

    def __init__(self) -> None:
        self._names: dict[object, str] = {}
        self._stems: dict[str, str] = {}
        self._uses = collections.Counter[str]()

    def __call__(self, owner: object, wanted: str = "") -> str:
        if owner not in self._names:
            name = stem = _identifier(wanted or getattr(owner, "name", "v"))
            number = self._uses[stem]
            while name in self._stems:
                name, number = f"{stem}{'_' * stem[-1].isdigit()}{max(number, 1)}", number + 1
            self._names[owner], self._stems[name] = name, stem
            self._uses[stem] += 1
        return self._names[owner]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Names that are given inside are free again afterwards."""
        outer = len(self._names)
        yield
        while len(self._names) > outer:
            self._uses[self._stems.pop(self._names.popitem()[1])] -= 1


class Row(NamedTuple):
    """A line of text. Its `subject` is the node, kernel, block, call or launch that it is a part of."""

    code: str
    remarks: str = ""
    location: Location | None = None
    subject: object = None

    def __str__(self) -> str:
        return self.code + (self.remarks and f"  # {self.remarks}")


class Speller:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._subject: object = None
        self._depth = 0
        self._name = _Names()
        self._spelt: dict[ex.Expr, str] = {}

    def line(self, code: str, location: Location | None = None, comment: str = "") -> None:
        place = location and f"{printable(location.brief)} {self.scopes([location])}".rstrip()
        remarks = "; ".join(filter(None, (place, comment)))
        self.rows.append(Row("    " * self._depth + code, remarks, location, self._subject))

    @contextmanager
    def about(self, subject: object) -> Iterator[None]:
        outer, self._subject = self._subject, subject
        yield
        self._subject = outer

    def scopes(self, locations: Iterable[Location]) -> str:
        names = ", ".join(map(repr, scope_names(locations)))
        return names and f"in {names}"

    @contextmanager
    def suite(self, heading: str, comment: str = "", location: Location | None = None) -> Iterator[None]:
        self.line(f"{heading}:", location, comment)
        self._depth += 1
        length = len(self.rows)
        with self._name.scope():
            yield
        if len(self.rows) == length:
            self.line("pass")
        self._depth -= 1

    # Integers and buffers.

    def integer(self, value: Int) -> str:
        return sym.text(value, lambda a: self._spell(a.value) if isinstance(a, ex.Lookup) else self._name(a))

    def integers(self, values: Iterable[Int]) -> str:
        return ", ".join(map(self.integer, values))

    def ranges(self, variables: Iterable[Var]) -> str:
        return ", ".join(f"{self._name(v)} < {self.integer(v.size)}" for v in variables)

    def buffer(self, buffer: Buffer) -> str:
        dense = buffer.layout == sym.dense_strides(buffer.shape)
        strides = "" if dense else f".strided({self.integers(buffer.layout)})"
        return f"{self._name(buffer)}: {buffer.dtype}[{self.integers(buffer.shape)}]{strides}"

    def declare(self, buffers: Iterable[Buffer], spaces: tuple[str, ...], offsets: dict[Buffer, int]) -> None:
        for buffer in dict.fromkeys(buffers):
            if buffer.space in spaces:
                offset = f"offset={offsets[buffer]}" if buffer in offsets else ""
                self.line(f"{self.buffer(buffer)} = {buffer.space}({offset})")

    def heading(self, signature: Signature) -> str:
        arguments, results = (
            ", ".join(map(self.buffer, b)) for b in (signature.arguments, signature.results)
        )
        sizes = f"[{self.integers(signature.sizes)}]" if signature.sizes else ""
        return f"def {_identifier(signature.name)}{sizes}({arguments}) -> ({results})"

    # Expressions and statements.

    def _spell(self, expr: ex.Expr) -> str:
        if expr in self._spelt:
            return self._spelt[expr]
        match expr:
            case ex.Constant():
                return str(expr.value)
            case ex.Index(value):
                return f"{expr.dtype}({self.integer(value)})"
            case ex.NonNegative(value):
                return f"{self.integer(value)} >= 0"
            case ex.Element(buffer, index):
                return f"{self._name(buffer)}[{self.integers(index) or '()'}]"
            case ex.Guarded(value, valid, failure):
                return (
                    f"check({self._spell(value)}, {self._spell(valid)}, {failure.error}({failure.message!r}))"
                )
            case ex.Apply(operator, operands) if operator in _INFIX:
                return f" {_INFIX[operator]} ".join(map(self._operand, operands))
        assert isinstance(expr, ex.Apply)
        function = expr.dtype if expr.operator == "cast" else expr.operator
        return f"{function}({', '.join(map(self._spell, expr.operands))})"

    def _operand(self, expr: ex.Expr) -> str:
        infix = isinstance(expr, ex.NonNegative) or (isinstance(expr, ex.Apply) and expr.operator in _INFIX)
        spelling = self._spell(expr)
        return f"({spelling})" if infix and not spelling.isidentifier() else spelling

    def _name_subexpressions(self, statement: Statement) -> list[str]:
        """Spells each expression of the statement once, and defines names for the shared and the long."""
        uses = collections.Counter(c for expr in statement.expressions for c in expr.children)
        uses.update(statement.values)
        definitions = []
        for expr in statement.expressions:
            spelling = self._spell(expr)
            long = len(spelling) > LONGEST_INLINE and expr not in statement.values[:1]
            if expr.children and (uses[expr] > 1 or long):
                definitions.append(f"{self._name(expr)} = {spelling}")
                spelling = self._name(expr)
            self._spelt[expr] = spelling
        return definitions

    def assign(self, assign: Assign, looped: tuple[Var, ...] = ()) -> None:
        axes, over = self.ranges(v for v in assign.axes if v not in looped), self.ranges(assign.over)
        definitions = self._name_subexpressions(assign)
        target, value = self._spell(assign.target), self._spell(assign.value)
        if assign.kind != "map" and assign.over:
            combine = reduction_name(assign.reducer or "last")
            functions = {
                "reduce": combine,
                "contract": "contract",
                "scan": f"running_{combine}",
                "sort": "argsort",
            }
            resume = "" if assign.resume == 0 else f", resume={self.integer(assign.resume)} > 0"
            value = f"{functions.get(assign.kind, f'scatter_{combine}')}({value} for {over}{resume})"
        self.line(f"{target} = {value}" + (axes and f" for {axes}"), assign.location)
        for definition in definitions:
            self.line(f"    where {definition}")
        self._spelt.clear()

    def _value(self, statement: Statement) -> str:
        """The one value of a statement that steers. What it shares is defined on lines before it."""
        with self._name.scope():
            for definition in self._name_subexpressions(statement):
                self.line(definition)
            spelling = self._spell(statement.values[0])
        self._spelt.clear()
        return spelling

    def counting(self, variable: Var, start: Int, stop: Int, independent: bool) -> str:
        runs = (
            f"count({self.integer(start)})" if stop == ENDLESS else f"range({self.integers((start, stop))})"
        )
        return f"for {self._name(variable)} in {f'parallel({runs})' if independent else runs}"

    def statements(self, statements: Iterable[Statement], looped: tuple[Var, ...] = ()) -> None:
        for statement in statements:
            if isinstance(statement, Let):
                self._name(statement.variable)
            with self._name.scope():
                if isinstance(statement, Assign):
                    self.assign(statement, looped)
                else:
                    self.statement(statement)

    def remark(self, statement: Statement) -> str:
        """What a level has to add to a statement that steers."""
        return ""

    def statement(self, statement: Statement) -> None:
        remark = self.remark(statement)
        match statement:
            case Let(variable, value, location):
                spelling = (
                    self.integer(value.value) if isinstance(value, ex.Index) else self._value(statement)
                )
                self.line(f"{self._name(variable)} = {spelling}", location, remark)
            case Check(_, ex.Failure(error, message, location)):
                self.line(f"require({self._value(statement)}, {error}({message!r}))", location, remark)
            case Allocate(buffer, size):
                self.line(f"allocate({self._name(buffer)}, {self.integer(size)})", None, remark)
            case If(_, body):
                with self.suite(f"if {self._value(statement)}", remark):
                    self.statements(body)
            case Loop(variable, start, stop, body, proceed, location, independent):
                with self.suite(self.counting(variable, start, stop, independent), remark, location):
                    if proceed is not None:
                        self.line(f"if not ({self._value(statement)}): break")
                    self.statements(body)
            case Nest(order, body, prefetch):
                with self.suite(f"nest {self.ranges(order)}" if order else "nest"):
                    for element in prefetch:
                        self.line(f"prefetch({self._spell(element)})")
                    self.statements(body, order)
