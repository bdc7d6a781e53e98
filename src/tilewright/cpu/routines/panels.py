"""The matrix product for a `b` that is packed in panels, and an `a` that may be the windows of an image."""

import functools
import itertools
from collections.abc import Callable

from tilewright.cpu.llvm.builder import POINTER, Function, Module, Value, Variable
from tilewright.cpu.maths.casts import cast
from tilewright.cpu.routines.registers import add_pairs, multiply_add, store_sums
from tilewright.cpu.routines.unit import Unit
from tilewright.ir.dtypes import F32, I16, I32, I64, U32, DType, is_bfloat16
from tilewright.machine import Machine
from tilewright.passes.stages import matrix

UNROLL = 4
COMPANIONS = 2
# A table has this many for each row: that of `a`, of `c`, and of each companion.
ADDRESSES = 2 + COMPANIONS
# The addresses of this many strips of rows are worked out at once.
STRIPS_AT_ONCE = 48


def panel_products(dtype: DType, stored: DType, machine: Machine) -> Unit:
    """`c[g, i, j] = sum(a[g, i, r, k] * b[j // panel, r, k, j % panel])`, with `a` contiguous along k.

    `b` holds the type `stored`, in whole panels, and `c` is contiguous along j. For int16, `a` has that
    type too. Meanwhile it fetches the next panel, and the `COMPANIONS`: arrays of the shape and the item
    size of `c`, which the caller is about to need.

    Arguments: the counts of g, i, j, r and k; resume; b, and its strides along panels and r; a's stride
    along r; and then a, c and each companion, with its strides along g and i.
    """
    height, width = machine.matrix_tile
    name = f"panel_products_{dtype}_{stored}_{height}x{width}x{machine.lanes(dtype)}"

    def write() -> Module:
        module = Module()
        parameters = *[I64] * 6, POINTER, *[I64] * 3, *[POINTER, I64, I64] * ADDRESSES
        with module.function(name, None, *parameters) as code:
            _PanelProducts(code, dtype, stored, machine).write()
        return module

    return Unit(name, write)


