"""How many warps a block gets, and how many tiles of its factors are on their way at once."""

from tilewright.cuda.codegen.placement import Placement
from tilewright.cuda.sizes import CHUNK, GROUP, GROUP_SUMS
from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer

WARP, POINTS_PER_THREAD, MOST_WARPS = 32, 16, 16
MOST_STAGES = 4


def warps(placement: Placement) -> int:
    shapes = placement.shapes.items()
    if sums := [shape.points(stage.axes) for stage, shape in shapes if shape.is_dot]:
        return GROUP * (2 if max(sums) >= 2 * GROUP_SUMS else 1)
    points = max((shape.points(stage.variables) for stage, shape in shapes), default=1)
    each = POINTS_PER_THREAD * (2 if points > CHUNK else 1)
    return min(max(points // (WARP * each), min(points // (2 * WARP), GROUP), 1), MOST_WARPS)


def sharers(warps: int) -> int:
    """One group of warps leaves the tensor cores idle while it does anything else, so two should fit."""
    return 2 if warps <= GROUP else 1


def stages(placement: Placement, shared_bytes: int) -> int:
    """As many as there is room for. Whoever compiles takes fewer if they don't fit after all."""
    moving = [
        sum(
            shape.points(load.free) * load.dtype.itemsize
            for load in stage.loads
            if load.buffer not in placement.registers
        )
        for stage, shape in placement.shapes.items()
        if shape.is_dot
    ]
    # Where one product feeds another, both are in one loop, and so is a tile that stays for all of it.
    step = max(moving, default=0) * (2 if multiplies_weights(placement) else 1)
    room = shared_bytes - step // 2 * multiplies_weights(placement)
    room -= shared_bytes - shared_bytes // sharers(warps(placement))
    return max(1, min(MOST_STAGES, room // max(1, step)))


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
