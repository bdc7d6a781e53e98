"""Register-tiled matrix products. Strides count elements.

If `resume` is positive they add to `c`. `ahead`, unless it is 0, leads from `b` to the `b` of a later
call, which is fetched in step with this one.
"""

import itertools
from collections.abc import Iterator, Sequence

from tilewright.cpu.llvm.builder import POINTER, Function, Module, Operand, Value, Variable
from tilewright.cpu.routines.registers import add_pairs, first_lanes, multiply_add, store_sums
from tilewright.cpu.routines.unit import Unit
from tilewright.ir.dtypes import I64, DType
from tilewright.machine import Machine

DOT_ROWS, WIDEST_DOTS = 4, 6
UNROLL = 4
# With one product for each element, the hardware follows rows this long by itself, and faster.
LONG_ROW_BYTES = 2048


def outer_products(dtype: DType, machine: Machine) -> Unit:
    """`c[i, j] = sum(a[i, k] * b[k, j])`, with `b` and `c` contiguous along j.

    Arguments: m, n, k, a, a's strides along i and k, b, b's stride along k, b's stride from one
    panel of columns to the next, c, c's stride along i, resume, ahead.
    """
    height, width = machine.matrix_tile
    name = f"outer_products_{dtype}_{height}x{width}x{machine.lanes(dtype)}"

    def write() -> Module:
        module = Module()
        with module.function(name, None, *[I64] * 3, *[POINTER, I64, I64] * 3, I64) as code:
            _OuterProducts(code, dtype, machine).write()
        return module

    return Unit(name, write)


