"""The memory that long causal attention needs beyond its inputs and output. Linux only."""

import os
import re
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.cases import MEMORY_CASE, OVERHEAD_CASE
from benchmarks.checking import check_outputs
from benchmarks.contenders import CONTENDERS, TILEWRIGHT

RESET_PEAK_RESIDENT = "5"  # See proc_pid_clear_refs(5).


def measure_extra_bytes() -> int:
    """Counts the compilation as well as the call, since either may allocate the workspace."""
    # With an empty cache both programs really compile, and the first takes LLVM's own pages into memory.
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, TILEWRIGHT_CACHE_DIR=cache):
        return _extra_bytes()


def _extra_bytes() -> int:
    library = CONTENDERS[TILEWRIGHT].load()
    library.prepare(OVERHEAD_CASE.program, OVERHEAD_CASE, OVERHEAD_CASE.arguments()).run_once()
    args = MEMORY_CASE.arguments()
    Path("/proc/self/clear_refs").write_text(RESET_PEAK_RESIDENT)
    before = peak_resident_bytes()
    (output,) = library.prepare(MEMORY_CASE.program, MEMORY_CASE, args).run_once()
    extra = peak_resident_bytes() - before - output.nbytes
    # One head only: NumPy would need gigabytes for all the scores.
    check_outputs([output[-1]], MEMORY_CASE.expected([arg[-1] for arg in args]))
    return extra


def peak_resident_bytes() -> int:
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1])
