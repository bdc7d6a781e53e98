"""A stable sort of one row, which stops once the least keys are in order.

Keys that can't be among the least are dropped first. The rest are split into buckets by their leading
digit, again and again, until a bucket is small enough to rank by comparing every pair.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tilewright.cpu.llvm.builder import POINTER, Function, Module, Operand, Value
from tilewright.cpu.routines.unit import Unit
from tilewright.ir.dtypes import BOOL, I64, DType
from tilewright.ir.symbolic import Int
from tilewright.machine import Machine

# The most keys that are ranked pair by pair.
FEW_KEYS = 128
# A digit is as wide as gives buckets of about 2**BUCKET_BITS keys, while its counters fit the nearest cache.
BUCKET_BITS = 3
WIDEST_DIGIT = 11
# Dropping keys pays when there are this many for each one that is wanted.
SURPLUS = 12


def scratch_elements(n: Int) -> Int:
    """How many int64s of scratch a row of `n` keys needs."""
    return 3 * n


def sort(key_dtype: DType, machine: Machine) -> Unit:
    """Writes the int64 positions of the `count` least of `n` unsigned keys, in order; ties keep theirs.

    Arguments: `n`, `count`, the keys (which it overwrites), the positions, the scratch.
    """
    lanes = machine.lanes(key_dtype)
    name = f"sort_{key_dtype}x{lanes}"

    def entries(keys: Value, positions: Value) -> _Entries:
        return _Entries(keys, positions, key_dtype, lanes)

    def write() -> Module:
        module = Module()
        with module.function(f"{name}_rank", None, I64, I64, *[POINTER] * 3) as code:
            n, count, result, *pointers = code.arguments
            _rank(code, n, count, result, entries(*pointers))
        with module.function(f"{name}_split", None, I64, I64, *[POINTER] * 5) as code:
            n, count, result, *pointers = code.arguments
            _split(code, n, count, result, entries(*pointers[:2]), entries(*pointers[2:]), name)
        with module.function(name, None, I64, I64, *[POINTER] * 3) as code:
            n, count, keys, result, scratch = code.arguments
            row, spare = entries(keys, scratch), entries(scratch.at(n, I64), scratch.at(2 * n, I64))
            with code.when(count > 0):
                _order(code, _shortlist(code, n, count, row), count, result, row, spare, name)
        return module

    return Unit(name, write)


@dataclass(frozen=True)
class _Entries:
    """Keys, and beside them the position that each had in the row."""

    keys: Value
    positions: Value
    dtype: DType
    lanes: int

    def key(self, place: Value) -> Value:
        return self.keys.at(place, self.dtype).load(self.dtype)

    def position(self, place: Value) -> Value:
        return self.positions.at(place, I64).load(I64)

    def put(self, place: Value, key: Value, position: Value) -> None:
        self.keys.at(place, self.dtype).store(key)
        self.positions.at(place, I64).store(position)

    def starting_at(self, place: Value) -> "_Entries":
        return _Entries(
            self.keys.at(place, self.dtype), self.positions.at(place, I64), self.dtype, self.lanes
        )

    @contextmanager
    def vectors(self, start: Operand, stop: Value) -> Iterator[tuple[Value, Value, Value]]:
        """A loop that gives each vector's first place, the place after it, and its keys.

        Lanes past the end repeat the vector's first key.
        """
        code = self.keys.code
        with code.count(start, stop, self.lanes) as first:
            width = code.intrinsic("smin", stop - first, self.lanes)
            inside = code.lane_numbers(self.dtype, self.lanes) < width.to(self.dtype)
            keys = self.keys.at(first, self.dtype).load(self.dtype, self.lanes, inside)
            yield first, first + width, inside.select(keys, self.key(first))

    def extreme(self, operation: str, start: Operand, stop: Value) -> Value:
        """The "umin" or "umax" of at least one key."""
        code = self.keys.code
        best = code.variable(self.key(code.value(start)).spread(self.lanes))
        with self.vectors(start, stop) as (_, _, keys):
            best.value = code.intrinsic(operation, best.value, keys)
        return code.call(f"llvm.vector.reduce.{operation}.{keys.suffix}", self.dtype, best.value)


def _shortlist(code: Function, n: Value, count: Value, row: _Entries) -> Value:
    """Moves the keys that may be among the least to the front, with their positions, and says how many."""
    kept = code.variable(0)
    with code.either(n >= count * SURPLUS) as (many, few):
        with many:
            # Each of `count` groups has a key that is no greater than this.
            limit, group = code.variable(code.constant(0, row.dtype)), n // count
            with code.count(0, group * count, group) as start:
                limit.value = code.intrinsic("umax", limit.value, row.extreme("umin", start, start + group))
            with (
                row.vectors(0, n) as (first, stop, keys),
                code.when((keys <= limit.value).any()),
                code.count(first, stop) as place,
            ):
                row.put(kept.value, key := row.key(place), place)
                kept.value += (key <= limit.value).to(I64)
        with few:
            with code.count(0, n) as place:
                row.positions.at(place, I64).store(place)
            kept.value = n
    return kept.value


def _order(
    code: Function, n: Value, count: Value, result: Value, row: _Entries, spare: _Entries, name: str
) -> None:
    arguments = (n, count, result, row.keys, row.positions)
    with code.either(n <= FEW_KEYS) as (few, many):
        with few:
            code.call(f"{name}_rank", None, *arguments)
        with many:
            code.call(f"{name}_split", None, *arguments, spare.keys, spare.positions)


def _rank(code: Function, n: Value, count: Value, result: Value, row: _Entries) -> None:
    """A key's rank is the number of keys that go before it. No branch depends on the keys."""
    ranks, ignored = code.stack(row.dtype, lanes=row.lanes), code.stack(I64)
    with row.vectors(0, n) as (first, stop, keys):
        places = code.lane_numbers(row.dtype, row.lanes) + first.to(row.dtype)
        before = code.variable(code.constant(0, row.dtype, row.lanes))
        # Only within the vector do places decide a tie.
        with code.count(0, first) as other:
            before.value += (row.key(other) <= keys).to(row.dtype)
        with code.count(first, stop) as other:
            key = row.key(other)
            before.value += ((key < keys) | (key.eq(keys) & (other.to(row.dtype) < places))).to(row.dtype)
        with code.count(stop, n) as other:
            before.value += (row.key(other) < keys).to(row.dtype)
        ranks.store(before.value)
        with code.count(first, stop) as place:
            rank = ranks.at(place - first, row.dtype).load(row.dtype).to(I64)
            (rank < count).select(result.at(rank, I64), ignored).store(row.position(place))


