"""Rewrites stages, before they are fused, into forms that many threads can share."""

from collections.abc import Iterator, Sequence

from tilewright.cuda.lowering.sorting import without_sort
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign, Compound, Statement
from tilewright.passes.narrowing import narrow_factors


def for_gpu(body: Sequence[Statement]) -> tuple[Statement, ...]:
    return narrow_factors(tuple(_rewritten(body)))


def _rewritten(body: Sequence[Statement]) -> Iterator[Statement]:
    for previous, statement in zip((None, *body), body, strict=False):
        if isinstance(statement, Compound):
            yield statement.replace(body=tuple(_rewritten(statement.body)))
        elif isinstance(statement, Assign) and statement.kind == "sort":
            yield from without_sort(statement)
        elif isinstance(statement, Assign) and _last_is_greatest(statement, previous):
            yield statement.replace(reducer="maximum")
        else:
            yield statement


def _last_is_greatest(scatter: Assign, previous: Statement | None) -> bool:
    """Whether it writes rising values over a fill that is below them all, so that order doesn't matter."""
    if scatter.kind != "scatter" or scatter.reducer or len(scatter.over) > 1:
        return False
    match previous, scatter.value:
        case Assign(target, ex.Constant(value=fill), axes, "map"), ex.Index(value):
            is_whole = target.index == axes and tuple(axis.size for axis in axes) == target.buffer.shape
            rises = sym.coefficient(value, scatter.over[0]) == 1 and sym.at_most(int(fill), value)
            return target.buffer is scatter.target.buffer and is_whole and rises
    return False
