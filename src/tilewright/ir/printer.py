"""Text for every level: Python-like for people, and a fingerprint for caches."""

import collections
import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import numpy as np

from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir import tensor
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import Block, BlockProgram, Call, Launch, Level, Signature, TaskGraph, TileProgram
from tilewright.ir.statements import Assign, Loop, Nest, Statement, buffers_of
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine

# A subexpression longer than this gets a line of its own.
LONGEST_INLINE = 80

_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%",
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=",
    "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>",
}  # fmt: skip
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def text(level: Level) -> str:
    printer = _Printer()
    match level:
        case tensor.Graph():
            printer.graph(level)
        case TileProgram():
            printer.tile_program(level)
        case BlockProgram():
            printer.block_program(level)
        case TaskGraph():
            printer.task_graph(level)
    return "\n".join(printer.lines) + "\n"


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


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 0
        self._name = _Names()
        self._spelt: dict[ex.Expr, str] = {}

    def line(self, code: str, location: Location | None = None) -> None:
        if location:
            code += f"  # {repr(PurePath(location.file).name)[1:-1]}:{location.line}"
        self.lines.append("    " * self._depth + code)

    @contextmanager
    def suite(self, heading: str, comment: str = "") -> Iterator[None]:
        self.line(f"{heading}:" + (comment and f"  # {comment}"))
        self._depth += 1
        with self._name.scope():
            yield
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
        return f"def {_identifier(signature.name)}({arguments}) -> ({results})"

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

    def _name_subexpressions(self, assign: Assign) -> list[str]:
        """Spells each expression of the statement once, and defines names for the shared and the long."""
        uses = collections.Counter(c for expr in (assign.target, *assign.expressions) for c in expr.children)
        uses[assign.value] += 1
        definitions = []
        for expr in assign.expressions:
            spelling = self._spell(expr)
            long = len(spelling) > LONGEST_INLINE and expr is not assign.value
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
            combine = _REDUCTIONS.get(assign.reducer or "", assign.reducer or "last")
            functions = {"reduce": combine, "contract": "contract", "scan": f"running_{combine}"}
            resume = "" if assign.resume == 0 else f", resume={self.integer(assign.resume)} > 0"
            value = f"{functions.get(assign.kind, f'scatter_{combine}')}({value} for {over}{resume})"
        self.line(f"{target} = {value}" + (axes and f" for {axes}"), assign.location)
        for definition in definitions:
            self.line(f"    where {definition}")
        self._spelt.clear()

    def statements(self, statements: Iterable[Statement], looped: tuple[Var, ...] = ()) -> None:
        for statement in statements:
            with self._name.scope():
                match statement:
                    case Assign():
                        self.assign(statement, looped)
                    case Loop(variable, start, stop, body):
                        with self.suite(
                            f"for {self._name(variable)} in range({self.integers((start, stop))})"
                        ):
                            self.statements(body)
                    case Nest(order, body, prefetch):
                        with self.suite(f"nest {self.ranges(order)}" if order else "nest"):
                            for element in prefetch:
                                self.line(f"prefetch({self._spell(element)})")
                            self.statements(body, order)

    # The four levels.

    def _attribute(self, value: object) -> str:
        match value:
            case tensor.Input(buffer):
                return self._name(buffer)
            case tensor.Node():
                return self._name(value)
            case tensor.IndexMap(axes, index, lookups):
                with self._name.scope():
                    names = ("_" if axis == 0 else self.integer(axis) for axis in (*axes, *lookups))
                    return f"lambda {', '.join(names)}: [{self.integers(index)}]"
            case tuple():
                return f"[{', '.join(map(self._attribute, value))}]"
            case sym.Sym():
                return self.integer(value)
        return repr(value) if isinstance(value, str) else str(value)

    def node(self, node: tensor.Node) -> None:
        if isinstance(node, tensor.Map):
            function, arguments = node.operator, list[object](node.inputs)
        else:
            function, arguments = type(node).__name__.lower(), list(node.attributes().values())
        call = f"{function}({', '.join(map(self._attribute, arguments))})"
        self.line(f"{self._name(node)}: {node.dtype}[{self.integers(node.shape)}] = {call}", node.location)

    def graph(self, graph: tensor.Graph) -> None:
        nodes = graph.nodes()
        with self.suite(self.heading(Signature.of(graph))):
            self.declare((node.buffer for node in nodes if isinstance(node, tensor.Input)), ("constant",), {})
            for node in nodes:
                if not isinstance(node, tensor.Input):
                    self.node(node)
            for buffer, node in graph.outputs:
                self.line(f"{self._name(buffer)}[...] = {self._attribute(node)}")

    def tile_program(self, program: TileProgram) -> None:
        with self.suite(self.heading(program.signature)):
            self.declare((b for k in program.body for b in buffers_of(k.body)), ("constant", "workspace"), {})
            for kernel in program.body:
                with self._name.scope(), self.suite(self._tiles(kernel.grid), f"{kernel.cycles:,.0f} cycles"):
                    self.declare(buffers_of(kernel.body), ("local",), {})
                    self.statements(kernel.body)

    def _tiles(self, grid: tuple[Var, ...]) -> str:
        return f"for each tile {self.ranges(grid)}" if grid else "for one tile"

    def blocks(self, calls: Iterable[Call]) -> None:
        for block in dict.fromkeys(call.block for call in calls):
            name = self._name(block)
            with self._name.scope():
                parameters = (
                    self.buffer(p) + ".streamed()" * (p in block.streamed) for p in block.parameters
                )
                with self.suite(f"def {name}({', '.join(parameters)})"):
                    self.declare((local for local, _ in block.locals), ("local",), dict(block.locals))
                    with self.suite(self._tiles(block.grid)):
                        self.statements(block.body)
            self.lines.append("")

    def call(self, call: Call) -> str:
        return f"{self._name(call.block)}({', '.join(map(self._name, call.arguments))})"

    def block_program(self, program: BlockProgram) -> None:
        self.blocks(program.body)
        with self.suite(self.heading(program.signature)):
            self.declare((b for call in program.body for b in call.arguments), ("constant", "workspace"), {})
            for call in program.body:
                self.line(f"{self.call(call)}  # {call.cycles:,.0f} cycles")

    def task_graph(self, graph: TaskGraph) -> None:
        calls = [launch.call for launch in graph.launches]
        self.blocks(calls)
        how = "in parallel" if graph.parallel else "in order"
        with self.suite(
            self.heading(graph.signature), f"{how}, {graph.workspace_bytes:,} bytes of workspace"
        ):
            buffers = (buffer for call in calls for buffer in call.arguments)
            self.declare(buffers, ("constant", "workspace"), dict(graph.workspace))
            for number, launch in enumerate(graph.launches):
                with self._name.scope():
                    self.launch(number, launch)

    def launch(self, number: int, launch: Launch) -> None:
        work = f"{launch.grain} of {launch.call.block.tiles} tiles each, {launch.call.cycles:,.0f} cycles"
        with self.suite(f"launch{number} for {self.ranges([launch.task])}", work):
            for wait in launch.waits:
                self.line(f"wait(launch{wait.launch}[{self.integer(wait.start)}:{self.integer(wait.stop)}])")
            self.line(self.call(launch.call))


