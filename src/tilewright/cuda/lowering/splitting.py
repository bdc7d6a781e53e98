"""Splits a float32 factor into its bfloat16 parts once, where many tiles would each do so."""

from tilewright.cuda import factors
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BF16, F32
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.passes.stages import access

# It repays a launch from this many multiply-adds, and a pass over the factor from this many uses of each.
LEAST_PRODUCTS, LEAST_USES = 1 << 29, 512


def with_split_factors(contraction: Assign) -> list[Assign]:
    is_large = access.points(contraction.variables) >= LEAST_PRODUCTS and all(
        access.own_variables(contraction)
    )
    types = factors.factor_types(contraction)
    if not is_large or not {F32, BF16}.issuperset(types):
        return [contraction]
    stages, sides = [], []
    for factor, dtype, other in zip(access.factors(contraction), types, types[::-1], strict=True):
        own = tuple(access.used(factor, contraction))
        uses = access.points(v for v in contraction.axes if v not in own)
        # The windows of a convolution overlap, and would be stored many times over.
        loads = (load for load in contraction.loads if load.free <= factor.free)
        is_compact = any(4 * access.points(own) <= load.buffer.typical_bytes for load in loads)
        if dtype == F32 and uses >= LEAST_USES and is_compact:
            buffer = Buffer(
                "parts", "workspace", BF16, (3, *(sym.maximum(0, v.size) for v in own)), is_split=True
            )
            places = [Element(buffer, (place, *own)) for place in range(3)]
            for place, part in zip(places, factors.split(factor, other), strict=True):
                stages.append(Assign(place, part, own, location=contraction.location).renewed())
            factor = factors.joined(places)
        sides.append(factor)
    return [*stages, contraction.replace(value=ex.apply("multiply", *sides))]
