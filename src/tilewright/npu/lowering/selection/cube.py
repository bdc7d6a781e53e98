"""Instructions for a contraction: global memory to L1, to L0A and L0B, through the cube to L0C, and back."""

from dataclasses import replace

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, If
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.isa import Region, Tile, Window, new_window
from tilewright.npu.lowering.contractions import operands
from tilewright.npu.lowering.cube_tiles import CubeTiles
from tilewright.npu.lowering.selection.code import Code


class _Piece:
    """One of the pieces that `length` is cut into. `counters` is empty if there is just one."""

    def __init__(self, length: Int, size: int) -> None:
        whole = sym.most(length) <= size and sym.at_most(1, length)
        self.counters = () if whole else (Var("step", sym.ceil_divide(length, size)),)
        self.start: Int = sym.total(self.counters) * size
        even = sym.known_divisor(length) % size == 0
        self.length = length if whole else size if even else sym.minimum(size, length - self.start)


def select_contraction(stage: Assign, tiles: CubeTiles, code: Code) -> None:
    """The target may be narrower than the sums, which are then rounded on their way out."""
    code.location = stage.location
    stage = stage.reindexed(
        dict.fromkeys(units := [v for v in stage.variables if v.size == 1], 0), dict.fromkeys(units, ())
    )
    (*batch, row, column), (*outer, depth) = stage.axes, stage.over
    left, right = operands(stage)
    assert isinstance(left, Element) and isinstance(right, Element)
    m, n, k = _Piece(row.size, tiles.rows), _Piece(column.size, tiles.columns), _Piece(depth.size, tiles.held)
    step, whole = _Piece(k.length, tiles.depth), _Piece(depth.size, sym.most(depth.size))
    keeps_left = tiles.keeps_left and bool(n.counters) and not outer and not whole.counters

    def loaded(factor: Element, pieces: dict[Var, _Piece]) -> Window:
        """The assembler wants room in L1 for all of a last step, however short that is."""
        region = _region(factor, pieces)
        room = (
            sym.round_up(sym.most(p.length), sym.most(step.length) if v is depth else 1)
            for v, p in pieces.items()
        )
        tile = Tile.holding(factor.buffer.name, "L1", factor.dtype, *room)
        return code.emit(
            "load", replace(tile, transposed=region.strides[1] != 1).window(*region.shape), region
        )

    code.forget([stage.target.buffer])
    with code.over([*batch, *m.counters], independent=True):
        kept = loaded(left, {row: m, depth: whole}) if keeps_left else None
        with code.over(n.counters, independent=True):
            sums = new_window("sums", stage.value.dtype, m.length, n.length, "L0C")
            with code.over([*outer, *k.counters]):
                a, start = (kept, k.start) if kept else (loaded(left, {row: m, depth: k}), 0)
                b = loaded(right, {depth: k, column: n})
                with code.over(step.counters):
                    a = a.tile.window(m.length, step.length, 0, start + step.start)
                    b = b.tile.window(step.length, n.length, step.start)
                    _multiply(sums, a, b, sym.total([*outer, *k.counters, *step.counters]), code)
            code.emit("drain", _region(stage.target, {row: m, column: n}), sums)


def _region(element: Element, pieces: dict[Var, _Piece]) -> Region:
    offset = sym.substitute(element.address, {variable: piece.start for variable, piece in pieces.items()})
    strides = tuple(step for variable in pieces if (step := element.step(variable)) is not None)
    return Region(element.buffer, offset, tuple(piece.length for piece in pieces.values()), strides)


def _multiply(sums: Window, left: Window, right: Window, earlier_steps: Int, code: Code) -> None:
    a = code.emit("extract", new_window("left", left.dtype, *left.shape, "L0A"), left)
    b = code.emit("extract", new_window("right", right.dtype, *right.shape, "L0B"), right)
    if earlier_steps == 0:
        code.emit("matmul", sums, a, b)
        return
    with code.inside(If(ex.non_negative(-earlier_steps), ())):
        code.emit("matmul", sums, a, b)
    with code.inside(If(ex.non_negative(earlier_steps - 1), ())):
        code.emit("matmul_add", sums, sums, a, b)
