"""Checks that a program of any level keeps that level's rules."""

import bisect
from collections.abc import Iterable, Sequence

import numpy as np

from tilewright.ir import control, dependence, dtypes, formulas, interpreter, rules, tensor
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Finish, Start, Transfer, transfers_in
from tilewright.ir.levels import (
    Block,
    BlockProgram,
    Call,
    Kernel,
    Launch,
    Level,
    TaskGraph,
    TileProgram,
    Wave,
    allocated_by,
    buffers_in,
    workspace_lives,
)
from tilewright.ir.rules import Scope, require, within
from tilewright.ir.statements import Assign, Compound, Nest, Statement, buffers_of, written_by
from tilewright.ir.symbolic import Var

_LEVELS = {tensor.Graph: "tensor", TileProgram: "tile", BlockProgram: "block", TaskGraph: "execute"}


def verify(level: Level) -> None:
    """Raises InvalidIRError, which says where the fault is and what it is."""
    with within(f"{_LEVELS[type(level)]} level"):
        if isinstance(level, tensor.Graph):
            _graph(level)
        else:
            _Program(level).check()


def _reachable(buffer: Buffer, passed: Iterable[Buffer], spaces: tuple[str, ...]) -> None:
    require(
        buffer.space in spaces or buffer in passed, "the {} {} is out of reach", buffer.space, buffer.name
    )
    require(dtypes.supported(buffer.dtype) is not None, "{} has the type {}", buffer.name, buffer.dtype)
    require(len(buffer.layout) == len(buffer.shape), "{} needs one stride for each dimension", buffer.name)
    if buffer.space == "constant":
        data = None if buffer.data is None else (buffer.data.shape, buffer.data.dtype)
        require(data == (buffer.shape, buffer.dtype), "the constant {} doesn't hold its data", buffer.name)


def _writable(buffers: Iterable[Buffer]) -> None:
    for buffer in buffers:
        require(buffer.space != "constant", "the constant {} is written", buffer.name)


# The tensor level.


def _nodes(home: tensor.Scope | None, scopes: dependence.Members, scope: Scope) -> Scope:
    for node in scopes[home]:
        with within(type(node).__name__, node.location):
            require(node.infer() == (node.shape, node.dtype), "its type doesn't follow from its operands")
            require(all(x.time < node.time for x in node.operands), "it comes before one of its operands")
            reach = node.inner if isinstance(node, control.Control) else home
            visible = all(x.scope is None or x.scope.encloses(reach) for x in node.operands)
            require(visible, "it reads a value of a body that it isn't part of")
            scope = _node(node, scopes, scope)
    return scope


def _node(node: tensor.Node, scopes: dependence.Members, scope: Scope) -> Scope:
    match node:
        case tensor.View(source, map) | tensor.Gather(source, map) | tensor.Update(source, _, map):
            # Positions needn't reach their lookups' ends, so those get no values.
            inner = scope.covering(sym.variables(map.axes))
            inner = Scope(inner.bound | set(map.lookups), inner.first, inner.last)
            inner.indexes("its operand", source.shape, map.index)
        case tensor.Iota(formula):
            scope.covering(sym.variables(formula.axes)).uses(sym.free(formula.index[0]))
        case control.Scalar(_, variable):
            return scope.binding(variable)
        case control.Control():
            require(node.inner.parent is node.scope, "its body belongs elsewhere")
            inside = scope.binding(node.variable) if isinstance(node, control.Loop) else scope
            _nodes(node.inner, scopes, inside.perhaps())
    if scope.bound:
        _declarations(node, dependence.needs(node, scopes), scope)
    return scope


def _declarations(node: tensor.Node, needs: dependence.Needs, scope: Scope) -> None:
    """What a primitive says that it needs must be known by then, and cover what its formula runs over."""
    scope.uses(needs.shape | needs.tiling)
    _declared("its shape", needs.shape, {v for size in node.shape for v in sym.free(size)})
    if isinstance(node, tensor.Reduce | tensor.Scan | tensor.Sort | tensor.Contract | tensor.Update):

        def home(value: tensor.Node) -> Buffer:
            return Buffer("value", "workspace", value.dtype, value.shape)

        formula = formulas.define(node, home(node), lambda x, index: formulas.load(home(x), index))
        _declared("its tiling", needs.tiling, {v for size in formula.integers for v in sym.free(size)})


def _declared(subject: str, declared: Iterable[Var], needed: set[Var]) -> None:
    require(not (missing := needed.difference(declared)), "{} needs {}, but doesn't say so", subject, missing)