def fingerprint(block: Block, machine: Machine) -> str:
    """Equal for blocks that differ only in names and statements' locations, in this process or any other."""
    rows = [machine.traits]
    numbers: dict[int, str] = {}

    def spell(value: Any) -> str:
        if type(value) is tuple:
            return f"({','.join(map(spell, value))})"
        if (number := numbers.get(id(value))) is not None:
            return number
        if (fields := _structure(value.__class__)) is None:
            return _spell_leaf(value, spell)
        # Operands first, so that a long chain of operations doesn't recurse.
        for expr in value.expressions if type(value) is Assign else ():
            spell(expr)
        rows.append(type(value).__name__ + ",".join([spell(getattr(value, field)) for field in fields]))
        return numbers.setdefault(id(value), f"#{len(rows)}")

    spell(block)
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:32]


@functools.cache
def _structure(kind: type) -> tuple[str, ...] | None:
    """The fields that can affect code. A failure is spelt whole: its location is part of its message."""
    if not dataclasses.is_dataclass(kind) or kind is ex.Failure:
        return None
    return tuple(field.name for field in dataclasses.fields(kind) if field.name not in ("name", "location"))


def _spell_leaf(value: Any, spell: Callable[[Any], str]) -> str:
    if isinstance(value, np.dtype):
        return f"{value.kind}{value.itemsize}"
    if isinstance(value, frozenset):
        return repr(sorted(map(spell, value)))
    return repr(value.tobytes() if isinstance(value, np.ndarray) else value)
