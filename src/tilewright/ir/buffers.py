"""Named, typed, strided memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import Array, DType
from tilewright.ir.interning import remembered
from tilewright.ir.symbolic import Int

# The caller owns arguments and receives results. Workspace carries values between tasks, and a local
# lives within one task. A block sees all but its locals as parameters.
Space: TypeAlias = Literal["argument", "result", "constant", "workspace", "local", "parameter"]


@dataclass(eq=False)
class Buffer:
    """`strides` count elements. They are None while the compiler has yet to choose the layout.

    Two buffers never share memory that either writes. A constant holds its C-ordered `data`.
    A `packed` buffer is a factor of a contraction, in whole panels of the matrix unit's columns.
    An argument that is `by_value` is a number that the caller holds, not an array.
    One that `is_split` holds the high, middle and low bfloat16 parts of float32 values.
    """

    name: str
    space: Space
    dtype: DType
    shape: tuple[Int, ...]
    strides: tuple[Int, ...] | None = None
    data: Array | None = None
    like: "Buffer | None" = None
    packed: bool = False
    by_value: bool = False
    is_split: bool = False

    def twin(self, name: str) -> "Buffer":
        """A local of the same type, which tiling cuts just as it cuts this buffer."""
        return Buffer(name, "local", self.dtype, self.shape, like=self)

    @property
    def layout(self) -> tuple[Int, ...]:
        return sym.dense_strides(self.shape) if self.strides is None else self.strides

    def address(self, index: Sequence[Int]) -> Int:
        return sym.dot(index, self.layout)

    @property
    def span(self) -> Int:
        """The number of elements from the lowest to the highest. It may be anything if there are none."""
        return _span(tuple(self.shape), tuple(self.layout))

    @property
    def nbytes(self) -> int:
        """The most memory that it can need."""
        return max(0, sym.most(self.span)) * self.dtype.itemsize

    @property
    def typical_bytes(self) -> int:
        return max(0, sym.typical(self.span)) * self.dtype.itemsize


@remembered
def _span(shape: tuple[Int, ...], strides: tuple[Int, ...]) -> Int:
    if 0 in shape:
        return 0
    steps = (-stride if sym.bounds(stride)[1] <= 0 else stride for stride in strides)
    return sym.dot([size - 1 for size in shape], steps) + 1
