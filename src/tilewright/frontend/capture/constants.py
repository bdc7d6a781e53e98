"""Arrays that the user has promised will never change."""

import weakref

import numpy as np
from numpy.typing import ArrayLike

from tilewright.frontend.recording import is_traced
from tilewright.ir.dtypes import Array

_constants: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()


def constant(array: ArrayLike) -> Array:
    """A read-only copy of `array`, which the compiler may fold and pre-pack.

    >>> weight = constant(np.ones((4, 4)))
    >>> weight.flags.writeable
    False
    """
    if is_traced(array):
        return np.copy(array)
    source = np.asarray(array)
    source = source.astype(source.dtype.newbyteorder("="), copy=False)
    # Over bytes, not even `setflags` can make it writeable again.
    frozen = np.frombuffer(source.tobytes(), source.dtype).reshape(source.shape)
    _constants[id(frozen)] = frozen
    return frozen


def is_constant(array: object) -> bool:
    return _constants.get(id(array)) is array
