"""Generates the allocator for buffers whose size only a run can tell.

Blocks come from the C library, so `free` takes them too. It hands large ones straight back to the
system, and their pages would fault anew at every call, so some of those are kept as spares: rounded up
to a power of two, on a shelf for each size. One exchange takes or leaves a spare, so nothing is locked.
"""

import functools

from tilewright.cpu.llvm.builder import POINTER, Function, Module, Value
from tilewright.cpu.routines.unit import Unit, routine
from tilewright.ir.dtypes import BOOL, I64
from tilewright.machine import Machine

ALIGNMENT = 64
LEAST_SPARE = 1 << 16
MOST_SPARE = 1 << 27
MOST_KEPT = 1 << 28
SPARES_PER_SHELF = 8

# The first word counts the bytes that are kept. Shelf k holds blocks of 2**k bytes.
_WORDS = MOST_SPARE.bit_length() * SPARES_PER_SHELF


def acquire(code: Function, size: Value) -> Value:
    """`size` bytes, aligned to 64; or null if there is no room, which is never the case for 0."""
    return code.call("acquire_memory", POINTER, size)


def release(code: Function, pointer: Value) -> None:
    """Takes back what `acquire` gave, or null."""
    code.call("release_memory", None, pointer)


def units(machine: Machine) -> list[Unit]:
    measure = "malloc_size" if "apple" in machine.triple else "malloc_usable_size"
    return [
        routine("acquire_memory", _define_acquire),
        routine("release_memory", functools.partial(_define_release, measure)),
        routine("spare_memory", lambda module, name: module.data(name, bytes(_WORDS * I64.itemsize))),
    ]


def _log2(size: Value) -> Value:
    return 63 - size.code.call("llvm.ctlz.i64", I64, size, size.code.constant(False, BOOL))


def _word(code: Function, number: Value | int = 0) -> Value:
    return code.address_of("spare_memory").at(number, I64)


def _bytes_at(place: Value) -> Value:
    return place.code.constant(1) << place // SPARES_PER_SHELF


def _exchange(place: Value, block: Value | int) -> Value:
    """Leaves a block or 0 at a place on the shelves, and gives what was there."""
    code = place.code
    old = _word(code, place).atomic_update("xchg", block)
    change = code.value(block).ne(0).to(I64) - old.ne(0).to(I64)
    _word(code).atomic_update("add", change * _bytes_at(place))
    return old


def _define_acquire(module: Module, name: str) -> None:
    with module.function(name, POINTER, I64) as code:
        wanted = code.intrinsic("smax", code.arguments[0], 1)
        size = code.variable((wanted + (ALIGNMENT - 1)) & -ALIGNMENT)
        with code.when((wanted >= LEAST_SPARE) & (wanted <= MOST_SPARE)):
            shelf = (_log2(wanted - 1) + 1) * SPARES_PER_SHELF
            size.value = _bytes_at(shelf)
            with (
                code.count(shelf, shelf + SPARES_PER_SHELF) as place,
                code.when(_word(code, place).atomic_load().ne(0)),
                code.when((spare := _exchange(place, 0)).ne(0)),
            ):
                code.ret(spare.to(POINTER))
        code.ret(code.call("aligned_alloc", POINTER, ALIGNMENT, size.value))


def _define_release(measure: str, module: Module, name: str) -> None:
    with module.function(name, None, POINTER) as code:
        (pointer,) = code.arguments
        size, unwanted = code.call(measure, I64, pointer), code.variable(pointer.to(I64))
        # The library may have rounded the size up by a page or so.
        with code.when((size >= LEAST_SPARE) & (size < MOST_SPARE + LEAST_SPARE)):
            # Starting afresh keeps sizes that are no longer asked for from crowding out those that are.
            with (
                code.when(_word(code).atomic_load() + size > MOST_KEPT),
                code.count(SPARES_PER_SHELF, _WORDS) as place,
            ):
                code.call("free", None, _exchange(place, 0).to(POINTER))
            shelf = _log2(size) * SPARES_PER_SHELF
            with code.count(shelf, shelf + SPARES_PER_SHELF) as place, code.when(unwanted.value.ne(0)):
                unwanted.value = _exchange(place, unwanted.value)
        code.call("free", None, unwanted.value.to(POINTER))
