"""A long scan in three stages that many cores can share."""

from tilewright.cuda.sizes import CHUNK
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var
from tilewright.passes.stages import access

# One core does a shorter row in the time of the two further launches. More rows fill the machine anyway.
SHORTEST_SHARED, MOST_ROWS = 8 * CHUNK, 64


def is_long(scan: Assign) -> bool:
    return access.points(scan.over) >= SHORTEST_SHARED and access.points(scan.axes) <= MOST_ROWS


def in_parts(scan: Assign) -> list[Assign]:
    """Scans each part, then the parts' totals, and combines the two."""
    (along,), dtype, reducer = scan.over, scan.value.dtype, scan.reducer or ""
    part, point = Var("part", sym.ceil_divide(along.size, CHUNK)), Var(along.name, CHUNK)
    rows, nothing = tuple(axis.size for axis in scan.axes), scan.neutral
    inner = Buffer("running", "workspace", dtype, (*rows, part.size, CHUNK))
    outer = Buffer("before", "workspace", dtype, (*rows, part.size))

    # The last part repeats the last element, and nothing reads what follows from that.
    value = ex.substitute(scan.value, {along: sym.minimum(CHUNK * part + point, along.size - 1)})
    previous = Element(inner, (*scan.axes, sym.maximum(part - 1, 0), CHUNK - 1))
    total = ex.apply("where", ex.non_negative(part - 1), previous, nothing)
    before, own = Element(outer, (*scan.axes, along // CHUNK)), (*scan.axes, along // CHUNK, along % CHUNK)
    stages = (
        scan.replace(
            target=Element(inner, (*scan.axes, part, point)),
            value=value,
            axes=(*scan.axes, part),
            over=(point,),
        ),
        scan.replace(target=Element(outer, (*scan.axes, part)), value=total, over=(part,)),
        Assign(
            scan.target,
            ex.apply(reducer, before, Element(inner, own)),
            scan.variables,
            location=scan.location,
        ),
    )
    return [stage.renewed() for stage in stages]
