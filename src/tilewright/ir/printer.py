"""Python-like text for every level."""

from collections.abc import Iterable

from tilewright.ir import control, dependence, tensor
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Collective, Start, Transfer
from tilewright.ir.formulas import ENDLESS
from tilewright.ir.levels import (
    Block,
    BlockProgram,
    Call,
    Kernel,
    Launch,
    Level,
    Signature,
    TaskGraph,
    TileProgram,
    Wave,
    buffers_in,
    calls_in,
)
from tilewright.ir.spelling import Row, Speller
from tilewright.ir.statements import Statement, buffers_of
from tilewright.ir.symbolic import Int, Var
from tilewright.transport.messages import Exchange

_SITES = {
    "folded": "folded",
    "host": "by the host before launch",
    "control": "by the control program",
    "task": "in the task",
}


def text(level: Level) -> str:
    return "".join(f"{row}\n" for row in rows(level))


def rows(level: Level) -> list[Row]:
    printer = _GraphPrinter(level) if isinstance(level, tensor.Graph) else _ProgramPrinter(level)
    printer.write()
    return printer.rows


def _exchanging(exchange: Exchange, operands: Iterable[str]) -> str:
    options = {"by": exchange.reducer, "ranks": exchange.ranks, "group": exchange.group}
    given = (f"{name}={value!r}" for name, value in options.items() if value)
    return f"{exchange.kind}({', '.join([*operands, *given])})"


class _GraphPrinter(Speller):
    def __init__(self, graph: tensor.Graph) -> None:
        super().__init__()
        self._graph, self._members = graph, dependence.members(graph)

    def write(self) -> None:
        graph = self._graph
        with self.suite(self.heading(Signature.of(graph))):
            self.declare((n.buffer for n in graph.nodes() if isinstance(n, tensor.Input)), ("constant",), {})
            self._scope(None)
            for buffer, node in graph.outputs:
                self.line(f"{self._name(buffer)}[...] = {self._attribute(node)}")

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

    def _define(self, node: tensor.Node, value: str) -> None:
        with self.about(node):
            self.line(
                f"{self._name(node)}: {node.dtype}[{self.integers(node.shape)}] = {value}", node.location
            )

    def _scope(self, scope: tensor.Scope | None) -> None:
        for node in self._members[scope]:
            match node:
                case tensor.Input() | control.Carried():
                    pass
                case control.Scalar(source, variable):
                    self.line(f"{self._name(variable)} = int({self._attribute(source)})", node.location)
                case control.Require(valid, error, message):
                    self.line(f"require({self._attribute(valid)}, {error}({message!r}))", node.location)
                case control.Control():
                    self._control(node)
                case control.Result(control.Control(parameters=parameters), place):
                    self._define(node, self._name(parameters[place]))
                case Collective(source, exchange, sent, received):
                    operands = (source, sent, received) if sent else (source,)
                    self._define(node, _exchanging(exchange, map(self._attribute, operands)))
                case tensor.Map(operator, inputs):
                    self._define(node, f"{operator}({self._listed(inputs)})")
                case _:
                    self._define(
                        node, f"{type(node).__name__.lower()}({self._listed(node.attributes().values())})"
                    )

    def _listed(self, values: Iterable[object]) -> str:
        return ", ".join(map(self._attribute, values))

    def _control(self, node: control.Control) -> None:
        for parameter, first in zip(node.parameters, node.initial, strict=True):
            self.line(f"{self._name(parameter, 'carried')} = {self._attribute(first)}")
        with self._name.scope(), self.suite(self._opening(node), self._needs(node), node.location):
            if isinstance(node, control.Loop) and node.proceed is not None:
                self.line(f"if not {self._name(node.parameters[node.proceed])}: break")
            self._scope(node.inner)
            if node.parameters:
                self.line(f"{self._listed(node.parameters)} = {self._listed(node.results)}")

    def _opening(self, node: control.Control) -> str:
        if isinstance(node, control.Branch):
            return f"if {self._attribute(node.condition)}"
        assert isinstance(node, control.Loop)
        stop = ENDLESS if node.variable.extent is None else node.variable.extent
        return self.counting(node.variable, 0, stop, node.independent)

    def _needs(self, node: control.Control) -> str:
        needs = dependence.needs(node, self._members)
        parts = [
            f"{what} {self.integers(sorted(variables, key=lambda variable: variable.order))}"
            for what, variables in (("shapes need", needs.shape), ("tiling needs", needs.tiling))
            if variables
        ]
        return "; ".join([*parts, f"tiled {_SITES[needs.site]}"])