class _PanelProducts:
    def __init__(self, code: Function, dtype: DType, stored: DType, machine: Machine) -> None:
        self.code, self.dtype, self.stored, self.machine = code, dtype, stored, machine
        self.height, self.width = machine.matrix_tile
        self.lanes, self.panel = machine.lanes(dtype), machine.panel(dtype)
        self.together = matrix.terms_together(stored)
        self.step_bytes = self.panel * self.together * stored.itemsize
        self.a_type = I16 if stored == I16 else dtype
        # Both halves of a pair of bfloat16 need registers.
        self.height -= is_bfloat16(stored)
        self.groups, self.group_rows, self.n, self.runs, self.k, self.resume = code.arguments[:6]
        self.b, self.b_panel, self.b_run, self.a_run, *rest = code.arguments[6:]
        self.matrices = list(zip(rest[::3], rest[1::3], rest[2::3], strict=True))

    def write(self) -> None:
        code, at_once = self.code, STRIPS_AT_ONCE * self.height
        table, addresses = code.stack(POINTER, ADDRESSES * at_once), self._row_addresses()
        m = self.groups * self.group_rows
        with code.count(0, m, at_once) as first:
            rows = code.intrinsic("smin", m - first, at_once)
            with code.count(0, rows) as row:
                for place, address in enumerate(addresses()):
                    table.at(ADDRESSES * row + place, POINTER).store(address)
            self._strips(table, rows, self._side_by_side(table, rows))

    def _side_by_side(self, table: Value, rows: Value) -> Value:
        """A few rows wait for memory, which the hardware fetches fastest along several long runs at once.

        Gives the number of panels that are done.
        """
        code, done = self.code, self.code.variable(0)
        for known in range(1, self.height // 2 + 1):
            runs = int(matrix.panels_at_once(known, self.machine))
            with code.when(rows.eq(known)):
                each = self.n // (self.panel * runs)
                with code.count(0, each) as number:
                    self._tile(table, known, [number + each * run for run in range(runs)], None)
                done.value = each * runs
        return done.value

    def _strips(self, table: Value, rows: Value, first: Value) -> None:
        """Strips of nearly equal height leave none too short to keep the units busy."""
        code, strips = self.code, (rows + (self.height - 1)) // self.height
        least, taller = rows // strips, rows % strips
        pace = (self.step_bytes + strips - 1) // strips
        with code.count(first, (self.n + (self.panel - 1)) // self.panel) as number:
            done, upcoming = code.variable(0), code.variable(self._start(number + 1))
            # The first pass over many rows waits for them, more than for the next panel.
            fetches_rows = number.eq(0) & (rows > self.n) & self.runs.eq(1)
            own_pace = fetches_rows.select(self.height * self.together * self.a_type.itemsize, pace)
            with code.count(0, strips) as strip:
                height = least + (strip < taller).to(I64)
                own = table.at(ADDRESSES * done.value, POINTER)
                done.value += height
                with code.when(fetches_rows & (done.value < rows)):
                    upcoming.value = own.at(ADDRESSES * height, POINTER).load(POINTER)
                for known in range(self.height, 0, -1):
                    with code.when(height.eq(known)):
                        self._tile(own, known, [number], (upcoming, own_pace))

    def _start(self, panel: Value) -> Value:
        return self.b.at(panel * self.b_panel, self.stored)

    def _row_addresses(self) -> Callable[[], list[Value]]:
        """Writes code that gives where the next row of each matrix starts, each time that it runs."""
        group, row = self.code.variable(0), self.code.variable(0)

        def advance() -> list[Value]:
            g, i = group.value, row.value
            ends = (i + 1).eq(self.group_rows)
            group.value, row.value = g + ends.to(I64), ends.select(0, i + 1)
            return [
                start.at(g * group_step + i * row_step, self.dtype if place else self.a_type)
                for place, (start, group_step, row_step) in enumerate(self.matrices)
            ]

        return advance

    def _tile(
        self, table: Value, rows: int, panels: list[Value], ahead: tuple[Variable, Value] | None
    ) -> None:
        """`ahead` is what to fetch, and how many bytes in each step. Without it, all panels are whole."""
        code, dtype, together = self.code, self.dtype, self.together
        zero = code.constant(0, dtype, self.lanes)
        sums = [[code.variable(zero) for _ in range(rows * self.width)] for _ in panels]
        starts, ends = ([table.at(ADDRESSES * row + side, POINTER) for row in range(rows)] for side in (0, 1))
        for end, place in itertools.product(ends if ahead else (), range(1 + COMPANIONS)):
            line = end.at(place, POINTER).load(POINTER).at(panels[0] * self.panel, dtype)
            for offset in range(0, self.panel * dtype.itemsize, self.machine.alignment):
                line.at(offset).prefetch(2 if place else 3)
        # Only the tall strips are common enough to repay the time to compile them unrolled.
        unroll = UNROLL // together if rows >= self.height - 2 and ahead else 1
        with code.count(0, self.runs) as run:
            lefts = [start.load(POINTER).at(run * self.a_run, self.a_type) for start in starts]
            rights = [code.variable(self._start(panel).at(run * self.b_run, self.stored)) for panel in panels]
            whole = self.k & -unroll * together
            loops = [(code.constant(0), whole, unroll), (whole, self.k, 1)]
            for first, stop, steps in loops[: 1 + (unroll > 1)]:
                with code.count(first, stop, steps * together) as term:
                    if ahead:
                        self._fetch(*ahead, steps)
                    for step in range(steps):
                        factors = [
                            left.at(term, self.a_type).at(step * together, self.a_type) for left in lefts
                        ]
                        self._step(
                            factors, [right.value.at(step * self.step_bytes) for right in rights], sums
                        )
                    for right in rights:
                        right.value = right.value.at(steps * self.step_bytes)
        for panel, own in zip(panels, sums, strict=True):
            self._store(ends, own, panel * self.panel, may_be_partial=ahead is not None)

    def _fetch(self, upcoming: Variable, pace: Value, steps: int) -> None:
        """Each strip fetches its share of the next panel. A lone one asks for every other line."""
        lines = -(-steps * self.step_bytes // (2 * self.machine.alignment))
        for _ in range(lines):
            upcoming.value.prefetch(2)
            upcoming.value = upcoming.value.at(pace * steps // lines)

    def _step(self, lefts: list[Value], rights: list[Value], sums: list[list[Variable]]) -> None:
        """The shorter side stays in registers while the other is loaded, one value at a time."""
        add, columns = add_pairs if self.stored == I16 else multiply_add, len(rights) * self.width
        word = U32 if is_bfloat16(self.stored) else I32 if self.stored == I16 else self.stored
        # A pair of int16 counts as one term.
        cells = list(
            itertools.product(range(2 if is_bfloat16(self.stored) else 1), range(len(lefts)), range(columns))
        )
        if len(lefts) < columns:
            cells.sort(key=lambda cell: cell[-1])

        @functools.cache
        def words(column: int) -> Value:
            return (
                rights[column // self.width].at(column % self.width * self.lanes, word).load(word, self.lanes)
            )

        @functools.cache
        def vector(column: int, term: int) -> Value:
            if is_bfloat16(self.stored):
                return (words(column) & 0xFFFF0000 if term else words(column) << 16).view(F32)
            return cast(words(column), self.dtype, self.machine)

        @functools.cache
        def factor(row: int, term: int) -> Value:
            return lefts[row].at(term, self.dtype).load(self.dtype).spread(self.lanes)

        for term, row, column in cells:
            total = sums[column // self.width][row * self.width + column % self.width]
            total.value = add(factor(row, term), vector(column, term), total.value)

    def _store(self, ends: list[Value], sums: list[Variable], column: Value, may_be_partial: bool) -> None:
        code, lanes, left = self.code, self.lanes, self.n - column
        places = [
            end.load(POINTER).at(column + v * lanes, self.dtype) for end in ends for v in range(self.width)
        ]
        cells = list(zip(places, sums, strict=True))
        if not may_be_partial:
            store_sums(cells, self.resume)
            return
        with code.either(left >= self.panel) as (whole, partial):
            with whole:
                store_sums(cells, self.resume)
            with partial:
                for v in range(self.width):
                    count = code.intrinsic("smin", code.intrinsic("smax", left - v * lanes, 0), lanes)
                    store_sums(cells[v :: self.width], self.resume, count)
