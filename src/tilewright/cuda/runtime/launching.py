"""What a module's `launch` function is given as `gpu`."""

from typing import Any, NamedTuple

import numpy as np
import torch
from triton.tools.tensor_descriptor import TensorDescriptor

from tilewright.cuda.codegen import Module
from tilewright.cuda.runtime import driver
from tilewright.cuda.runtime.assembling import Target
from tilewright.cuda.runtime.collectives import Collectives
from tilewright.cuda.runtime.loading import DIVISOR, Loaded
from tilewright.ir.symbolic import round_up
from tilewright.passes.tasks.memory import Arena

ALIGNMENT = 256


class Kernels(Loaded):
    """A module's kernels on one device. Each is compiled when it is first launched."""

    def __init__(self, module: Module, device: Any) -> None:
        super().__init__(module)
        gpu = torch.cuda.get_device_properties(device)
        self.device, self._cores = device, gpu.multi_processor_count
        self._target = Target(10 * gpu.major + gpu.minor, gpu.shared_memory_per_block_optin, driver.version())
        self._entries = {id(self.names[entry.name]): entry for entry in module.entries}
        self._variants: dict[tuple[int, ...], tuple[Any, int]] = {}

    def variant(self, function: Any, values: tuple[Any, ...]) -> tuple[Any, int]:
        """The kernel for these arguments, and the most programs that it may have."""
        key = id(function), *[place for place, v in enumerate(values) if type(v) is int and not v % DIVISOR]
        if key not in self._variants:
            entry = self._entries[key[0]]
            kernel = self.build(entry, key[1:], self._target)
            kernel[1, 1, 1]  # This loads it.
            resident = driver.resident_per_core(kernel) * self._cores
            self._variants[key] = kernel, resident if entry.cooperative else 1 << 31
        return self._variants[key]


class _Base(NamedTuple):
    """As much of a tensor as a descriptor asks for."""

    address: int
    dtype: Any

    def data_ptr(self) -> int:
        return self.address


class Rehearsal:
    """Launches nothing, but places memory in one arena from `start`."""

    def __init__(self, kernels: Kernels, start: int = 0) -> None:
        self.kernels, self.nbytes = kernels, 0
        self._start, self._arena, self._sizes = start, Arena(), dict[int, int]()

    def allocate(self, nbytes: int) -> int:
        size = round_up(max(nbytes, 1), ALIGNMENT)
        offset = self._arena.take(size)
        self._sizes[offset], self.nbytes = size, max(self.nbytes, offset + size)
        return self._start + offset

    def free(self, address: int) -> None:
        if address and (size := self._sizes.pop(offset := address - self._start, 0)):
            self._arena.release(offset, offset + size)

    def clear(self, address: int, nbytes: int) -> None:
        pass

    def describe(self, address: int, dtype: str, shape: list[int], strides: list[int], box: list[int]) -> Any:
        pass

    def at(self, site: int) -> "Rehearsal":
        """A timed module says where each launch is from."""
        return self

    def launch(self, function: Any, programs: int, *values: Any) -> None:
        pass

    def fail(self, number: int) -> None:
        raise self.kernels.error(number)


class Launching(Rehearsal):
    def __init__(self, kernels: Kernels, start: int, stream: int) -> None:
        super().__init__(kernels, start)
        self.stream = stream

    def clear(self, address: int, nbytes: int) -> None:
        driver.clear(address, nbytes, self.stream)

    def describe(self, address: int, dtype: str, shape: list[int], strides: list[int], box: list[int]) -> Any:
        return TensorDescriptor(_Base(address, getattr(torch, dtype)), shape, strides, box)

    def launch(self, function: Any, programs: int, *values: Any) -> None:
        if programs > 0:
            kernel, most = self.kernels.variant(function, values)
            kernel[min(programs, most), 1, 1](*values, stream=self.stream)

    def read(self, state: int, slot: int) -> int:
        """Waits for the device, and raises the call's failure if there was one."""
        words = np.empty(max(slot + 1, 2), np.int64)
        driver.download(words.ctypes.data, state, words.nbytes, self.stream)
        if words[1]:
            self.fail(int(words[1]))
        return int(words[slot])


class Waiting(Launching):
    """For a call that can't be rehearsed or replayed. `memory` has what it holds, by address."""

    def __init__(self, kernels: Kernels, stream: int) -> None:
        super().__init__(kernels, 0, stream)
        self.memory: dict[int, Any] = {}
        self.collectives = Collectives(kernels.module.starts, str(kernels.device))

    def allocate(self, nbytes: int) -> int:
        tensor = device_bytes(nbytes, self.kernels.device)
        self.memory[address := int(tensor.data_ptr())] = tensor
        return address

    def free(self, address: int) -> None:
        self.memory.pop(address, None)


def device_bytes(nbytes: int, device: Any) -> Any:
    if nbytes >= 1 << 62:
        raise MemoryError
    return torch.empty(max(nbytes, 8), dtype=torch.uint8, device=device)
