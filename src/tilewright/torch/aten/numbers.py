"""Python's arithmetic on symbolic sizes."""

import math
import operator
from typing import Any

import torch

from tilewright.layers.arrays import greater, lesser
from tilewright.torch.aten.table import TABLE, Entry, lowers
from tilewright.torch.examples import value_of


def _on_integers(node: Any, *operands: Any) -> bool:
    return isinstance(value_of(node), torch.SymInt | int)


_OPERATORS = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.neg)
_ON_FLOATS = (operator.truediv, operator.pow, math.floor, math.ceil, math.trunc)
TABLE.update({function: Entry(function, is_free=True) for function in (*_OPERATORS, *_ON_FLOATS)})
TABLE[torch.sym_float] = Entry(lambda n: n * 1.0, is_free=True)
TABLE[torch.sym_sum] = Entry(sum, is_free=True)
TABLE[torch.sym_max] = Entry(greater, is_free=True, when=_on_integers)
TABLE[torch.sym_min] = Entry(lesser, is_free=True, when=_on_integers)

lowers("sym_size.int", is_free=True)(lambda x, dim: x.shape[dim])
lowers("sym_numel.default", is_free=True)(lambda x: x.size)
