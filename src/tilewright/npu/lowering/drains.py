"""L0C can round its sums to 16 bits as it stores them, which spares the vector cores a pass."""

from collections.abc import Sequence

from tilewright.ir.dtypes import BF16, F16, F32
from tilewright.ir.expressions import Apply, Element
from tilewright.ir.statements import Assign, Statement
from tilewright.ir.symbolic import Var
from tilewright.npu.lowering.contractions import is_matrix
from tilewright.passes.stages.allocation import touches


def rounded_load(stage: Statement) -> Element | None:
    """The float32 element that a map only rounds."""
    match stage:
        case Assign(value=Apply("cast", (Element() as source,), dtype), kind="map") if dtype in (F16, BF16):
            return source if source.dtype == F32 else None
    return None


def rounding_on_the_way_out(body: Sequence[Statement]) -> tuple[Statement, ...]:
    """A contraction takes over the map that follows it, if that only rounds the whole of its result."""
    counts, result = touches(body), list[Statement]()
    for stage in body:
        product, source = result[-1] if result else None, rounded_load(stage)
        if (
            isinstance(product, Assign)
            and isinstance(stage, Assign)
            and source
            and product.kind == "contract"
        ):
            is_own = source.buffer.space == "local" and counts[source.buffer] == 2
            if is_own and (target := _target_for(product, stage, source)):
                result[-1] = product.replace(target=target)
                continue
        result.append(stage)
    return tuple(result)


def _target_for(product: Assign, rounding: Assign, source: Element) -> Element | None:
    """The map's target, in the contraction's variables."""
    if source.buffer is not product.target.buffer:
        return None
    pairs = zip(source.index, product.target.index, strict=True)
    same = {theirs: ours for theirs, ours in pairs if isinstance(theirs, Var) and isinstance(ours, Var)}
    covers = set(same) == set(rounding.axes) and all(
        theirs.size == ours.size for theirs, ours in same.items()
    )
    units = {variable: 0 for variable in product.axes if variable.size == 1}
    if not covers or source.substituted(same).substituted(units) is not product.target.substituted(units):
        return None
    target = rounding.target.substituted(same)
    return target if is_matrix(target, product.axes[-2:], product.axes[-1:]) else None
