"""Statements: what the tile, block and execute levels are made of."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import DType
from tilewright.ir.expressions import Element, Expr, Failure
from tilewright.ir.operators import identity
from tilewright.ir.symbolic import Int, Substitution, Var

Kind: TypeAlias = Literal["map", "reduce", "contract", "scan", "scatter", "sort"]


class Statement:
    """Each kind says what it evaluates and binds itself. Walks over programs are built on that."""

    @property
    def values(self) -> tuple[Expr, ...]:
        return ()

    @property
    def integers(self) -> tuple[Int, ...]:
        return ()

    @property
    def binds(self) -> tuple[Var, ...]:
        return ()

    @functools.cached_property
    def expressions(self) -> list[Expr]:
        """Everything that it computes, operands first."""
        return ex.walk(self.values)

    @functools.cached_property
    def loads(self) -> list[Element]:
        return [expr for expr in self.expressions if isinstance(expr, Element)]

    @property
    def accesses(self) -> list[Element]:
        return self.loads

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def rewritten(self, rewriter: ex.Rewriter) -> Self:
        """With its own values rewritten."""
        return self

    def relocated(self, move: Callable[[Element], Element]) -> Self:
        """With each of its own accesses moved."""
        return self.rewritten(
            ex.Rewriter(rule=lambda expr: move(expr) if isinstance(expr, Element) else expr)
        )


class Compound(Statement):
    """A statement with others inside it."""

    body: tuple[Statement, ...]


class HostCall(Statement):
    """A step of a control program that enters Python, and writes `target`."""

    target: Buffer


@dataclass(frozen=True, eq=False)
class Assign(Statement):
    """`target = value` for every point of `axes`, in any order; the kinds differ in what `over` does.

    - map: there is no `over`.
    - reduce: the values along `over` are combined by `reducer`.
    - contract: a sum of `multiply(a, b)`, fit for the matrix unit.
    - scan: along the one variable of `over`, the target takes the running reduction.
    - scatter: `over` runs in C order, because its points may hit one element. With a `reducer` they
      combine with that element; without, the last wins.
    - sort: `over` is (k, j), and the target at k is the j of the k-th least value; ties keep their order.

    Where `resume` is positive, a reduction starts from what the target holds. `value` may read the
    target's buffer only at the target's own index. A contraction of 16-bit floats has their type as its
    `factor_dtype`: a matrix unit may round the factors to it.
    """

    target: Element
    value: Expr
    axes: tuple[Var, ...]
    kind: Kind = "map"
    reducer: str | None = None
    over: tuple[Var, ...] = ()
    resume: Int = 0
    location: Location | None = None
    factor_dtype: DType | None = None

    @functools.cached_property
    def variables(self) -> tuple[Var, ...]:
        return self.axes + self.over

    @property
    def reduces(self) -> bool:
        return self.kind in ("reduce", "contract")

    @property
    def neutral(self) -> ex.Constant:
        """What its reducer makes of no values."""
        return ex.constant(identity(self.reducer or "", self.value.dtype), self.value.dtype)

    @property
    def values(self) -> tuple[Expr, ...]:
        return self.value, *self.target.children

    @property
    def integers(self) -> tuple[Int, ...]:
        return self.resume, *(variable.size for variable in self.variables)

    @property
    def binds(self) -> tuple[Var, ...]:
        return self.variables

    @property
    def accesses(self) -> list[Element]:
        return [self.target, *self.loads]

    def rewritten(self, rewriter: ex.Rewriter) -> Self:
        target = self.target.rebuilt(rewriter, rewriter.integer)
        return self.replace(target=target, value=rewriter(self.value), resume=rewriter.integer(self.resume))

    def relocated(self, move: Callable[[Element], Element]) -> Self:
        moved = super().relocated(move)
        return moved.replace(target=move(moved.target))

    def reindexed(self, values: Substitution, variables: dict[Var, tuple[Var, ...]]) -> Assign:
        """With `values` substituted, and each of `variables` replaced by none, one or several."""
        axes, over = (
            tuple(new for old in group for new in variables.get(old, (old,)))
            for group in (self.axes, self.over)
        )
        return self.rewritten(ex.Rewriter(values)).replace(axes=axes, over=over)

    def renewed(self) -> Assign:
        """With variables of its own. No two stages may share one."""
        fresh = {old: Var(old.name, old.size) for old in self.variables}
        return self.reindexed(fresh, {old: (new,) for old, new in fresh.items()})


@dataclass(frozen=True, eq=False)
class Let(Statement):
    """Gives `variable` an int64 value for the statements that follow it in the same body."""

    variable: Var
    value: Expr
    location: Location | None = None

    @property
    def values(self) -> tuple[Expr, ...]:
        return (self.value,)

    @property
    def binds(self) -> tuple[Var, ...]:
        return (self.variable,)

    def rewritten(self, rewriter: ex.Rewriter) -> Self:
        return self.replace(value=rewriter(self.value))


@dataclass(frozen=True, eq=False)
class Check(Statement):
    """Ends the call with `failure` unless `valid` holds."""

    valid: Expr
    failure: Failure

    @property
    def values(self) -> tuple[Expr, ...]:
        return (self.valid,)

    def rewritten(self, rewriter: ex.Rewriter) -> Self:
        return self.replace(valid=rewriter(self.valid))


@dataclass(frozen=True, eq=False)
class Allocate(Statement):
    """Gives a buffer whose size isn't bounded room for `size` elements. What it held is lost."""

    buffer: Buffer
    size: Int

    @property
    def integers(self) -> tuple[Int, ...]:
        return (self.size,)

    def rewritten(self, rewriter: ex.Rewriter) -> Self:
        return self.replace(size=rewriter.integer(self.size))


