"""Keeps indices linear across reshapes."""

from collections import defaultdict
from collections.abc import Iterable

from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Allocate, Assign, Statement, transform, walk
from tilewright.ir.symbolic import Int, Var


def undo_reshapes(body: Iterable[Statement]) -> tuple[Statement, ...]:
    return _split_dimensions(transform(body, lambda s: [split_axes(s) if isinstance(s, Assign) else s]))


def split_axes(stage: Assign) -> Assign:
    """Splits axes that a reshape divides, so that indices are linear and vectors can be loaded whole."""
    for expr in (stage.target, *stage.expressions):
        for quotient in (atom for integer in expr.integers for atom in sym.atoms(integer)):
            if not isinstance(quotient, sym.Quotient):
                continue
            step = quotient.right
            for axis in stage.axes if stage.kind in ("scan", "sort") else stage.variables:
                if (
                    axis.size != step
                    and _divides(step, axis.size)
                    and sym.coefficient(quotient.left, axis) in (1, -1)
                ):
                    high, low = sym.Var(axis.name, axis.size // step), sym.Var(axis.name, step)
                    return split_axes(stage.reindexed({axis: high * step + low}, {axis: (high, low)}))
    return stage


def _divides(step: Int, size: Int) -> bool:
    if isinstance(step, int):
        return sym.known_divisor(size) % step == 0
    return isinstance(step, Var) and sym.coefficient(size, step) is not None and size % step == 0


def _split_dimensions(body: tuple[Statement, ...]) -> tuple[Statement, ...]:
    """Gives an intermediate the dimensions that all its stages see in it, so they can fuse along each."""
    seen: dict[Buffer, set[tuple[tuple[Int, ...], ...]]] = defaultdict(set)
    for statement in walk(body):
        for element in statement.accesses:
            if element.buffer.space == "workspace" and element.buffer.strides is None:
                pairs = zip(element.index, element.buffer.shape, strict=False)
                seen[element.buffer].add(tuple(_sizes(entry, size, statement) for entry, size in pairs))
    allocated = {statement.buffer for statement in walk(body) if isinstance(statement, Allocate)}
    splits, finer = {}, {}
    for buffer, views in seen.items():
        agreed = [sizes[0] if len(set(sizes)) == 1 else () for sizes in zip(*views, strict=False)]
        if any(len(sizes) > 1 for sizes in agreed) and buffer not in allocated:
            splits[buffer] = [len(sizes) > 1 for sizes in agreed]
            shape = (n for sizes, size in zip(agreed, buffer.shape, strict=True) for n in sizes or [size])
            finer[buffer] = Buffer(buffer.name, buffer.space, buffer.dtype, tuple(shape))

    def move(element: Element) -> Element:
        if element.buffer not in finer:
            return element
        pairs = zip(element.index, splits[element.buffer], strict=True)
        index = (digit for entry, splits in pairs for digit in (_digits(entry) if splits else [entry]))
        return Element(finer[element.buffer], tuple(index))

    return transform(body, lambda s: [s.relocated(move) if any(e.buffer in finer for e in s.accesses) else s])


def _digits(entry: Int) -> list[Var]:
    """The variables of which the entry is the number in C order, if there are such."""
    digits: list[Var] = []
    place: Int = 1
    while entry != 0:
        found = (v for v in sym.free(entry) if v.extent is not None and sym.coefficient(entry, v) == place)
        if (digit := max(found, key=lambda variable: variable.order, default=None)) is None:
            return []
        digits, entry, place = [digit, *digits], entry - digit * place, place * digit.size
    return digits


def _sizes(entry: Int, size: Int, statement: Statement) -> tuple[Int, ...]:
    """Those of the entry's digits, if the statement runs through the whole dimension with several."""
    digits = _digits(entry) if isinstance(entry, sym.Sum) and isinstance(statement, Assign) else []
    sizes = tuple(digit.size for digit in digits)
    return sizes if set(digits) <= set(statement.binds) and sym.product(sizes) == size else ()
