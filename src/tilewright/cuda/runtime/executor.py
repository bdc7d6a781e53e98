"""Makes a program's calls on a GPU, on the caller's stream."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import triton

from tilewright import hosting
from tilewright.cuda.codegen import Module
from tilewright.cuda.runtime import driver
from tilewright.cuda.runtime.launching import ALIGNMENT, Kernels, Launching, Rehearsal, Waiting, device_bytes
from tilewright.cuda.runtime.loading import DIVISOR
from tilewright.cuda.runtime.transfers import Copy, downloaded
from tilewright.devices import DeviceView, torch_dtype
from tilewright.ir.interpreter import integer
from tilewright.ir.levels import Signature
from tilewright.ir.symbolic import round_up
from tilewright.steps import Output, Plan

# A program remembers this many sets of sizes, and of addresses.
MOST_REMEMBERED = 64
# The user's own graphs point at these programs' code and constants, and nothing says when they are gone.
_captured: set["Executor"] = set()


class _Layout(NamedTuple):
    shape: list[int]
    strides: list[int]
    dtype: Any

    @staticmethod
    def of(output: Output, sizes: hosting.Sizes) -> "_Layout":
        shape, strides = ([int(integer(n, sizes)) for n in part] for part in (output.shape, output.strides))
        return _Layout(
            shape, [stride // output.dtype.itemsize for stride in strides], torch_dtype(output.dtype)
        )


class _Replay:
    """A graph holds addresses. Torch's allocator soon repeats its own, and the second use records one."""

    graph: driver.Graph | None = None
    calls = 0


