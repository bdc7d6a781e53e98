"""Checks that a program of any level keeps that level's rules."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tilewright.errors import InvalidIRError
from tilewright.ir import dtypes, interpreter, tensor
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import (
    Block,
    BlockProgram,
    Call,
    Launch,
    Level,
    Signature,
    TaskGraph,
    TileProgram,
    workspace_lives,
)
from tilewright.ir.operators import OPERATORS, REDUCERS
from tilewright.ir.statements import Assign, Loop, Nest, Statement, buffers_of, written_by
from tilewright.ir.symbolic import Int, Var


def verify(level: Level) -> None:
    """Raises InvalidIRError, which says where the fault is and what it is."""
    match level:
        case tensor.Graph():
            with _within("tensor level"):
                _graph(level)
        case TileProgram():
            with _within("tile level"):
                _tile_program(level)
        case BlockProgram():
            with _within("block level"):
                _calls(level.signature, level.body)
        case TaskGraph():
            with _within("execute level"):
                _task_graph(level)


def _require(condition: object, message: str, *details: object) -> None:
    if not condition:
        raise InvalidIRError(message.format(*details))


@contextmanager
def _within(place: str, location: object = None) -> Iterator[None]:
    """Says where a fault is. Type rules raise TypeError."""
    try:
        yield
    except (InvalidIRError, TypeError) as error:
        raise InvalidIRError(f"{place}{f' ({location})' if location else ''}: {error}") from None


@dataclass(frozen=True)
class _Scope:
    """The variables that are bound, and points that they really reach: the first and the last."""

    bound: frozenset[Var]
    first: dict[Var, int] | None
    last: dict[Var, int] | None

    @staticmethod
    def of(buffers: Iterable[Buffer]) -> "_Scope":
        """Only the buffers' symbolic dimensions are bound."""
        return _Scope(
            frozenset(v for buffer in buffers for size in buffer.shape for v in sym.free(size)), {}, {}
        )

    def uses(self, variables: frozenset[Var]) -> None:
        _require(variables <= self.bound, "nothing binds {}", set(variables - self.bound))

    def looping(self, variable: Var, start: Int, stop: Int) -> "_Scope":
        _require(variable not in self.bound, "{} is bound twice", variable)
        self.uses(sym.free(start) | sym.free(stop))
        first, last = (
            _extended(p, variable, start, stop, end) for p, end in ((self.first, 0), (self.last, -1))
        )
        return _Scope(self.bound | {variable}, first, last)

    def covering(self, variables: Iterable[Var]) -> "_Scope":
        scope = self
        for variable in sorted(variables, key=lambda variable: variable.order):
            _require(variable.extent is not None, "{} has no extent", variable)
            scope = scope.looping(variable, 0, variable.size)
        return scope

    def indexes(self, name: str, shape: Sequence[Int], index: Sequence[Int]) -> None:
        _require(len(index) == len(shape), "{} has {} dimensions, not {}", name, len(shape), len(index))
        for entry, size in zip(index, shape, strict=True):
            self.uses(sym.free(entry))
            low, high = sym.bounds(entry)
            if isinstance(size, int) and (low < 0 or high >= size):
                for point in (self.first, self.last):
                    value = None if point is None else _value(entry, point)
                    message = "the index {} into {} reaches {}, but that dimension has {} elements"
                    _require(value is None or 0 <= value < size, message, entry, name, value, size)


def _value(integer: Int, point: dict[Var, int]) -> int | None:
    if isinstance(integer, int):
        return integer
    known = integer.free <= point.keys() and not ex.lookups_in(integer)
    return int(interpreter.integer(integer, point)) if known else None


def _extended(
    point: dict[Var, int] | None, variable: Var, start: Int, stop: Int, end: int
) -> dict[Var, int] | None:
    """`point` with `variable` at one end of its range; None if that range is empty or unknown."""
    if point is None or (low := _value(start, point)) is None or (high := _value(stop, point)) is None:
        return None
    return point | {variable: range(low, high)[end]} if low < high else None


def _reachable(buffer: Buffer, passed: Iterable[Buffer], spaces: tuple[str, ...]) -> None:
    _require(
        buffer.space in spaces or buffer in passed, "the {} {} is out of reach", buffer.space, buffer.name
    )
    _require(buffer.dtype in dtypes.SUPPORTED, "{} has the type {}", buffer.name, buffer.dtype)
    _require(len(buffer.layout) == len(buffer.shape), "{} needs one stride for each dimension", buffer.name)
    if buffer.space == "constant":
        data = None if buffer.data is None else (buffer.data.shape, buffer.data.dtype)
        _require(data == (buffer.shape, buffer.dtype), "the constant {} doesn't hold its data", buffer.name)


