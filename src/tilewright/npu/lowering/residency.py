"""Finds the locals that can stay in UB. The others are scratch, in global memory.

A local stays if only the vector core touches it, and always as a window at a known, aligned place.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Compound, Nest, Statement
from tilewright.ir.symbolic import Var
from tilewright.npu.isa import BLOCK_BYTES


@dataclass(frozen=True)
class Residence:
    """The shape of a local's tile, and the distance between its rows in the local's own addresses."""

    rows: int
    columns: int
    stride: int

    def place(self, element: Element, variables: Iterable[Var], half: Var) -> tuple[int, int]:
        """The row and column of a window's first element."""
        return divmod(sym.static(_start(element, variables, half)), self.stride)


@dataclass(frozen=True)
class _Visit:
    element: Element
    variables: tuple[Var, ...]


def residents(body: Iterable[Statement], half: Var, most_bytes: int) -> dict[Buffer, Residence]:
    """Each of a mixed block's vector cores holds only its own `half`."""
    visits: dict[Buffer, list[_Visit]] = defaultdict(list)
    barred: set[Buffer] = set()

    def search(statements: Iterable[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Nest):
                (stage,) = statement.body
                for element in stage.accesses:
                    variables = tuple(variable for variable in statement.order if variable in element.free)
                    visits[element.buffer].append(_Visit(element, variables))
                    if len(variables) == 2:
                        # Copies of looked-up rows read their positions as they go.
                        barred.update(e.buffer for e in ex.walk(element.children) if isinstance(e, Element))
                continue
            barred.update(element.buffer for element in statement.accesses)
            search(statement.body if isinstance(statement, Compound) else ())

    search(body)
    found = {
        b: _residence(seen, half) for b, seen in visits.items() if b.space == "local" and b not in barred
    }
    return {b: at for b, at in found.items() if at and at.rows * at.columns * b.dtype.itemsize <= most_bytes}


def _start(element: Element, variables: Iterable[Var], half: Var) -> sym.Int:
    return sym.substitute(element.address, dict.fromkeys((*variables, half), 0))


def _residence(visits: list[_Visit], half: Var) -> Residence | None:
    strides = {visit.element.step(visit.variables[0]) for visit in visits if len(visit.variables) == 2}
    stride = strides.pop() if strides else sym.LARGEST_SIZE
    if strides or not isinstance(stride, int) or stride <= 0:
        return None
    rows = columns = 1
    for visit in visits:
        element, variables = visit.element, visit.variables
        start = _start(element, variables, half)
        if not isinstance(start, int) or (variables and element.step(variables[-1]) != 1):
            return None
        row, column = divmod(start, stride)
        height, width = (1, 1, *(sym.most(variable.size) for variable in variables))[-2:]
        if column + width > stride or (variables and column * element.dtype.itemsize % BLOCK_BYTES):
            return None
        rows, columns = max(rows, row + height), max(columns, column + width)
    return Residence(rows, columns, stride)
