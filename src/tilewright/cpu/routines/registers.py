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


def store_sums(cells: list[tuple[Value, Variable, Value | None]], resume: Value) -> None:
    """Stores each (address, sum, mask), on top of what is there if `resume` is positive."""
    with resume.code.when(resume > 0):
        for place, total, mask in cells:
            total.value = (sum := total.value) + place.load(sum.dtype, sum.lanes, mask)
    for place, total, mask in cells:
        place.store(total.value, mask)
