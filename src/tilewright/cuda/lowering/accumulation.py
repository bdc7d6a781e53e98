"""Lets `total = total * scale + a @ b` add onto `total` inside the tensor cores."""

from collections.abc import Sequence

from tilewright.ir import expressions as ex
from tilewright.ir.expressions import Apply, Element
from tilewright.ir.statements import Assign, Compound, Statement, buffers_of, written_by
from tilewright.passes.stages.allocation import touches


def accumulate_in_place(body: Sequence[Statement]) -> tuple[Statement, ...]:
    counts = touches(body)

    def visit(statements: Sequence[Statement]) -> tuple[Statement, ...]:
        result: list[Statement] = []
        for statement in statements:
            if isinstance(statement, Compound):
                statement = statement.replace(body=visit(statement.body))
            product = result[-1] if result else None
            is_passed_on = (
                isinstance(product, Assign)
                and (product.kind, product.resume, product.target.buffer.space) == ("contract", 0, "local")
                and counts[product.target.buffer] == 2
            )
            if isinstance(product, Assign) and is_passed_on and (merged := _merged(product, statement)):
                result[-1:] = merged
            else:
                result.append(statement)
        return tuple(result)

    return visit(body)


def _merged(product: Assign, update: Statement) -> list[Statement]:
    if not isinstance(update, Assign) or update.kind != "map" or update.target.buffer.space != "local":
        return []
    match update.value:
        case Apply("add", (Element(product.target.buffer) as term, rest) | (rest, Element() as term)):
            pass
        case Apply("multiply_add", (a, b, Element() as term)):
            rest = ex.apply("multiply", a, b)
        case _:
            return []
    start = update.replace(value=rest)
    same = dict(zip(term.index, product.target.index, strict=False))
    is_whole = set(same) - {0} == set(update.axes) and {same[v] for v in update.axes} == set(product.axes)
    if (
        term.buffer is not product.target.buffer
        or not is_whole
        or any(axis.size != getattr(same[axis], "size", None) for axis in update.axes)
        or term.buffer in buffers_of([start])
        or not written_by([start]).isdisjoint(buffers_of([product]))
    ):
        return []
    target = update.target.substituted({axis: same[axis] for axis in update.axes})
    return [start, product.replace(target=target, resume=1)]