class _ProgramPrinter(Speller):
    def __init__(self, program: TileProgram | BlockProgram | TaskGraph) -> None:
        super().__init__()
        self._program = program
        self._places = dependence.Places(program) if isinstance(program, TaskGraph) else None
        launches = program.launches if isinstance(program, TaskGraph) else []
        self._launches = {launch: f"launch{number}" for number, launch in enumerate(launches)}

    def write(self) -> None:
        program, offsets, comment = self._program, dict[Buffer, int](), ""
        for block in dict.fromkeys(call.block for call in calls_in(program.body)):
            self._block(block)
        if isinstance(program, TaskGraph):
            offsets, comment = dict(program.workspace), f"{program.workspace_bytes:,} bytes of workspace"
        with self.suite(self.heading(program.signature), comment):
            self.declare(buffers_in(program.body), ("constant", "workspace"), offsets)
            self.statements(program.body)

    def remark(self, statement: Statement) -> str:
        if self._places is None:
            return ""
        place = self._places.of(statement)
        after = ", ".join(self._launches[launch] for launch in place.after)
        return _SITES[place.site] + (after and f", after {after}")

    def statement(self, statement: Statement) -> None:
        match statement:
            case Kernel(grid, body, cycles):
                with self.about(statement), self.suite(self._tiles(grid), f"{cycles:,.0f} cycles"):
                    self.declare(buffers_of(body), ("local",), {})
                    self.statements(body)
            case Call():
                remarks = self.scopes(statement.locations), f"{statement.cycles:,.0f} cycles"
                with self.about(statement):
                    self.line(self._call(statement), comment="; ".join(filter(None, remarks)))
            case Start(exchange, source, target, counts, location):
                operands = self._name(source), f"[{self.integers(counts)}]"
                self.line(f"start {self._name(target)} = {_exchanging(exchange, operands)}", location)
            case Transfer():
                self.line(f"finish {self._name(statement.target)}", statement.location)
            case Wave(launches, surplus):
                how = "in parallel" if statement.may_share else "in order"
                with self.suite(how if isinstance(surplus, int) else f"{how} if {self.integer(surplus)} > 0"):
                    for launch in launches:
                        with self.about(launch), self._name.scope():
                            self._launch(launch, statement)
            case _:
                super().statement(statement)

    def _tiles(self, grid: tuple[Var, ...]) -> str:
        return f"for each tile {self.ranges(grid)}" if grid else "for one tile"

    def _block(self, block: Block) -> None:
        name = self._name(block)
        with self.about(block), self._name.scope():
            parameters = [self.buffer(p) + ".streamed()" * (p in block.streamed) for p in block.parameters]
            parameters += [f"{self._name(scalar)}: int" for scalar in block.scalars]
            with self.suite(f"def {name}({', '.join(parameters)})"):
                self.declare([*dict(block.locals), *buffers_of(block.body)], ("local",), dict(block.locals))
                with self.suite(self._tiles(block.grid)):
                    self.statements(block.body)
        self.rows.append(Row(""))

    def _call(self, call: Call) -> str:
        arguments = (*map(self._name, call.arguments), *map(self.integer, call.scalars))
        return f"{self._name(call.block)}({', '.join(arguments)})"

    def _count(self, value: Int) -> str:
        return f"{value:,}" if isinstance(value, int) else self.integer(value)

    def _launch(self, launch: Launch, wave: Wave) -> None:
        grain, tiles, cycles = map(self._count, (launch.grain, launch.call.tiles, launch.cycles))
        cut = f", cut {self.remark(launch)}" if sym.free(launch.grain) else ""
        heading = f"{self._launches[launch]} for {self.ranges([launch.task])}"
        with self.suite(heading, f"{grain} of {tiles} tiles each, {cycles} cycles{cut}"):
            for wait in launch.waits:
                producer = self._launches[wave.body[wait.launch]]
                self.line(f"wait({producer}[{self.integer(wait.start)}:{self.integer(wait.stop)}])")
            self.line(self._call(launch.call), comment=self.scopes(launch.call.locations))
