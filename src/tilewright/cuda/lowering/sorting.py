"""Sorts as plain stages, which are then tiled like any others."""

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F64, I32, I64, DType
from tilewright.ir.expressions import Element, Expr, apply
from tilewright.ir.statements import Assign, Let, Loop, Statement
from tilewright.ir.symbolic import Int, Var

# Up to this length, comparing all pairs in one pass beats the many passes of a network.
LONGEST_COUNTED = 2048


class _Rows:
    """Buffers with the sort's own axes, and one more."""

    def __init__(self, sort: Assign) -> None:
        self._sort, self.length = sort, sort.over[1].size

    def buffer(self, name: str, dtype: DType) -> Buffer:
        return Buffer(name, "workspace", dtype, (*(axis.size for axis in self._sort.axes), self.length))

    def at(self, buffer: Buffer, place: Int) -> Element:
        return Element(buffer, (*self._sort.axes, place))

    def stage(self, target: Element, value: Expr, place: Var, summed: Var | None = None) -> Assign:
        stage = Assign(target, value, (*self._sort.axes, place), location=self._sort.location)
        if summed is not None:
            stage = stage.replace(kind="reduce", reducer="add", over=(summed,))
        return stage.renewed()


def without_sort(sort: Assign) -> list[Statement]:
    rows = _Rows(sort)
    keys = rows.buffer("keys", sort.value.dtype)
    method = _by_counting if sym.most(rows.length) <= LONGEST_COUNTED else _by_network
    return [rows.stage(rows.at(keys, sort.over[1]), sort.value, sort.over[1]), *method(sort, rows, keys)]


def _precedes(key: Expr, other: Expr, tie: Expr) -> Expr:
    return apply(
        "bitwise_or", apply("less", key, other), apply("bitwise_and", apply("equal", key, other), tie)
    )


def _by_counting(sort: Assign, rows: _Rows, keys: Buffer) -> list[Statement]:
    """An element's rank is the number of elements that precede it."""
    (k, j), other, ranks = sort.over, Var("i", rows.length), rows.buffer("ranks", I32)
    precedes = _precedes(rows.at(keys, other), rows.at(keys, j), ex.non_negative(j - other - 1))
    found = apply("where", apply("equal", rows.at(ranks, j), ex.index(k, I32)), ex.index(j), ex.index(0))
    return [
        rows.stage(rows.at(ranks, j), ex.cast(precedes, I32), j, other),
        rows.stage(sort.target, found, k, j),
    ]


def _by_network(sort: Assign, rows: _Rows, keys: Buffer) -> list[Statement]:
    """A bitonic network whose comparisons all point one way, so that it takes any length."""
    (k, j), length, one = sort.over, rows.length, ex.index(1)
    order, next_keys, next_order = map(rows.buffer, ("order", "keys", "order"), (I64, keys.dtype, I64))
    rounds = Var("rounds", sym.most(length).bit_length() + 1)
    merge, distance = Var("merge", rounds), Var("distance", 2 * sym.most(length) + 2)
    step = Var("step", merge + 1)

    logarithm = apply("log2", ex.cast(ex.index(sym.maximum(length, 1)), F64))
    mirrored = apply("subtract", apply("left_shift", ex.index(2), ex.index(merge)), one)
    apart = apply("where", ex.non_negative(-step), mirrored, apply("left_shift", one, ex.index(merge - step)))
    wanted = apply("bitwise_xor", ex.index(j), ex.index(distance))
    partner = ex.as_integer(
        apply("where", apply("less", wanted, ex.index(length)), wanted, ex.index(j)), length
    )
    tie = apply("less", rows.at(order, partner), rows.at(order, j))
    theirs_first = _precedes(rows.at(keys, partner), rows.at(keys, j), tie)
    swaps = apply("equal", theirs_first, apply("less", ex.index(j), wanted))

    pairs = (keys, next_keys), (order, next_order)
    exchange = (
        Let(distance, apart),
        *(
            rows.stage(rows.at(new, j), apply("where", swaps, rows.at(old, partner), rows.at(old, j)), j)
            for old, new in pairs
        ),
        *(rows.stage(rows.at(old, j), rows.at(new, j), j) for old, new in pairs),
    )
    return [
        rows.stage(rows.at(order, j), ex.index(j), j),
        Let(rounds, ex.cast(apply("ceil", logarithm), I64)),
        Loop(merge, 0, rounds, (Loop(step, 0, merge + 1, exchange),)),
        rows.stage(sort.target, rows.at(order, k), k),
    ]
