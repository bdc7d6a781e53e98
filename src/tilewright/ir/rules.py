"""The rules for variables, indices and statements, which the verifier holds every level to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tilewright.errors import InvalidIRError
from tilewright.ir import dtypes, interpreter
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.operators import OPERATORS, REDUCERS
from tilewright.ir.statements import Allocate, Assign, Check, If, Let, Loop, Statement, written_by
from tilewright.ir.symbolic import Int, Var


def require(condition: object, message: str, *details: object) -> None:
    if not condition:
        raise InvalidIRError(message.format(*details))


@contextmanager
def within(place: str, location: object = None) -> Iterator[None]:
    """Says where a fault is. Type rules raise TypeError."""
    try:
        yield
    except (InvalidIRError, TypeError) as error:
        raise InvalidIRError(f"{place}{f' ({location})' if location else ''}: {error}") from None


@dataclass(frozen=True)
class Scope:
    """The variables that are bound, and points that they really reach: the first and the last."""

    bound: frozenset[Var]
    first: dict[Var, int] | None
    last: dict[Var, int] | None

    @staticmethod
    def of(variables: Iterable[Var]) -> "Scope":
        return Scope(frozenset(variables), {}, {})

    def binding(self, variable: Var) -> "Scope":
        """With a variable whose value only a run can tell."""
        require(variable not in self.bound, "{} is bound twice", variable)
        return replace(self, bound=self.bound | {variable})

    def perhaps(self) -> "Scope":
        """For code that may never run, and so reaches no known points."""
        return Scope(self.bound, None, None)

    def uses(self, variables: frozenset[Var]) -> None:
        require(variables <= self.bound, "nothing binds {}", set(variables - self.bound))

    def looping(self, variable: Var, start: Int, stop: Int) -> "Scope":
        self.uses(sym.free(start) | sym.free(stop))
        first, last = (
            _extended(p, variable, start, stop, end) for p, end in ((self.first, 0), (self.last, -1))
        )
        return Scope(self.binding(variable).bound, first, last)

    def covering(self, variables: Iterable[Var]) -> "Scope":
        scope = self
        for variable in sorted(variables, key=lambda variable: variable.order):
            require(variable.extent is not None, "{} has no extent", variable)
            scope = scope.looping(variable, 0, variable.size)
        return scope

    def indexes(self, name: str, shape: Sequence[Int], index: Sequence[Int]) -> None:
        require(len(index) == len(shape), "{} has {} dimensions, not {}", name, len(shape), len(index))
        for entry, size in zip(index, shape, strict=True):
            self.uses(sym.free(entry))
            low, high = sym.bounds(entry)
            if isinstance(size, int) and (low < 0 or high >= size):
                for point in (self.first, self.last):
                    value = None if point is None else _value(entry, point)
                    message = "the index {} into {} reaches {}, but that dimension has {} elements"
                    require(value is None or 0 <= value < size, message, entry, name, value, size)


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


# Checks a statement that only some levels have.
Other = Callable[[Statement, Scope, set[Buffer]], None]


def statements(body: Iterable[Statement], scope: Scope, written: set[Buffer], other: Other) -> Scope:
    """Gives the scope at the end. `written` gains the buffers that they write."""
    for statement in body:
        match statement:
            case Let(variable, _, location):
                with within(f"the value of {variable}", location):
                    _steering(statement, dtypes.I64, scope, written)
                    scope = scope.binding(variable)
            case Check(_, failure):
                with within("a check", failure.location):
                    _steering(statement, dtypes.BOOL, scope, written)
            case Allocate(buffer, size):
                require(
                    buffer.space in ("workspace", "local", "result"), "{} can't be allocated", buffer.name
                )
                scope.uses(sym.free(size))
                written.add(buffer)
            case If(_, inner):
                _steering(statement, dtypes.BOOL, scope, written)
                statements(inner, scope.perhaps(), written, other)
            case Loop(variable, start, stop, inner, proceed):
                # An iteration may read what the one before it wrote.
                written |= written_by(inner)
                looping = (scope if proceed is None else scope.perhaps()).looping(variable, start, stop)
                _steering(statement, dtypes.BOOL, looping, written)
                statements(inner, looping, written, other)
            case _:
                other(statement, scope, written)
    return scope


def _steering(statement: Statement, dtype: dtypes.DType, scope: Scope, written: set[Buffer]) -> None:
    for value in statement.values:
        require(value.dtype == dtype, "a {} steers the program where a {} must", value.dtype, dtype)
    _values(statement, scope, written)


def _values(statement: Statement, scope: Scope, written: set[Buffer]) -> None:
    for value in statement.values:
        scope.uses(value.free)
    for expr in statement.expressions:
        _types(expr)
    for load in statement.loads:
        defined = load.buffer.space != "local" or load.buffer in written
        require(defined, "nothing has written the local {}", load.buffer.name)
        scope.indexes(load.buffer.name, load.buffer.shape, load.index)


def assignment(assign: Assign, outer: Scope, written: set[Buffer]) -> None:
    target, value = assign.target, assign.value
    with within(f"the {assign.kind} into {target.buffer.name}", assign.location):
        _kind(assign)
        stored = dtypes.I64 if assign.kind == "sort" else value.dtype
        require(stored == target.dtype, "a {} is stored as {} without a cast", stored, target.dtype)
        outer.uses(sym.free(assign.resume))
        scope = outer.covering(assign.variables)
        _values(assign, scope, written)
        stores = outer.covering(assign.axes) if assign.reduces else scope
        stores.indexes(target.buffer.name, target.buffer.shape, target.index)
    written.add(target.buffer)


def _kind(assign: Assign) -> None:
    if assign.kind == "map":
        require(not assign.over and assign.reducer is None, "a map combines nothing")
    elif assign.kind == "sort":
        require(len(assign.over) == 2 and assign.reducer is None, "a sort runs over ranks and keys")
    elif assign.kind != "scatter" or assign.reducer is not None:
        require(assign.reducer in REDUCERS, "{!r} isn't a reducer", assign.reducer)
    if assign.kind == "scan":
        require(len(assign.over) == 1, "a scan runs along one variable")
    if assign.kind == "contract":
        product = isinstance(assign.value, ex.Apply) and assign.value.operator == "multiply"
        require(product and assign.reducer == "add", "a contraction is a sum of products")


def _types(expr: ex.Expr) -> None:
    match expr:
        case ex.Apply(operator, operands, dtype):
            require(operator in OPERATORS, "there is no operator {!r}", operator)
            result = OPERATORS[operator].result_type(tuple(operand.dtype for operand in operands))
            require(operator == "cast" or result == dtype, "{} gives {}, not {}", operator, result, dtype)
        case ex.Guarded(_, valid):
            require(valid.dtype == dtypes.BOOL, "a check's condition is {}", valid.dtype)
        case ex.Element(buffer):
            whole = all(position.dtype.kind in "iu" for position in expr.children)
            require(whole, "an index into {} isn't an integer", buffer.name)
