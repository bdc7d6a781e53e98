"""The libraries in the race. Each is a module that only its own process imports, and that defines:

- `formulations(case)`: the ways to write the program in that library; the fastest correct one counts.
- `prepare(formulation, case, args)`: a `Runner`, with the NumPy `args` in the library's own tensor type.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Runner:
    """`function(*args)` is what gets timed; `fetch` turns its result into the case's outputs."""

    function: Callable
    args: Sequence
    fetch: Callable[[Any, Sequence], list[np.ndarray]]

    def run_once(self) -> list[np.ndarray]:
        return self.fetch(self.function(*self.args), self.args)


def as_stored(args: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For a library that has only C's order, an array in Fortran's is its transpose: the same bytes."""
    return [arg.T if np.isfortran(arg) else arg for arg in args]


@dataclass(frozen=True)
class Contender:
    title: str
    module: str
    environment: Mapping[str, str] = field(default_factory=dict)

    def load(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.module}")


# Only for OpenMP users: binding pins the main thread, and other thread pools would inherit its one core.
BOUND_OPENMP = {"OMP_PROC_BIND": "close", "OMP_PLACES": "cores"}

TILEWRIGHT = "tilewright"
INTERFACES = {
    "tensors": Contender("Torch arguments", "interfaces.tensors"),
    "symbolic": Contender("Symbolic shapes", "interfaces.symbolic"),
    "torch.compile": Contender("torch.compile", "interfaces.torch_compile"),
    "onnx": Contender("ONNX", "interfaces.onnx_model"),
    "saved": Contender("Saved", "interfaces.saved"),
    "avx2": Contender("AVX2", "tilewright_jit", {"TILEWRIGHT_VECTORS": "avx2"}),
}
PEERS = {
    "eager": Contender("PyTorch", "torch_eager", BOUND_OPENMP),
    "inductor": Contender("Inductor", "torch_inductor", BOUND_OPENMP),
    "jax": Contender("JAX", "jax_jit", {"JAX_PLATFORMS": "cpu"}),
    "onnxruntime": Contender("ONNX Runtime", "onnx_runtime"),
    # Its products run inside parallel loops, where BLAS must start no threads of its own.
    "numba": Contender("Numba", "numba_jit", {**BOUND_OPENMP, "OPENBLAS_NUM_THREADS": "1"}),
    "numpy": Contender("NumPy", "numpy_plain"),
}
CONTENDERS = {TILEWRIGHT: Contender("Tilewright", "tilewright_jit"), **INTERFACES, **PEERS}
DEFAULT_CONTENDERS = (TILEWRIGHT, *(name for name in PEERS if name != "numpy"))


def titles(contenders: Sequence[str]) -> list[str]:
    return [CONTENDERS[name].title for name in contenders]
