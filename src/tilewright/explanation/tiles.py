"""How a kernel cuts its work, read from the kernel itself."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.formulas import ENDLESS
from tilewright.ir.levels import Kernel
from tilewright.ir.statements import Assign, Loop, assignments, walk
from tilewright.ir.symbolic import Int, Var
from tilewright.passes.stages.access import LARGEST_PADDED


class Cut(NamedTuple):
    """So many `pieces` of `size`, along a dimension of a buffer. `how` says how they run."""

    how: str
    pieces: str
    size: str = ""
    length: str = ""
    along: str = ""


class Touched(NamedTuple):
    buffer: Buffer
    tile: str
    whole: str


def size_text(size: Int) -> str:
    """A size that depends on values, or is a long formula, is shown by its likely value."""
    is_plain = isinstance(size, int) or (
        len(str(size)) <= 16 and not any(v.from_data for v in sym.free(size))
    )
    return str(size) if is_plain else likely(size)


def likely(size: Int) -> str:
    return "~" * isinstance(size, sym.Sym) + str(sym.typical(size))


def shape_text(shape: Iterable[Int]) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(size_text, shape)) or "scalar"


def tile_shape(element: Element, stage: Assign) -> tuple[Int, ...]:
    """The part of its buffer that one full tile of the stage spans."""

    def extent(entry: Int, size: Int) -> Int:
        moving = sym.split(entry, stage.variables)[1]
        low, high = sym.bounds(moving)
        if high - low < min(sym.most(size), LARGEST_PADDED):
            return int(high - low) + 1
        return moving.size if isinstance(moving, Var) else size

    return tuple(map(extent, element.index, element.buffer.shape))


def cuts(kernel: Kernel) -> Iterator[Cut]:
    for variable in kernel.grid:
        yield _cut("in parallel", variable, variable.size, kernel)
    for loop in (statement for statement in walk(kernel.body) if isinstance(statement, Loop)):
        yield _cut("in turn" if loop.location else "streamed", loop.variable, loop.stop - loop.start, kernel)


def _cut(how: str, variable: Var, count: Int, kernel: Kernel) -> Cut:
    found = [
        (element.buffer, dimension, step)
        for stage in assignments(kernel.body)
        for element in stage.accesses
        for dimension, entry in enumerate(element.index)
        if element.buffer.space != "local" and (step := sym.coefficient(entry, variable)) not in (0, None)
    ]
    pieces = "any number" if count == ENDLESS else likely(count)
    if not found:
        return Cut(how, pieces)
    buffer, dimension, step = max(
        found, key=lambda each: (each[0].space == "argument", each[0].typical_bytes)
    )
    return Cut(
        how,
        pieces,
        size_text(step).lstrip("-"),
        size_text(buffer.shape[dimension]),
        f"axis {dimension} of {buffer.name}",
    )


def touched(kernel: Kernel) -> list[Touched]:
    """Each buffer, with the largest part of it that a statement takes at once."""
    shapes: dict[Buffer, list[tuple[Int, ...]]] = {}
    for stage in assignments(kernel.body):
        for element in reversed(stage.accesses):
            shapes.setdefault(element.buffer, []).append(tile_shape(element, stage))
    return [
        Touched(
            b, shape_text(max(seen, key=lambda shape: sym.typical(sym.product(shape)))), shape_text(b.shape)
        )
        for b, seen in shapes.items()
    ]
