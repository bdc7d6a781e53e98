"""Splits branches into single guarded statements, and joins those again once flags stand between them.

A flag that is set and waited for on every path can then order any two instructions, wherever they were.
"""

import itertools
from collections.abc import Iterator

from tilewright.ir import expressions as ex
from tilewright.ir.dtypes import I64
from tilewright.ir.statements import Compound, If, Let, Statement, transform
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import Body, Register
from tilewright.npu.scheduling.dependencies import accesses, written


def split(body: Body) -> Body:
    return transform(body, lambda statement: _pieces(statement) if isinstance(statement, If) else [statement])


def is_arithmetic(statement: Statement) -> bool:
    """Whether it only names a number that is safe to work out on any path."""
    return isinstance(statement, Let) and not _reads_memory(statement.value)


def _reads_memory(value: ex.Expr) -> bool:
    return any(isinstance(expr, ex.Element | ex.Guarded) for expr in ex.walk([value]))


def _pieces(branch: If) -> Iterator[Statement]:
    """A scalar that can only be read on this path stays in one piece with all that uses it."""
    if isinstance(branch.condition, ex.Constant):
        yield from branch.body if branch.condition.value else ()
        return
    if _reads_memory(branch.condition):
        yield Let(taken := Var("taken", 2), ex.cast(branch.condition, I64))
        branch = branch.replace(condition=ex.non_negative(taken - 1))
    last_use = {access.storage: place for place, s in enumerate(branch.body) for access in accesses(s)}
    piece: list[Statement] = []
    end = 0
    for place, statement in enumerate(branch.body):
        if is_arithmetic(statement) and not piece:
            yield statement
            continue
        piece.append(statement)
        names = (name for name in written([statement]) if isinstance(name, Var | Register))
        end = max(end, place, *(last_use[name] for name in names))
        if place == end:
            yield branch.replace(body=tuple(piece))
            piece = []


def joined(body: Body) -> Body:
    result: list[Statement] = []
    for condition, run in itertools.groupby(body, lambda s: s.condition if isinstance(s, If) else None):
        statements = tuple(run)
        if condition is None:
            result += [s.replace(body=joined(s.body)) if isinstance(s, Compound) else s for s in statements]
        else:
            result.append(
                If(
                    condition,
                    joined(tuple(s for part in statements if isinstance(part, If) for s in part.body)),
                )
            )
    return tuple(result)
