"""Stores in 16 bits what only 16-bit contractions read, for a matrix unit that takes such factors."""

from collections import defaultdict
from collections.abc import Sequence

from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import DType
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Statement, transform, walk


def narrow_factors(body: Sequence[Statement]) -> tuple[Statement, ...]:
    wanted: dict[Buffer, set[DType | None]] = defaultdict(set)
    for statement in walk(body):
        stage = statement if isinstance(statement, Assign) else None
        factors = stage.value.children if stage and stage.kind == "contract" else ()
        computed = ex.walk(factor for factor in factors if not isinstance(factor, Element))
        for load in statement.loads:
            is_factor = stage and load in factors and load not in computed
            wanted[load.buffer].add(stage.factor_dtype if stage and is_factor else None)
        if stage and stage.kind != "map":
            wanted[stage.target.buffer].add(None)
    narrow = {
        buffer: Buffer(buffer.name, buffer.space, dtype, buffer.shape, buffer.strides)
        for buffer, (dtype, *others) in wanted.items()
        if buffer.space == "workspace" and not others and dtype is not None and dtype != buffer.dtype
    }

    def widened(expr: ex.Expr) -> ex.Expr:
        if isinstance(expr, Element) and expr.buffer in narrow:
            return ex.cast(Element(narrow[expr.buffer], expr.index), expr.dtype)
        return expr

    def change(stage: Statement) -> list[Statement]:
        if not isinstance(stage, Assign):
            return [stage]
        stage = stage.rewritten(ex.Rewriter(rule=widened))
        if buffer := narrow.get(stage.target.buffer):
            target = Element(buffer, stage.target.index)
            return [stage.replace(target=target, value=ex.cast(stage.value, buffer.dtype))]
        return [stage]

    return transform(body, change) if narrow else tuple(body)
