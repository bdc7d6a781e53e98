"""All of memory as one buffer. Making one for each size would leave ctypes with a class for each."""

import ctypes
from typing import Any

LOWEST_ADDRESS = 64
ADDRESS_SPACE: Any = (ctypes.c_uint8 * (1 << 62)).from_address(LOWEST_ADDRESS)


def memory_at(address: int, nbytes: int) -> memoryview:
    return memoryview(ADDRESS_SPACE)[address - LOWEST_ADDRESS :][:nbytes]