class _OuterProducts:
    def __init__(self, code: Function, dtype: DType, machine: Machine) -> None:
        self.code, self.dtype = code, dtype
        self.height, self.width = machine.matrix_tile
        self.lanes, self.per_line = machine.lanes(dtype), machine.alignment // dtype.itemsize
        self.m, self.n, self.k, self.a, self.a_row, self.a_step = code.arguments[:6]
        self.b, self.b_step, self.b_panel, self.c, self.c_row, self.resume, self.ahead = code.arguments[6:]

    def write(self) -> None:
        code, dtype, lanes = self.code, self.dtype, self.lanes
        panel = self.width * lanes
        whole = self.n // panel
        left_over = self.n - whole * panel
        last = ((left_over - 1) & (lanes - 1)) + 1
        # A strip of two rows waits for its own sums, so the last eight rows make two strips of four.
        spare = (self.m % self.height + self.height).eq(8).select(self.height, 0)
        for i, rows in _strips(code, self.m, sorted({self.height, 4, 2, 1}, reverse=True), spare):
            a, c = self.a.at(i * self.a_row, dtype), self.c.at(i * self.c_row, dtype)
            with code.count(0, whole) as number:
                self._tile(a, rows, number, c.at(number * panel, dtype), self.width, None)
            for vectors in range(1, self.width + 1):
                with code.when(((left_over + (lanes - 1)) // lanes).eq(vectors)):
                    self._tile(a, rows, whole, c.at(whole * panel, dtype), vectors, last)

    def _tile(self, a: Value, rows: int, panel: Value, c: Value, vectors: int, last: Value | None) -> None:
        """Keeps a sum in a register for each row and vector. `last` counts the last vector's lanes."""
        code, dtype, lanes, k = self.code, self.dtype, self.lanes, self.k
        masks = [*[None] * (vectors - 1), None if last is None else first_lanes(code, last, lanes)]
        lines = _rows(c, self.c_row, rows, dtype)
        # Running pointers and fixed offsets keep the loop's few integers in registers.
        left, right = code.variable(a), code.variable(self.b.at(panel * self.b_panel, dtype))
        # Memory delivers a dense `b` fastest in its own order, not a panel at a time.
        is_dense, width = self.b_step.eq(self.n), vectors * lanes
        later = is_dense.select(panel * k * (self.width * lanes), panel * self.b_panel) + self.ahead
        wanted, pace = code.variable(self.b.at(later, dtype)), is_dense.select(width, self.b_step)
        starts = [self.a_row * row for row in range(rows)]
        sums = [[code.variable(code.constant(0, dtype, lanes)) for _ in masks] for _ in starts]

        def accumulate() -> None:
            column, line = left.value, right.value
            # A full strip has no load to spare, and enough work to hide the wait.
            for offset in range(0, width if rows < self.height else 0, self.per_line):
                wanted.value.at(offset, dtype).prefetch(2)
            wanted.value = wanted.value.at(pace, dtype)
            columns = [line.at(v * lanes, dtype).load(dtype, lanes, mask) for v, mask in enumerate(masks)]
            for start, totals in zip(starts, sums, strict=True):
                factor = column.at(start, dtype).load(dtype).spread(lanes)
                for vector, total in zip(columns, totals, strict=True):
                    total.value = multiply_add(factor, vector, total.value)
            left.value, right.value = column.at(self.a_step, dtype), line.at(self.b_step, dtype)

        def run(start: Value, stop: Value, unroll: int) -> None:
            with code.count(start, stop, unroll):
                for _ in range(unroll):
                    accumulate()

        done = code.constant(0)
        if rows == self.height:
            # While the strip's first panel is worked on, the next strip is fetched.
            done = (panel.eq(0) & self.a_step.eq(1)).select(k & -self.per_line, 0)
            upcoming = _Prefetcher(a.at(rows * self.a_row, dtype), self.a_row, k, dtype)
            with code.count(0, done, self.per_line) as first:
                upcoming.advance(rows, self.per_line)
                run(first, first + self.per_line, UNROLL)
        if last is None and rows > 2:
            for line in lines:
                line.prefetch()
            run(done, k & -UNROLL, UNROLL)
            done = k & -UNROLL
        run(done, k, 1)
        cells = [
            (line.at(v * lanes, dtype), row[v])
            for v in range(vectors)
            for line, row in zip(lines, sums, strict=True)
        ]
        whole = len(cells) if last is None else len(cells) - rows
        store_sums(cells[:whole], self.resume)
        store_sums(cells[whole:], self.resume, last)


def dot_products(dtype: DType, stored: DType, machine: Machine) -> Unit:
    """`c[i, j] = sum(a[i, k] * b[j, k])`, both contiguous along k. Only `b` is read just once.

    `a` and `b` hold the type `stored`. If that is int16, k and their strides are even.

    Arguments: m, n, k, a, a's stride along i, b, b's stride along j, c, c's strides along i and j,
    resume, ahead.
    """
    name = f"dot_products_{dtype}_{stored}_{machine.vector_registers}x{machine.lanes(dtype)}"

    def write() -> Module:
        module = Module()
        with module.function(name, None, *[I64] * 3, *[POINTER, I64] * 3, *[I64] * 3) as code:
            _DotProducts(code, dtype, stored != dtype, machine).write()
        return module

    return Unit(name, write)


class _DotProducts:
    def __init__(self, code: Function, dtype: DType, in_pairs: bool, machine: Machine) -> None:
        self.code, self.dtype, self.add = code, dtype, add_pairs if in_pairs else multiply_add
        self.width = min(WIDEST_DOTS, (machine.vector_registers - 1) // (DOT_ROWS + 1))
        self.lanes, self.per_line = machine.lanes(dtype), machine.alignment // dtype.itemsize
        self.m, self.n, self.k, self.a, self.a_row, self.b, self.b_row = code.arguments[:7]
        self.c, self.c_row, self.c_column, self.resume, self.ahead = code.arguments[7:]
        if in_pairs:  # From here on, a pair counts as one element.
            self.k, self.a_row, self.b_row = self.k >> 1, self.a_row >> 1, self.b_row >> 1

    def write(self) -> None:
        code = self.code
        with code.when(self.m <= 1):
            # A lone row leaves registers for more columns, whose sums then don't wait on each other.
            for j, columns in _strips(code, self.n * self.m, [WIDEST_DOTS, 2, 1]):
                self._tile(code.constant(0), 1, j, columns)
            code.ret()
        for j, columns in _strips(code, self.n, [self.width, 1]):
            for i, rows in _strips(code, self.m, [DOT_ROWS, 2, 1]):
                self._tile(i, rows, j, columns)

    def _tile(self, i: Value, rows: int, j: Value, columns: int) -> None:
        code, dtype, lanes, k = self.code, self.dtype, self.lanes, self.k
        lefts = _rows(self.a.at(i * self.a_row, dtype), self.a_row, rows, dtype)
        rights = _rows(self.b.at(j * self.b_row, dtype), self.b_row, columns, dtype)
        sums = [[code.variable(code.constant(0, dtype, lanes)) for _ in rights] for _ in lefts]

        def accumulate(term: Value, mask: Value | None) -> None:
            vectors = [start.at(term, dtype).load(dtype, lanes, mask) for start in rights]
            for start, totals in zip(lefts, sums, strict=True):
                left = start.at(term, dtype).load(dtype, lanes, mask)
                for vector, total in zip(vectors, totals, strict=True):
                    total.value = self.add(left, vector, total.value)

        prefetches = i.eq(0) & ((k < LONG_ROW_BYTES // dtype.itemsize) | self.ahead.ne(0) | (self.m > 1))
        done, whole = prefetches.select(k & -self.per_line, 0), k & -lanes
        ahead = self.ahead.eq(0).select(columns * self.b_row, self.ahead)
        upcoming = _Prefetcher(rights[0].at(ahead, dtype), self.b_row, k, dtype)
        with code.count(0, done, self.per_line) as first:
            upcoming.advance(columns, self.per_line)
            for offset in range(0, self.per_line, lanes):
                accumulate(first + offset, None)
        with code.count(done, whole, lanes) as term:
            accumulate(term, None)
        with code.when(whole < k):
            accumulate(whole, first_lanes(code, k - whole, lanes))

        lines = _rows(self.c.at(i * self.c_row + j * self.c_column, dtype), self.c_row, rows, dtype)
        places = [place for line in lines for place in _rows(line, self.c_column, columns, dtype)]
        totals = map(code.variable, _lane_sums([total for row in sums for total in row]))
        store_sums(list(zip(places, totals, strict=True)), self.resume)


def _rows(first: Value, stride: Value, count: int, dtype: DType) -> list[Value]:
    return list(itertools.accumulate(range(count - 1), lambda row, _: row.at(stride, dtype), initial=first))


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
        ended = (column >= self._length) & self._row_stride.ne(self._length)
        self._row.value = ended.select(row.at(self._row_stride, self._dtype), row)
        self._column.value = ended.select(0, column)


def _strips(
    code: Function, extent: Value, heights: Sequence[int], spare: Operand = 0
) -> Iterator[tuple[Value, int]]:
    """Loops that cover the extent with strips of each height in turn. Each gives its start and height.

    The first leaves at least `spare` rows to the others, if there are so many.
    """
    start = code.constant(0)
    for height in heights:
        stop = start + (extent - start - (spare if height == heights[0] else 0)) // height * height
        with code.count(start, stop, height) as first:
            yield first, height
        start = stop


def _lane_sums(totals: list[Variable]) -> list[Value]:
    """The sum of each vector's lanes. Folding vectors in pairs shares the shuffles between them."""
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
