"""Register-tiled matrix products. Strides count elements."""

from collections.abc import Iterator, Sequence

from tilewright.cpu.llvm.builder import POINTER, Function, Module, Value, Variable
from tilewright.cpu.routines.unit import Unit
from tilewright.ir.dtypes import I32, I64, DType
from tilewright.machine import Machine

DOT_ROWS = 4
UNROLL = 4


def outer_products(dtype: DType, machine: Machine) -> Unit:
    """`c[i, j] = sum(a[i, k] * b[k, j])`, with `b` and `c` contiguous along j. It adds to `c` if `resume` > 0.

    Arguments: m, n, k, a, a's strides along i and k, b, b's stride along k, b's stride from one
    panel of columns to the next, c, c's stride along i, resume.
    """
    height, width = machine.matrix_tile
    lanes, panel = machine.lanes(dtype), machine.panel(dtype)
    per_line = machine.alignment // dtype.itemsize
    name = f"outer_products_{dtype}_{height}x{width}x{lanes}"

    def write() -> Module:
        module = Module()
        with module.function(
            name, None, I64, I64, I64, POINTER, I64, I64, POINTER, I64, I64, POINTER, I64, I64
        ) as code:
            m, n, k, a, a_row, a_step, b, b_step, b_panel, c, c_row, resume = code.arguments

            def tile(i: Value, rows: int, j: Value, columns: Value, vectors: int, mask: Value | None) -> None:
                """Keeps `rows` x `vectors` sums in registers. `mask` applies to the last vector."""
                masks = [None] * (vectors - 1) + [mask]
                starts = [a.at((i + row) * a_row, dtype) for row in range(rows)]
                places = [
                    [c.at((i + row) * c_row + j + v * lanes, dtype) for v in range(vectors)]
                    for row in range(rows)
                ]
                sums = [[code.variable(code.constant(0, dtype, lanes)) for _ in masks] for _ in starts]

                def accumulate(term: Value) -> None:
                    line = columns.at(term * b_step, dtype)
                    right = [line.at(v * lanes, dtype).load(dtype, lanes, masks[v]) for v in range(vectors)]
                    for start, totals in zip(starts, sums, strict=True):
                        left = start.at(term * a_step, dtype).load(dtype).spread(lanes)
                        for vector, total in zip(right, totals, strict=True):
                            total.value = _multiply_add(left, vector, total.value)

                done = code.constant(0)
                if (rows, vectors, mask) == (height, width, None):
                    for row in places:
                        row[0].prefetch()
                    done = k & -per_line
                    upcoming = _Prefetcher(a.at((i + rows) * a_row, dtype), a_row, k, dtype)
                    with code.count(0, done, per_line) as first:
                        with code.when(j.eq(0) & a_step.eq(1)):
                            upcoming.advance(rows, per_line)
                        with code.count(first, first + per_line, UNROLL) as term:
                            for offset in range(UNROLL):
                                accumulate(term + offset)
                with code.count(done, k) as term:
                    accumulate(term)
                cells = [
                    cell for row in zip(places, sums, strict=True) for cell in zip(*row, masks, strict=True)
                ]
                with code.when(resume > 0):
                    for place, total, valid in cells:
                        total.value = total.value + place.load(dtype, lanes, valid)
                for place, total, valid in cells:
                    place.store(total.value, valid)

            for i, rows in _strips(code, m, sorted({height, 4, 2, 1}, reverse=True)):
                whole = n // panel
                with code.count(0, whole) as number:
                    tile(i, rows, number * panel, b.at(number * b_panel, dtype), width, None)
                left_over = n - whole * panel
                for vectors in range(1, width + 1):
                    with code.when(((left_over + (lanes - 1)) // lanes).eq(vectors)):
                        mask = _first(code, left_over - (vectors - 1) * lanes, lanes)
                        tile(i, rows, whole * panel, b.at(whole * b_panel, dtype), vectors, mask)
        return module

    return Unit(name, write)


def dot_products(dtype: DType, machine: Machine) -> Unit:
    """`c[i, j] = sum(a[i, k] * b[j, k])`, with both contiguous along k. `b` is read once, so it should be the larger.

    Arguments: m, n, k, a, a's stride along i, b, b's stride along j, c, c's strides along i and j, resume.
    """
    lanes = machine.lanes(dtype)
    width = min(6, (machine.vector_registers - 1) // (DOT_ROWS + 1))
    per_line = machine.alignment // dtype.itemsize
    name = f"dot_products_{dtype}_{width}x{lanes}"

    def write() -> Module:
        module = Module()
        with module.function(
            name, None, I64, I64, I64, POINTER, I64, POINTER, I64, POINTER, I64, I64, I64
        ) as code:
            m, n, k, a, a_row, b, b_row, c, c_row, c_column, resume = code.arguments
            whole = k & -lanes

            def tile(i: Value, rows: int, j: Value, columns: int) -> None:
                lefts = [a.at((i + row) * a_row, dtype) for row in range(rows)]
                rights = [b.at((j + column) * b_row, dtype) for column in range(columns)]
                sums = [[code.variable(code.constant(0, dtype, lanes)) for _ in rights] for _ in lefts]

                def accumulate(term: Value, mask: Value | None) -> None:
                    vectors = [start.at(term, dtype).load(dtype, lanes, mask) for start in rights]
                    for start, totals in zip(lefts, sums, strict=True):
                        left = start.at(term, dtype).load(dtype, lanes, mask)
                        for vector, total in zip(vectors, totals, strict=True):
                            total.value = _multiply_add(left, vector, total.value)

                upcoming = _Prefetcher(b.at((j + columns) * b_row, dtype), b_row, k, dtype)
                lines = k & -per_line
                with code.count(0, lines, per_line) as first:
                    with code.when(i.eq(0)):
                        upcoming.advance(columns, per_line)
                    for offset in range(0, per_line, lanes):
                        accumulate(first + offset, None)
                with code.count(lines, whole, lanes) as term:
                    accumulate(term, None)
                with code.when(whole < k):
                    accumulate(whole, _first(code, k - whole, lanes))
                places = [
                    c.at((i + row) * c_row + (j + column) * c_column, dtype)
                    for row in range(rows)
                    for column in range(columns)
                ]
                totals = [
                    code.variable(total) for total in _lane_sums([total for row in sums for total in row])
                ]
                with code.when(resume > 0):
                    for place, total in zip(places, totals, strict=True):
                        total.value = total.value + place.load(dtype)
                for place, total in zip(places, totals, strict=True):
                    place.store(total.value)

            for j, columns in _strips(code, n, [width, 1]):
                for i, rows in _strips(code, m, [DOT_ROWS, 2, 1]):
                    tile(i, rows, j, columns)
        return module

    return Unit(name, write)


class _Prefetcher:
    """Walks through a strip of rows in memory order, which is how memory delivers it fastest."""

    def __init__(self, first: Value, row_stride: Value, length: Value, dtype: DType) -> None:
        self._row, self._column = first.code.variable(first), first.code.variable(0)
        self._row_stride, self._length, self._dtype = row_stride, length, dtype

    def advance(self, lines: int, per_line: int) -> None:
        row, column = self._row.value, self._column.value
        for line in range(lines):
            row.at(column + line * per_line, self._dtype).prefetch(2)
        column += lines * per_line
        ended = column >= self._length
        self._row.value = ended.select(row.at(self._row_stride, self._dtype), row)
        self._column.value = ended.select(0, column)


def _multiply_add(a: Value, b: Value, c: Value) -> Value:
    return a.code.intrinsic("fmuladd", a, b, c) if a.dtype.kind == "f" else a * b + c


def _first(code: Function, count: Value, lanes: int) -> Value:
    return code.lane_numbers(I32, lanes) < count.to(I32)


def _strips(code: Function, extent: Value, heights: Sequence[int]) -> Iterator[tuple[Value, int]]:
    """Loops that cover the extent with strips of each height in turn. Each gives its start and that height."""
    start = code.constant(0)
    for height in heights:
        stop = start + (extent - start) // height * height
        with code.count(start, stop, height) as first:
            yield first, height
        start = stop


def _lane_sums(totals: list[Variable]) -> list[Value]:
    """The sum of each vector's lanes. Vectors are folded in pairs, which shares the shuffles between them."""
    vectors, lanes = [total.value for total in totals], totals[0].value.lanes
    # For each vector, which total each of its lanes is part of.
    owners = [[number] * lanes for number in range(len(vectors))]
    group = min(lanes, 16 // vectors[0].dtype.itemsize)
    evens = [
        side + base + lane
        for base in range(0, lanes, group)
        for side in (0, lanes)
        for lane in range(0, group, 2)
    ]
    for _ in range(group.bit_length() - 1):
        pairs = [(place, min(place + 1, len(vectors) - 1)) for place in range(0, len(vectors), 2)]
        owners = [[(owners[p] + owners[q])[lane] for lane in evens] for p, q in pairs]
        vectors = [
            vectors[p].shuffle(evens, vectors[q])
            + vectors[p].shuffle([lane + 1 for lane in evens], vectors[q])
            for p, q in pairs
        ]
    sums: dict[int, Value] = {}
    for vector, owner in zip(vectors, owners, strict=True):
        while (half := vector.lanes // 2) >= group:
            vector = vector.shuffle(range(half)) + vector.shuffle(range(half, 2 * half))
        sums |= {number: vector.lane(owner.index(number)) for number in dict.fromkeys(owner)}
    return [sums[number] for number in range(len(totals))]