def _writable(buffers: Iterable[Buffer]) -> None:
    for buffer in buffers:
        _require(buffer.space != "constant", "the constant {} is written", buffer.name)


# The tensor level.


def _graph(graph: tensor.Graph) -> None:
    scope, arguments = _Scope.of(graph.arguments), set(graph.arguments)
    for node in graph.nodes():
        with _within(type(node).__name__, node.location):
            _require(node.infer() == (node.shape, node.dtype), "its type doesn't follow from its operands")
            _require(all(x.time < node.time for x in node.operands), "it comes before one of its operands")
            match node:
                case tensor.Input(buffer):
                    _reachable(buffer, arguments, ("constant",))
                case tensor.View(source, map) | tensor.Gather(source, map) | tensor.Update(source, _, map):
                    # Positions needn't reach their lookups' ends, so those get no values.
                    inner = scope.covering(sym.variables(map.axes))
                    inner = _Scope(inner.bound | set(map.lookups), inner.first, inner.last)
                    inner.indexes("its operand", source.shape, map.index)
                case tensor.Iota(formula):
                    scope.covering(sym.variables(formula.axes)).uses(sym.free(formula.index[0]))
    _require(len(dict(graph.outputs)) == len(graph.outputs), "a buffer is output twice")
    for buffer, node in graph.outputs:
        _reachable(buffer, arguments, ("result",))
        fits = (buffer.shape, buffer.dtype) == (node.shape, node.dtype)
        _require(fits, "the output {} can't hold {}{}", buffer.name, node.dtype, list(node.shape))


# Statements.


def _statements(statements: Iterable[Statement], scope: _Scope, written: set[Buffer], nests: bool) -> None:
    """`written` gains the buffers that they write."""
    for statement in statements:
        match statement:
            case Assign():
                _assign(statement, scope, written)
            case Loop(variable, start, stop, body):
                # An iteration may read what the one before it wrote.
                written |= written_by(body)
                _statements(body, scope.looping(variable, start, stop), written, nests)
            case Nest(order, body, prefetch):
                _require(nests, "nests belong to the block level")
                _require(all(isinstance(part, Assign) for part in body), "a nest holds only assignments")
                scope.covering(order).uses(frozenset().union(*(element.free for element in prefetch)))
                _statements(body, scope, written, nests)


def _assign(assign: Assign, outer: _Scope, written: set[Buffer]) -> None:
    target, value = assign.target, assign.value
    with _within(f"the {assign.kind} into {target.buffer.name}", assign.location):
        _kind(assign)
        _require(
            value.dtype == target.dtype, "a {} is stored as {} without a cast", value.dtype, target.dtype
        )
        outer.uses(sym.free(assign.resume))
        scope = outer.covering(assign.variables)
        scope.uses(value.free)
        for expr in assign.expressions:
            _types(expr)
        for load in assign.loads:
            defined = load.buffer.space != "local" or load.buffer in written
            _require(defined, "nothing has written the local {}", load.buffer.name)
            scope.indexes(load.buffer.name, load.buffer.shape, load.index)
        stores = outer.covering(assign.axes) if assign.reduces else scope
        stores.indexes(target.buffer.name, target.buffer.shape, target.index)
    written.add(target.buffer)


def _kind(assign: Assign) -> None:
    if assign.kind == "map":
        _require(not assign.over and assign.reducer is None, "a map combines nothing")
    elif assign.kind != "scatter" or assign.reducer is not None:
        _require(assign.reducer in REDUCERS, "{!r} isn't a reducer", assign.reducer)
    if assign.kind == "scan":
        _require(len(assign.over) == 1, "a scan runs along one variable")
    if assign.kind == "contract":
        product = isinstance(assign.value, ex.Apply) and assign.value.operator == "multiply"
        _require(product and assign.reducer == "add", "a contraction is a sum of products")


