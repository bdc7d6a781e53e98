"""Statements: what the tile, block and execute levels are made of."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tilewright.errors import Location
from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.symbolic import Int, Substitution, Var

Kind: TypeAlias = Literal["map", "reduce", "contract", "scan", "scatter"]


@dataclass(frozen=True, eq=False)
class Assign:
    """`target = value` for every point of `axes`, in any order; the kinds differ in what `over` does.

    - map: there is no `over`.
    - reduce: the values along `over` are combined by `reducer`.
    - contract: a sum of `multiply(a, b)`, fit for the matrix unit.
    - scan: along the one variable of `over`, the target takes the running reduction.
    - scatter: `over` runs in C order, because its points may hit one element. With a `reducer` they
      combine with that element; without, the last wins.

    Where `resume` is positive, a reduction starts from what the target holds. `value` may read the
    target's buffer only at the target's own index.
    """

    target: Element
    value: Expr
    axes: tuple[Var, ...]
    kind: Kind = "map"
    reducer: str | None = None
    over: tuple[Var, ...] = ()
    resume: Int = 0
    location: Location | None = None

    @property
    def variables(self) -> tuple[Var, ...]:
        return self.axes + self.over

    @property
    def reduces(self) -> bool:
        return self.kind in ("reduce", "contract")

    @functools.cached_property
    def expressions(self) -> list[Expr]:
        """Everything that is computed, operands first."""
        return ex.walk([self.value, *self.target.children])

    @functools.cached_property
    def loads(self) -> list[Element]:
        return [expr for expr in self.expressions if isinstance(expr, Element)]

    @property
    def accesses(self) -> list[Element]:
        return [self.target, *self.loads]

    def replace(self, **changes: object) -> Assign:
        return dataclasses.replace(self, **changes)  # type: ignore[arg-type]

    def rewritten(self, rewriter: ex.Rewriter) -> Assign:
        """With its value, and its target's index, rewritten."""
        return self.replace(
            target=self.target.rebuilt(rewriter, rewriter.integer), value=rewriter(self.value)
        )

    def reindexed(self, values: Substitution, variables: dict[Var, tuple[Var, ...]]) -> Assign:
        """With `values` substituted, and each of `variables` replaced by none, one or several."""
        axes, over = (
            tuple(new for old in group for new in variables.get(old, (old,)))
            for group in (self.axes, self.over)
        )
        return self.rewritten(ex.Rewriter(values)).replace(axes=axes, over=over)

    def relocated(self, move: Callable[[Element], Element]) -> Assign:
        """With every access, the target too, moved."""
        moved = self.rewritten(
            ex.Rewriter(rule=lambda expr: move(expr) if isinstance(expr, Element) else expr)
        )
        return moved.replace(target=move(moved.target))


@dataclass(frozen=True, eq=False)
class Loop:
    """`for variable in range(start, stop)`, in order."""

    variable: Var
    start: Int
    stop: Int
    body: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Nest:
    """Assignments that run point by point in one pass over `order`, whose last variable is the vector's.

    `prefetch` lists elements that will soon be needed, indexed by the same variables.
    """

    order: tuple[Var, ...]
    body: tuple[Assign, ...]
    prefetch: tuple[Element, ...] = ()


Statement: TypeAlias = Assign | Loop | Nest


def assignments(statements: Iterable[Statement]) -> Iterator[Assign]:
    for statement in statements:
        if isinstance(statement, Assign):
            yield statement
        else:
            yield from assignments(statement.body)


def map_assignments(
    statements: Iterable[Statement], change: Callable[[Assign], Iterable[Statement]]
) -> tuple[Statement, ...]:
    """The statements, with each assignment replaced by any number of others."""
    result: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Assign):
            result += change(statement)
        else:
            result.append(dataclasses.replace(statement, body=map_assignments(statement.body, change)))  # type: ignore[arg-type]
    return tuple(result)


def buffers_of(statements: Iterable[Statement]) -> list[Buffer]:
    """Every buffer that is touched, in order of first use."""
    return list(
        dict.fromkeys(access.buffer for a in assignments(statements) for access in (*a.loads, a.target))
    )


def written_by(statements: Iterable[Statement]) -> set[Buffer]:
    return {assign.target.buffer for assign in assignments(statements)}


def read_by(statements: Iterable[Statement]) -> set[Buffer]:
    return {load.buffer for assign in assignments(statements) for load in assign.loads}


def depends(later: Assign, earlier: Assign) -> bool:
    """Whether the two touch one buffer that either writes."""
    return any(access.buffer is earlier.target.buffer for access in later.accesses) or any(
        load.buffer is later.target.buffer for load in earlier.loads
    )
