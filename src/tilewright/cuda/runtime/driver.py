"""The calls into CUDA's driver that torch and Triton don't offer."""

import weakref
from collections.abc import Callable
from typing import Any

from cuda.bindings import driver

WARP = 32


def _checked(outcome: tuple[Any, ...]) -> Any:
    status, *values = outcome
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"CUDA failed with {status!r}")
    return values[0] if values else None


def version() -> int:
    """The major version of CUDA."""
    return int(_checked(driver.cuDriverGetVersion())) // 1000


def clear(address: int, nbytes: int, stream: int) -> None:
    _checked(driver.cuMemsetD8Async(address, 0, nbytes, stream))


def upload(address: int, source: int, nbytes: int, stream: int) -> None:
    _checked(driver.cuMemcpyHtoDAsync(address, source, nbytes, stream))


def download(target: int, address: int, nbytes: int, stream: int) -> None:
    """Waits for the stream."""
    _checked(driver.cuMemcpyDtoHAsync(target, address, nbytes, stream))
    _checked(driver.cuStreamSynchronize(stream))


def resident_per_core(kernel: Any) -> int:
    threads, shared = WARP * kernel.metadata.num_warps, kernel.metadata.shared
    function = driver.CUfunction(kernel.function)
    return int(_checked(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, shared)))


class Graph:
    """The launches that `record` makes on the stream that it is given, to be started as one."""

    def __init__(self, record: Callable[[int], object]) -> None:
        stream = _checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        _checked(
            driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        )
        try:
            record(int(stream))
        finally:
            outcome = driver.cuStreamEndCapture(stream)
            driver.cuStreamDestroy(stream)
        graph = _checked(outcome)
        self._executable = _checked(driver.cuGraphInstantiate(graph, 0))
        driver.cuGraphDestroy(graph)
        weakref.finalize(self, driver.cuGraphExecDestroy, self._executable).atexit = False

    def launch(self, stream: int) -> None:
        _checked(driver.cuGraphLaunch(self._executable, stream))