def _bit_length(code: Function, value: Value) -> Value:
    return 64 - code.call("llvm.ctlz.i64", I64, value.to(I64), code.constant(False, BOOL))


def _split(
    code: Function, n: Value, count: Value, result: Value, row: _Entries, spare: _Entries, name: str
) -> None:
    """Deals the keys into buckets in `spare`, and orders the buckets that hold the first `count`."""
    least = row.extreme("umin", 0, n)
    span = row.extreme("umax", 0, n) - least
    with code.when(span.eq(0)):
        with code.count(0, code.intrinsic("smin", n, count)) as place:
            result.at(place, I64).store(row.position(place))
        code.ret()

    width = code.intrinsic("smin", _bit_length(code, n) - BUCKET_BITS, WIDEST_DIGIT)
    shift = code.intrinsic("smax", _bit_length(code, span) - width, 0).to(row.dtype)
    counters = code.stack(I64, 1 << WIDEST_DIGIT)

    def digit(key: Value) -> Value:
        return ((key - least) >> shift).to(I64)

    def advance(bucket: Value) -> Value:
        counter = counters.at(bucket, I64)
        counter.store((old := counter.load(I64)) + 1)
        return old

    with code.count(0, digit(least + span) + 1) as bucket:
        counters.at(bucket, I64).store(code.constant(0))
    with code.count(0, n) as place:
        advance(digit(row.key(place)))

    # Each wanted bucket's counter becomes its start, and dealing then moves it to its end.
    wanted, start = code.variable(0), code.variable(0)
    with code.forever() as loop:
        counter = counters.at(wanted.value, I64)
        size = counter.load(I64)
        counter.store(start.value)
        start.value += size
        wanted.value += 1
        loop.break_if(start.value >= code.intrinsic("smin", n, count))
    with code.count(0, n) as place:
        bucket = digit(key := row.key(place))
        with code.when(bucket < wanted.value):
            spare.put(advance(bucket), key, row.position(place))

    start.value = 0
    with code.count(0, wanted.value) as bucket:
        first, stop = start.value, counters.at(bucket, I64).load(I64)
        with code.when(first < stop):
            dealt, free = spare.starting_at(first), row.starting_at(first)
            _order(code, stop - first, count - first, result.at(first, I64), dealt, free, name)
        start.value = stop
