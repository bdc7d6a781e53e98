"""What the matrix routines all do with their sums."""

from tilewright.cpu.llvm.builder import Function, Value, Variable
from tilewright.ir.dtypes import I16, I32


def multiply_add(a: Value, b: Value, c: Value) -> Value:
    return a.code.intrinsic("fmuladd", a, b, c) if a.dtype.kind == "f" else a * b + c


def add_pairs(a: Value, b: Value, total: Value) -> Value:
    """Each lane of `a` and `b` is two int16. LLVM knows this as one multiply-add instruction."""
    halves = 2 * a.lanes
    products = a.view(I16, halves).to(I32) * b.view(I16, halves).to(I32)
    return products.shuffle(range(0, halves, 2)) + products.shuffle(range(1, halves, 2)) + total


def first_lanes(code: Function, count: Value, lanes: int) -> Value:
    return code.lane_numbers(I32, lanes) < count.to(I32)


def store_sums(cells: list[tuple[Value, Variable]], resume: Value, count: Value | None = None) -> None:
    """Stores each sum at its address, on top of what is there if `resume` is positive.

    With a `count`, only so many lanes are stored. They go in pieces, as a masked store is slow on some CPUs.
    """
    if not cells:
        return
    code, sample = resume.code, cells[0][1].value
    dtype, lanes = sample.dtype, sample.lanes
    with code.when(resume > 0):
        mask = None if count is None else first_lanes(code, count, lanes)
        for place, total in cells:
            total.value = total.value + place.load(dtype, lanes, mask)
    if count is None:
        for place, total in cells:
            place.store(total.value)
        return
    for piece in (lanes >> shift for shift in range(lanes.bit_length())):
        with code.when((count & piece).ne(0)):
            for place, total in cells:
                place.at(count & -2 * piece, dtype).store(total.value.shuffle(range(piece)))
                total.value = total.value.shuffle([(lane + piece) % lanes for lane in range(lanes)])