def _graph(graph: tensor.Graph) -> None:
    arguments, scopes = set(graph.arguments), dependence.members(graph)
    nodes = [node for members in scopes.values() for node in members]
    steered = {None, *(node.inner for node in nodes if isinstance(node, control.Control))}
    require(scopes.keys() <= steered, "a value belongs to a body that nothing runs")
    for node in nodes:
        if isinstance(node, tensor.Input):
            _reachable(node.buffer, arguments, ("constant",))
    end = _nodes(None, scopes, Scope.of(graph.sizes))
    require(len(dict(graph.outputs)) == len(graph.outputs), "a buffer is output twice")
    for buffer, node in graph.outputs:
        _reachable(buffer, arguments, ("result",))
        end.uses(frozenset().union(*map(sym.free, buffer.strides or ())))
        require(node.scope is None, "the output {} is a value of a body", buffer.name)
        fits = (buffer.shape, buffer.dtype) == (node.shape, node.dtype)
        require(fits, "the output {} can't hold {}{}", buffer.name, node.dtype, list(node.shape))


# The tile, block and execute levels.


def _in_kernel(statement: Statement, scope: Scope, written: set[Buffer]) -> None:
    require(not isinstance(statement, Nest), "nests belong to the block level")
    require(isinstance(statement, Assign), "a {} belongs to the control program", type(statement).__name__)
    assert isinstance(statement, Assign)
    rules.assignment(statement, scope, written)


def _in_block(statement: Statement, scope: Scope, written: set[Buffer]) -> None:
    if isinstance(statement, Nest):
        require(all(isinstance(part, Assign) for part in statement.body), "a nest holds only assignments")
        scope.covering(statement.order).uses(frozenset().union(*(e.free for e in statement.prefetch)))
    for part in statement.body if isinstance(statement, Nest) else [statement]:
        _in_kernel(part, scope, written)


def _block(block: Block) -> None:
    own = {*block.parameters, *(buffer for buffer, _ in block.locals)}
    require(len(own) == len(block.parameters) + len(block.locals), "a buffer is declared twice")
    require(all(buffer.space == "parameter" for buffer in block.parameters), "a parameter has another space")
    require(set(block.streamed) <= set(block.parameters), "only parameters can be streamed")
    for buffer, offset in block.locals:
        _placed(buffer, "local", offset)
    _declared("it", block.scalars, needed := dependence.block_needs(block))
    require(not (unused := {*block.scalars} - needed), "it asks for {}, but doesn't need it", unused)
    rules.statements(block.body, Scope.of(block.scalars).covering(block.grid), set(), _in_block)
    for buffer in buffers_of(block.body):
        _reachable(buffer, own | allocated_by(block.body), ())


def _placed(buffer: Buffer, space: str, offset: int) -> None:
    require(buffer.space == space, "the {} {} is planned as {}", buffer.space, buffer.name, space)
    require(offset >= 0 and offset % buffer.dtype.itemsize == 0, "{} can't lie at {}", buffer.name, offset)


