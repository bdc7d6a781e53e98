"""Which boxes of a buffer the copy engine can load."""

from tilewright.cuda.codegen import integers
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer

# It wants rows that start at a multiple of this many bytes.
COPY_ALIGNMENT = 16
LONGEST_BOX, MOST_DIMENSIONS, LARGEST_SPAN = 256, 5, 1 << 35


def dimensions(buffer: Buffer, box: tuple[int, ...]) -> tuple[int, ...] | None:
    """Those that a descriptor would have, outermost first. None if there can't be one."""
    if not all(isinstance(n, int) and n > 0 for n in buffer.shape + buffer.layout):
        return None
    shape, strides = ([*map(sym.static, part)] for part in (buffer.shape, buffer.layout))
    size, present = buffer.dtype.itemsize, (d for d in range(len(shape)) if shape[d] > 1 or box[d] > 1)
    *outer, last = order = tuple(sorted(present, key=lambda d: -strides[d]))
    has_rows = strides[last] == 1 and box[last] * size >= 2 * COPY_ALIGNMENT
    is_regular = all(strides[d] * size % COPY_ALIGNMENT == 0 for d in outer)
    is_small = max(box) <= LONGEST_BOX and len(order) <= MOST_DIMENSIONS
    is_near = sym.most(buffer.span) < LARGEST_SPAN and max(shape) <= integers.LARGEST_NARROW
    return order if has_rows and is_regular and is_small and is_near else None
