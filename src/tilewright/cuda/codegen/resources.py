"""How many warps a block gets, and how many tiles of its factors are on their way at once."""

from tilewright.cuda import factors
from tilewright.cuda.codegen.placement import Placement
from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.passes import access

WARP, POINTS_PER_THREAD, MOST_WARPS = 32, 16, 16
# Four warps drive the tensor cores together. A second such group pays from this many sums.
GROUP, SUMS_FOR_TWO_GROUPS = 4, 128 * 128
MOST_STAGES = 4


def warps(placement: Placement) -> int:
    shapes = placement.shapes.items()
    if sums := [shape.points(stage.axes) for stage, shape in shapes if shape.is_dot]:
        return GROUP * (2 if max(sums) >= SUMS_FOR_TWO_GROUPS else 1)
    points = max((shape.points(stage.variables) for stage, shape in shapes), default=1)
    return min(max(points // (WARP * POINTS_PER_THREAD), min(points // (2 * WARP), GROUP), 1), MOST_WARPS)


def stages(placement: Placement, shared_bytes: int) -> int:
    """As many as the largest factors leave room for. Whoever compiles takes fewer if they don't fit."""
    sizes = [
        sum(
            shape.points(factor.free) * factors.narrowest(factor, stage)[1].itemsize
            for factor in access.factors(stage)
            if any(
                isinstance(e, ex.Element) and e.buffer not in placement.registers for e in ex.walk([factor])
            )
        )
        for stage, shape in placement.shapes.items()
        if shape.is_dot
    ]
    return max(1, min(MOST_STAGES, shared_bytes // max(1, *sizes))) if sizes else MOST_STAGES


def multiplies_weights(placement: Placement) -> bool:
    """Whether its exponentials are a softmax's on their way into a product, where denormals add nothing."""
    weights: set[Buffer] = set()
    for stage, shape in placement.shapes.items():
        reads_weights = any(load.buffer in weights for load in stage.loads)
        if shape.is_dot and reads_weights:
            return True
        operators = {expr.operator for expr in stage.expressions if isinstance(expr, ex.Apply)}
        if stage.kind == "map" and (reads_weights or "exp_of_non_positive" in operators):
            weights.add(stage.target.buffer)
    return False
