"""What each ATen operator that we claim computes, in NumPy and `tilewright.layers`."""

from tilewright.torch.aten import (  # noqa: F401
    attention,
    constructors,
    images,
    indexing,
    networks,
    numbers,
    pointwise,
    reductions,
    transformers,
    views,
)
from tilewright.torch.aten.collectives import is_collective
from tilewright.torch.aten.control import inner_graph
from tilewright.torch.aten.table import TABLE, apply, is_free, is_idle, supports, writes

__all__ = ["TABLE", "apply", "inner_graph", "is_collective", "is_free", "is_idle", "supports", "writes"]
