"""The operators that PyTorch rewrites for us, in terms of those in the table."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from tilewright.torch.aten import TABLE
from tilewright.torch.examples import memory_order

aten = torch.ops.aten

# Those that PyTorch can decompose, though it doesn't for its core operator set.
_BEYOND_THE_CORE = """_adaptive_avg_pool2d _addmm_activation _batch_norm_no_update _batch_norm_with_update
    _batch_norm_with_update_functional _native_batch_norm_legit _native_batch_norm_legit_functional
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d addmv batch_norm_backward
    dist grid_sampler_2d linalg_vector_norm narrow_copy native_batch_norm native_group_norm permute_copy
    unbind_copy upsample_bicubic2d upsample_nearest1d upsample_nearest2d upsample_nearest3d view_copy"""


def _dropout(x: torch.Tensor, chance: float, train: bool | None) -> Any:
    """Draws what eager mode does on a CPU. The mask reads no data, so it can be made before the rest."""
    if train is False or chance in (0, 1):
        keeps = train is False or chance == 0
        return x * keeps, torch.full_like(x, keeps, dtype=torch.bool)
    order = memory_order(torch.empty_like(x))  # It fills the mask in the order of memory.
    blank = torch.empty([x.shape[axis] for axis in order], dtype=torch.bool, device=x.device)
    mask = aten.bernoulli.p(blank, 1 - chance).permute([order.index(axis) for axis in range(x.ndim)])
    return x * mask * (1 / (1 - chance)), mask


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    others = get_decompositions([getattr(aten, name) for name in _BEYOND_THE_CORE.split()])
    table = {**dict(core_aten_decompositions().items()), **others}
    # A decomposition would draw other numbers than eager mode does.
    kept = {op for op in table if op in TABLE or torch.Tag.nondeterministic_seeded in op.tags}
    return {op: rule for op, rule in table.items() if op not in kept} | {
        aten.native_dropout.default: _dropout
    }
