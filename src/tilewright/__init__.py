"""Tilewright compiles NumPy functions and models to fused code for CPUs, GPUs and NPUs.

Start with `tilewright.jit`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tilewright.errors import CompileError

if TYPE_CHECKING:
    from tilewright.cluster import Cluster
    from tilewright.explanation import explain
    from tilewright.frontend.blocking import batch_to_space, space_to_batch
    from tilewright.frontend.capture import constant
    from tilewright.frontend.collectives import all_gather, all_reduce, all_to_all, reduce_scatter
    from tilewright.frontend.flow import parallel, tiles
    from tilewright.frontend.scopes import scope
    from tilewright.jitted import jit
    from tilewright.machine import Machine
    from tilewright.program import Program
    from tilewright.saving.errors import LoadError, SaveError
    from tilewright.saving.files import load
    from tilewright.tuning import tune
    from tilewright.verification import VerificationError, verify

__version__ = "0.1.0"
__all__ = [
    "Cluster",
    "CompileError",
    "LoadError",
    "Machine",
    "Program",
    "SaveError",
    "VerificationError",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "batch_to_space",
    "constant",
    "explain",
    "jit",
    "load",
    "parallel",
    "reduce_scatter",
    "scope",
    "space_to_batch",
    "tiles",
    "tune",
    "verify",
]

# These load on first use, so that importing the package costs nothing.
_HOMES = {
    **dict.fromkeys(("all_gather", "all_reduce", "all_to_all", "reduce_scatter"), "frontend.collectives"),
    "batch_to_space": "frontend.blocking",
    "Cluster": "cluster",
    "constant": "frontend.capture",
    "explain": "explanation",
    "jit": "jitted",
    "load": "saving.files",
    "LoadError": "saving.errors",
    "Machine": "machine",
    "Program": "program",
    "parallel": "frontend.flow",
    "SaveError": "saving.errors",
    "scope": "frontend.scopes",
    "space_to_batch": "frontend.blocking",
    "tiles": "frontend.flow",
    "tune": "tuning",
    "VerificationError": "verification",
    "verify": "verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