class _Program:
    """Checks a control program, and the kernels, calls or waves that it steers."""

    def __init__(self, program: TileProgram | BlockProgram | TaskGraph) -> None:
        self._program = program
        self._passed = {*program.signature.arguments, *program.signature.results}
        self._written: dict[Block, set[Buffer]] = {}
        self._number = 0

    def check(self) -> None:
        program = self._program
        end = rules.statements(program.body, Scope.of(program.signature.sizes), set(), self._steered)
        end.uses(frozenset(program.signature.reported))
        for buffer in buffers_in(program.body):
            _reachable(
                buffer, self._passed, ("constant", "workspace", *["local"] * isinstance(program, TileProgram))
            )
        _flights(program.body)
        if isinstance(program, TaskGraph):
            _workspace(program)

    def _steered(self, statement: Statement, scope: Scope, written: set[Buffer]) -> None:
        match self._program, statement:
            case TileProgram(), Kernel(grid, body):
                with within(f"kernel {self._next_number()}"):
                    rules.statements(body, scope.covering(grid), set(), _in_kernel)
                    _writable(written_by(body))
            case BlockProgram(), Call() as call:
                with within(f"call {self._next_number()}, of {call.block.name}"):
                    self._call(call, scope)
            case TaskGraph(), Wave(launches) as wave:
                for number, launch in enumerate(launches):
                    with within(f"launch {self._next_number()}, of {launch.call.block.name}"):
                        self._call(launch.call, scope)
                        scope.uses(frozenset().union(*map(sym.free, (*wave.integers, *launch.integers))))
                        _launch(launch, launches[:number])
            case _, Transfer(_, source, target, counts):
                scope.uses(frozenset().union(*map(sym.free, counts)))
                _writable([target])
                for buffer in (source, target):
                    require(buffer.layout == sym.dense_strides(buffer.shape), "{} isn't dense", buffer.name)
            case _:
                require(False, "its control program can't hold a {}", type(statement).__name__)

    def _next_number(self) -> int:
        self._number += 1
        return self._number - 1

    def _call(self, call: Call, scope: Scope) -> None:
        block = call.block
        if block not in self._written:
            _block(block)
            self._written[block] = written_by(block.body)
        require(len(call.arguments) == len(block.parameters), "it takes {} arguments", len(block.parameters))
        require(len(call.scalars) == len(block.scalars), "it takes {} integers", len(block.scalars))
        scope.uses(frozenset().union(*map(sym.free, call.scalars)))
        scalars = dict(zip(block.scalars, call.scalars, strict=True))
        for parameter, argument in zip(block.parameters, call.arguments, strict=True):
            ours, theirs = ((b.dtype, b.shape, b.layout) for b in (parameter, argument))
            # A size that the block isn't given is one that it never looks at.
            fits = (parameter.dtype, len(parameter.shape)) == (argument.dtype, len(argument.shape)) and all(
                sym.substitute(own, scalars) == given
                for own, given in zip(ours[1] + ours[2], theirs[1] + theirs[2], strict=True)
                if sym.free(own) <= scalars.keys()
            )
            require(fits, "{} is {}, but is passed as {}", argument.name, theirs, ours)
            _writable([argument] * (parameter in self._written[block]))


def _flights(body: Sequence[Statement]) -> None:
    """Each collective finishes in the body that started it, and has its memory to itself until then."""
    busy: set[Buffer] = set()
    for statement in body if transfers_in(body) else ():
        touched = set(buffers_in([statement]))
        if isinstance(statement, Finish):
            require(touched <= busy, "nothing has started the collective into {}", statement.target.name)
            busy -= touched
            continue
        require(not (used := {b.name for b in touched & busy}), "a collective is still using {}", used)
        busy |= touched if isinstance(statement, Start) else set()
        _flights(statement.body if isinstance(statement, Compound) else ())
    require(not busy, "nothing finishes the collective on {}", {buffer.name for buffer in busy})


def _workspace(graph: TaskGraph) -> None:
    offsets, events = dict(graph.workspace), []
    for buffer, first, last in workspace_lives(graph.body):
        require(buffer in offsets, "{} has no place in the workspace", buffer.name)
        _placed(buffer, "workspace", offsets[buffer])
        if buffer.nbytes:
            span = offsets[buffer], offsets[buffer] + buffer.nbytes, buffer.name
            events += [(first, False, span), (last, True, span)]
    living: list[tuple[int, int, str]] = []
    for step, dies, span in sorted(events):
        place = bisect.bisect_left(living, span)
        if dies:
            del living[place]
            continue
        for start, stop, name in living[max(place - 1, 0) : place + 1]:
            require(stop <= span[0] or span[1] <= start, "{} overlaps {} at step {}", span[2], name, step)
        living.insert(place, span)


def _launch(launch: Launch, earlier: Sequence[Launch]) -> None:
    tiles, grain, tasks = launch.call.tiles, launch.grain, launch.task.size
    if isinstance(tiles, int) and isinstance(grain, int):
        covered = grain > 0 and tasks == max(1, -(-tiles // grain))
        require(covered, "{} tasks of {} tiles don't make {}", tasks, grain, tiles)
    for wait in launch.waits:
        require(
            0 <= wait.launch < len(earlier), "it waits for launch {}, which isn't an earlier one", wait.launch
        )
        if (wait.start, wait.stop) != (0, available := earlier[wait.launch].task.size):
            Scope.of([launch.task]).uses(sym.free(wait.start) | sym.free(wait.stop))
            every_task = {launch.task: np.arange(sym.most(tasks))}
            start, stop = (interpreter.integer(end, every_task) for end in (wait.start, wait.stop))
            exist = np.all(start >= 0) and np.all(stop <= sym.bounds(available)[0])
            require(exist, "it waits for tasks that launch {} doesn't have", wait.launch)
