"""Triton values as text, each with the index variables that its dimensions stand for."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.ir import dtypes
from tilewright.ir.dtypes import BOOL, DType
from tilewright.ir.symbolic import Var


class Tensor(NamedTuple):
    """`text` needs no parentheses. Without axes it is a scalar."""

    text: str
    axes: tuple[Var, ...] = ()

    def along(self, axes: Sequence[Var]) -> str:
        """The text, turned and expanded to broadcast against a tensor with these axes."""
        text, own = self.text, [axis for axis in axes if axis in self.axes]
        if own != list(self.axes):
            text = f"tl.permute({text}, {tuple(map(self.axes.index, own))})"
        if 0 < len(own) < len(axes):
            text += f"[{', '.join(':' if axis in own else 'None' for axis in axes)}]"
        return text


def type_name(dtype: DType) -> str:
    return "tl.int1" if dtype == BOOL else f"tl.{dtype.name}"


def stored_as(dtype: DType) -> DType:
    return dtypes.I8 if dtype == BOOL else dtype


def signature_name(dtype: DType) -> str:
    """The type as a kernel's signature has it."""
    prefix = "bf" if dtype == dtypes.BF16 else {"f": "fp", "u": "u"}.get(dtype.kind, "i")
    return f"{prefix}{8 * dtype.itemsize}"
