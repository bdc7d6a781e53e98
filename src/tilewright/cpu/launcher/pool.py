"""Generates the allocator of results and workspaces.

Page faults on fresh memory cost more than most kernels, so large arrays are views of blocks that a
pool keeps. A block is a uint8 array, and NumPy makes it the base of every view of such a view: it is
free exactly when the pool holds the only reference. Dropping a block is always safe. The GIL is the lock.
"""

from tilewright.cpu.launcher import cpython as py
from tilewright.cpu.llvm.builder import POINTER, Function, Module, Value
from tilewright.ir.dtypes import I32, I64

SMALLEST_POOLED = 4096
MOST_BLOCKS = 64
MOST_BYTES = 512 << 20
ALIGNMENT = 64
# A load waits for a recent store at the same offset in any page. NumPy's large arrays start just past
# the start of a page, so a large result that starts right at one stays behind the loads.
PAGE, SMALLEST_PAGED = 4096, 64 << 10


class _Pool:
    """The pool's state: its blocks, from the least to the most recently used, and their total size."""

    def __init__(self, code: Function) -> None:
        state = code.address_of("pool")
        self.count, self.total, self._blocks = state, state.at(1, I64), state.at(2, I64)
        self._code = code

    def block(self, position: Value) -> Value:
        return self._blocks.at(position, POINTER).load(POINTER)

    def append(self, block: Value) -> None:
        count = self.count.load(I64)
        self._blocks.at(count, POINTER).store(block)
        self.count.store(count + 1)
        self.total.store(self.total.load(I64) + _size(block))

    def pop(self, position: Value) -> Value:
        block, last = self.block(position), self.count.load(I64) - 1
        with self._code.count(position, last) as index:
            self._blocks.at(index, POINTER).store(self.block(index + 1))
        self.count.store(last)
        self.total.store(self.total.load(I64) - _size(block))
        return block

    def shrink(self, blocks: int, size: Value) -> None:
        """Drops the least recently used blocks, until at most `blocks` of `size` bytes in all remain."""
        with self._code.forever() as loop:
            loop.break_if((self.count.load(I64) <= blocks) & (self.total.load(I64) <= size))
            py.release(self.pop(self._code.constant(0)))


def _size(block: Value) -> Value:
    return block.at(py.SHAPE).load(POINTER).load(I64)


def _new_block(size: Value) -> Value:
    code = size.code
    shape = code.stack(I64)
    shape.store(size)
    return py.new_array(py.known_object(code, "uint8"), 1, shape, py.null(code), py.null(code))


def take_block(size: Value) -> Value:
    """A new reference to a block with `size` bytes from its `aligned_start`, or null and an exception."""
    return size.code.call("take_block", POINTER, size + (size < SMALLEST_PAGED).select(ALIGNMENT, PAGE))


def aligned_start(block: Value) -> Value:
    start = py.data_of(block)
    alignment = (_size(block) < SMALLEST_PAGED + PAGE).select(ALIGNMENT, PAGE)
    return start.at(-start.to(I64) & (alignment - 1))


def _define_take_block(module: Module) -> None:
    with module.function("take_block", POINTER, I64) as code:
        (size,) = code.arguments
        pool = _Pool(code)
        count = pool.count.load(I64)
        with code.count(0, count) as age:  # The latest is likeliest to be in the cache.
            position = count - 1 - age
            block = pool.block(position)
            fits = (_size(block) >= size) & (_size(block) <= size + size // 2)
            with code.when(fits & block.at(py.REFERENCES).load(I32).eq(1)):
                pool.append(pool.pop(position))
                code.ret(py.retain(block))

        fresh = code.variable(_new_block(size))
        with code.when(fresh.value.eq(0)):
            code.call("PyErr_Clear", None)
            pool.shrink(0, code.constant(0))
            fresh.value = _new_block(size)
        with code.when(fresh.value.ne(0) & (size <= MOST_BYTES)):
            pool.shrink(MOST_BLOCKS - 1, MOST_BYTES - size)
            pool.append(py.retain(fresh.value))
        code.ret(fresh.value)


def define_allocate(module: Module) -> None:
    """`allocate(dtype, size, ndim, shape, strides)` gives a new array, or null with an exception set."""
    module.data("pool", bytes(8 * (2 + MOST_BLOCKS)))
    _define_take_block(module)
    with module.function("allocate", POINTER, POINTER, I64, I64, POINTER, POINTER) as code:
        dtype, size, ndim, shape, strides = code.arguments
        with code.when(size < SMALLEST_POOLED):
            code.ret(py.new_array(dtype, ndim, shape, strides, py.null(code)))
        block = take_block(size)
        with code.when(block.eq(0)):
            code.ret(0)
        array = py.new_array(dtype, ndim, shape, strides, aligned_start(block))
        with code.when(array.eq(0)):
            py.release(block)
            code.ret(0)
        code.call("PyArray_SetBaseObject", I32, array, block)  # Takes over our reference.
        code.ret(array)
