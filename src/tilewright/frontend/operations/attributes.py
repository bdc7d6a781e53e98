"""Questions about an array.

Every array also has `shape`, `dtype`, `ndim`, `size`, `len()` and iteration. `item` and `tolist` need values
that depend on no array argument.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tilewright.composites.indexing import Region
from tilewright.frontend.diagnostics import OUTSIDE
from tilewright.frontend.dispatch import attribute, implements, method
from tilewright.frontend.integers import wrap_all
from tilewright.frontend.operands import as_array, as_axes, sample
from tilewright.frontend.tracer import Tracer
from tilewright.ir.tensor import Full


class Flags(NamedTuple):
    c_contiguous: bool
    f_contiguous: bool
    writeable: bool

    @property
    def contiguous(self) -> bool:
        return self.c_contiguous

    def __getitem__(self, name: Any) -> Any:
        return getattr(self, {"C": "c_contiguous", "F": "f_contiguous"}.get(name, name.lower()))


attribute("flags")(lambda x: Flags(x.layout.c_contiguous, x.layout.f_contiguous, x.writeable))
attribute("strides")(lambda x: wrap_all(stride * x.dtype.itemsize for stride in x.layout.strides))
attribute("itemsize")(lambda x: x.dtype.itemsize)
attribute("nbytes")(lambda x: x.size * x.dtype.itemsize)
implements(np.shape)(lambda a: as_array(a).shape)
implements(np.ndim)(lambda a: as_array(a).ndim)


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    x = as_array(a)
    return math.prod(x.shape[axis] for axis in as_axes(axis, x.ndim))


def _asking_about_dtypes(function: Any) -> Any:
    return lambda *args, **keywords: function(*map(sample, args), **keywords)


for _function in (np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj):
    implements(_function)(_asking_about_dtypes(_function))


@implements(np.real)
@attribute("real")
@method("conj", "conjugate")
def real(val: Any) -> Tracer:
    return as_array(val)


@implements(np.imag)
@attribute("imag")
def imag(val: Any) -> Tracer:
    x = as_array(val)
    zeros = Tracer.result(Full(0, x.sizes, x.dtype))
    zeros.writeable = False
    return zeros


@method("view")
def view(a: Tracer, dtype: Any = None) -> Tracer:
    if dtype is not None and np.dtype(dtype) != a.dtype:
        raise NotImplementedError(f"a view as another dtype isn't supported. Use astype, or {OUTSIDE}")
    return a.seen_through(Region.whole(a.sizes))


method("item")(lambda x, *index: x.known(".item()", "Keep it a NumPy value").item(*index))
method("tolist")(lambda x: x.known(".tolist()", "Keep it an array").tolist())