class Executor:
    _records_graphs = True

    def __init__(
        self, module: Module, unaligned: Callable[[], Module], plan: Plan, signature: Signature
    ) -> None:
        self._module, self._plan, self._signature = module, plan, signature
        self._device = device = torch.device(
            plan.device if plan.device != "cpu" else torch.cuda.current_device()
        )
        self._kernels = Kernels(module, device)
        self._unaligned = functools.cache(lambda: Kernels(unaligned(), device))
        self._current_stream = triton.runtime.driver.active.get_current_stream
        self._state_bytes = round_up(8 * module.state_words, ALIGNMENT)
        self._waits = module.waits or bool(module.starts) or any(output.is_late for output in plan.outputs)
        self._needs = functools.lru_cache(MOST_REMEMBERED)(functools.partial(_needs, plan))
        self._rehearsals: dict[tuple[Any, ...], Rehearsal] = {}
        self._streams: set[int] = set()
        self._replays = functools.lru_cache(MOST_REMEMBERED)(lambda key: _Replay())
        constants = [buffer.data for buffer in module.buffers if buffer.data is not None]
        with torch.cuda.device(device):
            if (constants or module.can_fail) and torch.cuda.is_current_stream_capturing():
                raise RuntimeError(f"call {signature.name} once before you capture it in a CUDA graph")
            self._constants = [Copy(data, device, self._current_stream(device.index)) for data in constants]
            # Where replays of the user's graphs leave their failure.
            self._report = torch.zeros(2, dtype=torch.int64, device=device) if module.can_fail else None
            if constants or module.can_fail:
                torch.cuda.current_stream().synchronize()

    def __call__(self, values: tuple[Any, ...]) -> Sequence[Any]:
        if torch.cuda.current_device() != self._device.index:
            with torch.cuda.device(self._device):
                return self(values)
        stream, is_captured = (
            self._current_stream(self._device.index),
            torch.cuda.is_current_stream_capturing(),
        )
        if not is_captured and self in _captured:
            self._raise_replayed_failure(stream)
        if self._constants and not is_captured and stream not in self._streams:
            self._streams.add(stream)
            for constant in self._constants:  # Torch then waits for this stream before it reuses them.
                constant.tensor.record_stream(torch.cuda.current_stream())
        sizes, copies = values[len(self._plan.inputs) :], list[tuple[Copy, bool]]()
        arguments, low_bits = self._arguments(values, copies, stream, is_captured)
        kernels = self._unaligned() if low_bits % DIVISOR else self._kernels
        results = [
            torch.empty_strided(a, b, dtype=dtype, device=self._device) for a, b, dtype in self._needs(sizes)
        ]
        arguments += [result.data_ptr() for result in results]
        arguments += [constant.address for constant in self._constants]
        arguments += sizes
        if is_captured:
            if self._module.starts:
                raise RuntimeError(
                    f"{self._signature.name} has collectives, so a CUDA graph can't capture it"
                )
            if self._waits:
                raise RuntimeError(
                    f"{self._signature.name} can't be captured in a CUDA graph: it needs memory whose size "
                    "depends on values, so the host must wait for them"
                )
            _captured.add(self)
        if self._waits:
            results = self._run_and_wait(kernels, arguments, results, sizes, stream)
        else:
            self._run(kernels, arguments, sizes, stream, is_captured)
        for copy, is_written in copies:
            if is_written:
                copy.write_back(stream)
        if self._plan.device != "cpu":
            return results
        return [_on_host(*pair, stream) for pair in zip(results, self._plan.outputs, strict=True)]

    def _arguments(
        self, values: tuple[Any, ...], copies: list[tuple[Copy, bool]], stream: int, is_captured: bool
    ) -> tuple[list[int], int]:
        """Each one's address or bits, and the addresses' bits together. The host's arrays get `copies`."""
        arguments, low_bits = [], 0
        for value, source, buffer in zip(values, self._plan.inputs, self._signature.arguments, strict=False):
            if isinstance(value, DeviceView):
                address = value.address + source.offset
            elif buffer.by_value:
                arguments.append(hosting.bits_of(np.asarray(value)))
                continue
            elif is_captured:
                raise RuntimeError(f"{buffer.name} isn't on the GPU, so a CUDA graph can't capture this call")
            else:
                copy = Copy(hosting.argument(value, source, buffer), self._device, stream)
                copies.append((copy, buffer in self._module.written))
                address = copy.address
            arguments.append(address)
            low_bits |= address
        return arguments, low_bits

    def _launch(self, kernels: Kernels, gpu: Any, *arguments: int) -> Any:
        return kernels.names["launch"](gpu, *arguments)

    def _run(
        self, kernels: Kernels, arguments: list[int], sizes: tuple[int, ...], stream: int, is_captured: bool
    ) -> None:
        if (rehearsal := self._rehearsals.get(key := (kernels, *sizes))) is None:
            self._launch(kernels, rehearsal := Rehearsal(kernels, ALIGNMENT), 0, 0, *arguments)
            if len(self._rehearsals) >= MOST_REMEMBERED:
                self._rehearsals.clear()
            self._rehearsals[key] = rehearsal
        # Torch gives this to nobody but later work on the same stream.
        memory = (
            device_bytes(nbytes, self._device) if (nbytes := self._state_bytes + rehearsal.nbytes) else None
        )
        state = 0 if memory is None else memory.data_ptr()
        report = self._report.data_ptr() + 8 if is_captured and self._report is not None else state + 8

        def record(on: int) -> None:
            self._launch(
                kernels, Launching(kernels, state + self._state_bytes, on), state, report, *arguments
            )

        if is_captured or not self._records_graphs:
            record(stream)
        else:
            replay = self._replays((state, *arguments))
            if replay.graph is None and replay.calls:
                replay.graph = driver.Graph(record)
            (record if replay.graph is None else replay.graph.launch)(stream)
            replay.calls = 1
        if self._module.can_fail and not is_captured:
            Launching(kernels, 0, stream).read(state, 0)

    def _run_and_wait(
        self, kernels: Kernels, arguments: list[int], early: list[Any], sizes: tuple[int, ...], stream: int
    ) -> list[Any]:
        gpu, plan = Waiting(kernels, stream), self._plan
        state = gpu.allocate(self._state_bytes)
        with gpu.collectives.flights:
            addresses, reported = self._launch(kernels, gpu, state, state + 8, *arguments)
        if self._module.can_fail:
            gpu.read(state, 0)
        known = dict(zip((*plan.sizes, *plan.reported), (*sizes, *reported), strict=True))

        def late(output: Output) -> Any:
            """A copy, which is no larger than it need be. A result that nothing writes has no memory."""
            (shape, strides, dtype), memory = _Layout.of(output, known), gpu.memory.get(addresses.pop(0))
            result = torch.empty_strided(shape, strides, dtype=dtype, device=self._device)
            if memory is not None and (nbytes := result.numel() * dtype.itemsize):
                result.as_strided([result.numel()], [1]).view(torch.uint8).copy_(memory[:nbytes])
            return result

        return [late(output) if output.is_late else early.pop(0) for output in plan.outputs]

    def _raise_replayed_failure(self, stream: int) -> None:
        if self._report is not None:
            try:
                Launching(self._kernels, 0, stream).read(self._report.data_ptr(), 0)
            except Exception as error:
                self._report.zero_()
                error.add_note("This happened earlier, in a replay of a CUDA graph. This call has not run.")
                raise


def _needs(plan: Plan, sizes: tuple[int, ...]) -> list[_Layout]:
    known = dict(zip(plan.sizes, sizes, strict=True))
    return [_Layout.of(output, known) for output in plan.outputs if not output.is_late]


def _on_host(tensor: Any, output: Output, stream: int) -> Any:
    size = output.dtype.itemsize
    flat = downloaded(tensor.data_ptr(), tensor.numel() * size, stream)
    return np.ndarray(tensor.shape, output.dtype, flat, 0, [stride * size for stride in tensor.stride()])
