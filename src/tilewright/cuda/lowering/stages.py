"""Rewrites stages, before they are fused, into forms that many threads can share."""

from collections.abc import Iterator, Sequence

from tilewright.cuda.lowering import scans, scatters
from tilewright.cuda.lowering.sorting import without_sort
from tilewright.cuda.lowering.splitting import with_split_factors
from tilewright.ir.statements import Assign, Compound, Statement
from tilewright.passes.stages.narrowing import narrow_factors


def for_gpu(body: Sequence[Statement], is_fast: bool) -> tuple[Statement, ...]:
    return narrow_factors(tuple(_rewritten(body, is_fast)))


def _rewritten(body: Sequence[Statement], is_fast: bool) -> Iterator[Statement]:
    for previous, statement in zip((None, *body), body, strict=False):
        match statement:
            case Compound(body=inside):
                yield statement.replace(body=tuple(_rewritten(inside, is_fast)))
            case Assign(kind="sort"):
                yield from without_sort(statement)
            case Assign(kind="scan") if scans.is_long(statement):
                yield from scans.in_parts(statement)
            case Assign(kind="scatter"):
                yield from scatters.unordered(statement, previous)
            case Assign(kind="contract") if not is_fast:
                yield from with_split_factors(statement)
            case _:
                yield statement
