"""From a module's text to Triton's functions, and from those to machine code. Neither needs a GPU."""

import builtins
import itertools
import linecache
import weakref
from collections.abc import Iterable
from typing import Any

from triton.compiler import ASTSource

from tilewright.cuda.codegen import Entry, Module
from tilewright.cuda.runtime.assembling import Target, compiled
from tilewright.errors import CompileError

# Triton uses wide loads only for addresses and sizes that it knows to be multiples of this.
DIVISOR = 16
_file_numbers = itertools.count()


class Loaded:
    """`names` holds the module's functions."""

    def __init__(self, module: Module) -> None:
        self.module, file = module, f"<tilewright kernels {next(_file_numbers)}>"
        # Triton reads a kernel's source, as a traceback would.
        linecache.cache[file] = len(module.text), None, module.text.splitlines(True), file
        weakref.finalize(self, linecache.cache.pop, file, None)
        self.names: dict[str, Any] = {"__name__": "tilewright_kernels"}
        exec(compile(module.text, file, "exec"), self.names)

    def error(self, number: int) -> Exception:
        failure = self.module.failures[number - 1]
        error: Exception = getattr(builtins, failure.error)(str(failure))
        return error

    def build(self, entry: Entry, divisible: Iterable[int], target: Target) -> Any:
        """A compiled kernel, for calls whose arguments at the `divisible` places are so."""
        attributes = {(place,): [["tt.divisibility", DIVISOR]] for place in divisible}
        source = ASTSource(self.names[entry.name], entry.signature, attrs=attributes)
        # A value must be the same wherever it is computed, so only the graph says what is fused.
        options = {"num_warps": entry.warps, "enable_fp_fusion": False, "enable_reflect_ftz": entry.flushes}
        options["launch_cooperative_grid"] = entry.cooperative
        fitting = []
        for stages in range(entry.stages, 0, -1):
            kernel = compiled(source, target, {**options, "num_stages": stages})
            if kernel.metadata.shared <= target.shared_bytes // entry.sharers:
                return kernel
            fitting += [kernel] * (kernel.metadata.shared <= target.shared_bytes)
        if fitting:
            return fitting[0]
        raise CompileError(
            f"a tile needs {kernel.metadata.shared} bytes of shared memory, and the GPU has "
            f"{target.shared_bytes}. Give a smaller `tile`."
        )
