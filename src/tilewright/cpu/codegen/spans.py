"""The points that one vector holds, and how they are loaded and stored."""

from dataclasses import dataclass
from typing import TypeAlias

from tilewright.cpu.llvm.builder import Value
from tilewright.ir.dtypes import I64, DType
from tilewright.ir.symbolic import Var
from tilewright.passes.stages.access import DENSE_STRIDE

# The elements from each lane to the next. With None, a place is a vector of every lane's address.
Stride: TypeAlias = int | Value | None


@dataclass(frozen=True)
class Span:
    """The points of `variable` that one vector holds: `lanes` of them, less those that `mask` turns off.

    It starts at a multiple of `alignment`, which is 1 or at least `lanes`.
    """

    variable: Var
    start: Value
    lanes: int
    alignment: int
    mask: Value | None = None

    def load(self, place: Value, stride: Stride, dtype: DType, channel: int | None) -> Value:
        """If each lane is one `channel` of a pixel, whole pixels are loaded, which all channels share."""
        if stride == 0:
            return place.load(dtype).spread(self.lanes)
        if stride is None or stride == 1:
            return place.load(dtype, self.lanes, self.mask)
        if self.mask is not None:
            return self._each_lane(place, stride, dtype).load(dtype, self.lanes, self.mask)
        if isinstance(stride, int) and abs(stride) <= DENSE_STRIDE:
            last = (self.lanes - 1) * stride
            first, width = min(0, last) - (channel or 0), 1 if channel is None else abs(stride)
            whole = place.at(first, dtype).load(dtype, abs(last) + width)
            return whole.shuffle([lane * stride - first for lane in range(self.lanes)])
        return load_each([place.at(stride * lane, dtype) for lane in range(self.lanes)], dtype)

    def store(self, place: Value, stride: Stride, value: Value, bypasses: bool) -> None:
        """One that `bypasses` the caches does so where it is a whole, aligned vector."""
        if stride is None or stride == 1:
            place.store(value, self.mask, bypasses and stride == 1 and self.lanes == self.alignment)
        elif self.mask is not None:
            self._each_lane(place, stride, value.dtype).store(value, self.mask)
        else:
            for lane in range(self.lanes):
                place.at(stride * lane, value.dtype).store(value.lane(lane))

    def _each_lane(self, first: Value, stride: int | Value, dtype: DType) -> Value:
        return first.at(first.code.lane_numbers(I64, self.lanes) * stride, dtype)


def load_each(addresses: list[Value], dtype: DType) -> Value:
    vector = addresses[0].code.undefined(dtype, len(addresses))
    for lane, address in enumerate(addresses):
        vector = vector.with_lane(lane, address.load(dtype))
    return vector