@dataclass(frozen=True, eq=False)
class Loop(Compound):
    """`for variable in range(start, stop)`, in order, ending early if `proceed` is false before a run.

    The user's own loops have a `location`. Only they can run for long, so only they look out for Ctrl-C.
    """

    variable: Var
    start: Int
    stop: Int
    body: tuple[Statement, ...]
    proceed: Expr | None = None
    location: Location | None = None
    independent: bool = False

    @property
    def values(self) -> tuple[Expr, ...]:
        return () if self.proceed is None else (self.proceed,)

    @property
    def integers(self) -> tuple[Int, ...]:
        return self.start, self.stop

    @property
    def binds(self) -> tuple[Var, ...]:
        return (self.variable,)

    def rewritten(self, rewriter: ex.Rewriter) -> Self:
        start, stop = map(rewriter.integer, self.integers)
        return self.replace(start=start, stop=stop, proceed=self.proceed and rewriter(self.proceed))


@dataclass(frozen=True, eq=False)
class If(Compound):
    condition: Expr
    body: tuple[Statement, ...]

    @property
    def values(self) -> tuple[Expr, ...]:
        return (self.condition,)

    def rewritten(self, rewriter: ex.Rewriter) -> Self:
        return self.replace(condition=rewriter(self.condition))


@dataclass(frozen=True, eq=False)
class Nest(Compound):
    """Assignments that run point by point in one pass over `order`, whose last variable is the vector's.

    `prefetch` lists elements that will soon be needed, indexed by the same variables. A contraction
    is in a nest only to have one.
    """

    order: tuple[Var, ...]
    body: tuple[Assign, ...]
    prefetch: tuple[Element, ...] = ()

    @property
    def integers(self) -> tuple[Int, ...]:
        return tuple(element.address for element in self.prefetch)

    @property
    def binds(self) -> tuple[Var, ...]:
        return self.order


def walk(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, each before those inside it."""
    for statement in statements:
        yield statement
        if isinstance(statement, Compound):
            yield from walk(statement.body)


def assignments(statements: Iterable[Statement]) -> Iterator[Assign]:
    return (statement for statement in walk(statements) if isinstance(statement, Assign))


def transform(
    statements: Iterable[Statement], change: Callable[[Statement], Iterable[Statement]]
) -> tuple[Statement, ...]:
    """Each statement replaced by any number of others, innermost first."""
    inside_done = (
        s.replace(body=transform(s.body, change)) if isinstance(s, Compound) else s for s in statements
    )
    return tuple(new for statement in inside_done for new in change(statement))


def in_loops(
    variables: Sequence[Var], body: Sequence[Statement], independent: bool = False
) -> list[Statement]:
    """The body inside a loop for each variable, the first outermost."""
    for variable in reversed(variables):
        body = [Loop(variable, 0, variable.size, tuple(body), independent=independent)]
    return list(body)


def moved(statements: Iterable[Statement], buffers: dict[Buffer, Buffer]) -> tuple[Statement, ...]:
    """The statements, on other buffers of the same shapes."""

    def change(statement: Statement) -> list[Statement]:
        if isinstance(statement, Allocate):
            return [statement.replace(buffer=buffers.get(statement.buffer, statement.buffer))]
        return [statement.relocated(lambda e: Element(buffers.get(e.buffer, e.buffer), e.index))]

    return transform(statements, change)


def buffers_of(statements: Iterable[Statement]) -> list[Buffer]:
    """Every buffer that is touched, in order of first use."""
    touched = (
        [s.buffer] if isinstance(s, Allocate) else [e.buffer for e in reversed(s.accesses)]
        for s in walk(statements)
    )
    return list(dict.fromkeys(buffer for buffers in touched for buffer in buffers))


def written_by(statements: Iterable[Statement]) -> set[Buffer]:
    written = set()
    for statement in walk(statements):
        match statement:
            case Assign(target=Element(buffer)) | Allocate(buffer) | HostCall(target=buffer):
                written.add(buffer)
    return written


def read_by(statements: Iterable[Statement]) -> set[Buffer]:
    return {load.buffer for statement in walk(statements) for load in statement.loads}


def free_variables(statements: Iterable[Statement]) -> list[Var]:
    """The variables, oldest first, that the statements use and don't bind. Strides count."""
    used: set[Var] = set()
    bound: set[Var] = set()
    for statement in walk(statements):
        used = used.union(*map(sym.free, statement.integers), *(value.free for value in statement.values))
        used = used.union(*(sym.free(element.address) | element.free for element in statement.accesses))
        bound.update(statement.binds)
    return sorted(used - bound, key=lambda variable: variable.order)


def depends(later: Assign, earlier: Assign) -> bool:
    """Whether the two touch one buffer that either writes."""
    return any(access.buffer is earlier.target.buffer for access in later.accesses) or any(
        load.buffer is later.target.buffer for load in earlier.loads
    )