def _types(expr: ex.Expr) -> None:
    match expr:
        case ex.Apply(operator, operands, dtype):
            _require(operator in OPERATORS, "there is no operator {!r}", operator)
            result = OPERATORS[operator].result_type(tuple(operand.dtype for operand in operands))
            _require(operator == "cast" or result == dtype, "{} gives {}, not {}", operator, result, dtype)
        case ex.Guarded(_, valid):
            _require(valid.dtype == dtypes.BOOL, "a check's condition is {}", valid.dtype)
        case ex.Element(buffer):
            whole = all(position.dtype.kind in "iu" for position in expr.children)
            _require(whole, "an index into {} isn't an integer", buffer.name)


# The tile, block and execute levels.


def _tile_program(program: TileProgram) -> None:
    passed = {*program.signature.arguments, *program.signature.results}
    scope = _Scope.of(passed)
    for number, kernel in enumerate(program.body):
        with _within(f"kernel {number}"):
            _statements(kernel.body, scope.covering(kernel.grid), set(), nests=False)
            for buffer in buffers_of(kernel.body):
                _reachable(buffer, passed, ("constant", "workspace", "local"))
            _writable(written_by(kernel.body))


def _block(block: Block) -> None:
    own = {*block.parameters, *(buffer for buffer, _ in block.locals)}
    _require(len(own) == len(block.parameters) + len(block.locals), "a buffer is declared twice")
    _require(all(buffer.space == "parameter" for buffer in block.parameters), "a parameter has another space")
    _require(set(block.streamed) <= set(block.parameters), "only parameters can be streamed")
    for buffer, offset in block.locals:
        _placed(buffer, "local", offset)
    _statements(block.body, _Scope.of(block.parameters).covering(block.grid), set(), nests=True)
    for buffer in buffers_of(block.body):
        _reachable(buffer, own, ())


def _placed(buffer: Buffer, space: str, offset: int) -> None:
    _require(buffer.space == space, "the {} {} is planned as {}", buffer.space, buffer.name, space)
    _require(offset >= 0 and offset % buffer.dtype.itemsize == 0, "{} can't lie at {}", buffer.name, offset)


def _calls(signature: Signature, calls: Sequence[Call]) -> None:
    passed = {*signature.arguments, *signature.results}
    written: dict[Block, set[Buffer]] = {}
    for number, call in enumerate(calls):
        block = call.block
        with _within(f"call {number}, of {block.name}"):
            if block not in written:
                _block(block)
                written[block] = written_by(block.body)
            _require(
                len(call.arguments) == len(block.parameters), "it takes {} arguments", len(block.parameters)
            )
            pairs = dict(zip(block.parameters, call.arguments, strict=True))
            for parameter, argument in pairs.items():
                _reachable(argument, passed, ("constant", "workspace"))
                ours, theirs = ((b.dtype, b.shape, b.layout) for b in (parameter, argument))
                _require(ours == theirs, "{} is {}, but is passed as {}", argument.name, theirs, ours)
            _writable(argument for parameter, argument in pairs.items() if parameter in written[block])


def _task_graph(graph: TaskGraph) -> None:
    calls = [launch.call for launch in graph.launches]
    _calls(graph.signature, calls)
    _workspace(dict(graph.workspace), calls)
    for number, launch in enumerate(graph.launches):
        with _within(f"launch {number}"):
            _launch(launch, number, graph.launches)


def _workspace(offsets: dict[Buffer, int], calls: Sequence[Call]) -> None:
    events = []
    for buffer, first, last in workspace_lives(calls):
        _require(buffer in offsets, "{} has no place in the workspace", buffer.name)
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
            _require(stop <= span[0] or span[1] <= start, "{} overlaps {} at launch {}", span[2], name, step)
        living.insert(place, span)


def _launch(launch: Launch, number: int, launches: Sequence[Launch]) -> None:
    tiles, tasks = launch.call.block.tiles, launch.task.size
    covered = launch.grain > 0 and tasks == sym.ceil_divide(tiles, launch.grain)
    _require(covered, "{} tasks of {} tiles don't make {}", tasks, launch.grain, tiles)
    for wait in launch.waits:
        _require(0 <= wait.launch < number, "it waits for launch {}, which isn't an earlier one", wait.launch)
        _Scope(frozenset([launch.task]), None, None).uses(sym.free(wait.start) | sym.free(wait.stop))
        every_task = {launch.task: np.arange(sym.static(tasks))}
        start, stop = (interpreter.integer(end, every_task) for end in (wait.start, wait.stop))
        within = np.all(start >= 0) and np.all(stop <= launches[wait.launch].task.size)
        _require(within, "it waits for tasks that launch {} doesn't have", wait.launch)
