"""Checks each claimed operator on the calls that PyTorch's OpInfo samples make of it, gradients included.

The long mode checks every sample in float32, and a few in each other dtype. It takes operators' names:

    python -m tests.torch_backend.opinfo [add sum ...]
"""

import contextlib
import random
import sys
import warnings

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from tilewright.options import Options
from tilewright.torch import aten
from tilewright.torch.compiler import compile_aten
from tilewright.torch.decompositions import decompositions
from tilewright.torch.examples import DTYPES

# Where an operator has no OpInfo of its own name, those that reach it.
REACHED_BY = {
    "__lshift__": "bitwise_left_shift",
    "__rshift__": "bitwise_right_shift",
    "_log_softmax": "log_softmax",
    "_native_batch_norm_legit_no_training": "batch_norm",
    "_scaled_dot_product_flash_attention_for_cpu": "scaled_dot_product_attention",
    "_scaled_dot_product_flash_attention_for_cpu_backward": "scaled_dot_product_attention",
    "_softmax": "softmax",
    "_to_copy": "to bool bfloat16 long double",
    "_unsafe_index": "_unsafe_masked_index",
    "_unsafe_index_put": "_unsafe_masked_index_put_accumulate",
    "_unsafe_view": "view",
    "alias": "clone",
    "as_strided": "as_strided_copy",
    "avg_pool2d_backward": "avg_pool2d",
    "avg_pool3d_backward": "avg_pool3d",
    "convert_element_type": "to",
    "convolution": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    "convolution_backward": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    "copy": "slice_scatter",
    "copy_": "slice_scatter",
    "detach": "exp",
    "fma": "addcmul",
    "index": "__getitem__",
    "iota": "arange",
    "lift_fresh_copy": "clone",
    "max_pool2d_with_indices": "max_pool2d",
    "max_pool3d_with_indices": "max_pool3d",
    "max_pool3d_with_indices_backward": "max_pool3d",
    **{f"{kind}_pad{rank}d": "pad" for kind in ("reflection", "replication") for rank in (1, 2, 3)},
    "repeat_interleave": "argsort",
    "_int_mm": "mm",
}
# These operators take another's arguments, or a part of them.
op = torch.ops.aten
TWINS = {
    op.bitwise_left_shift.Tensor: lambda *args: op.__lshift__.Tensor(*args),
    op.bitwise_right_shift.Tensor: lambda *args: op.__rshift__.Tensor(*args),
    op.clone.default: lambda x, **_: (op.lift_fresh_copy(x), op.alias(x)),
    op.arange.default: lambda end, **_: torch.ops.prims.iota(
        int(end), start=2, step=-3, dtype=torch.int64, device="cpu", requires_grad=False
    ),
    op.addcmul.default: lambda *args, **_: torch.ops.prims.fma(*args),
    op.sort.stable: lambda x, **_: op.repeat_interleave(
        counts := (x > 0).flatten() * 2, output_size=counts.sum()
    ),
    op.view.default: op._unsafe_view,
    op.as_strided_copy.default: lambda *args: op.as_strided(*args[:3]),
    op._to_copy.default: lambda x, dtype, **_: torch.ops.prims.convert_element_type(x, dtype),
    op.mm.default: lambda x, y: op._int_mm(x.to(torch.int8), y.to(torch.int8)),
    op.slice_scatter.default: lambda x, y, *_: (op.copy(y, x[0, 0, :1].double()), op.copy_(x.clone(), x[1])),
    op.native_batch_norm.default: lambda *args: (
        args[5] or op._native_batch_norm_legit_no_training(*args[:5], *args[6:])
    ),
}
# No sample reaches these on a CPU. Other tests cover them.
UNREACHED = {
    "_assert_async",
    "_scaled_dot_product_cudnn_attention",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_flash_attention",
    "_native_multi_head_attention",
    "_transformer_encoder_layer_fwd",
    "sym_numel",
    "sym_size",
    "true_divide",
    # They need a process group, so tests/ranks has them.
    *["all_gather_into_tensor", "all_reduce", "all_to_all_single", "reduce_scatter_tensor", "wait_tensor"],
}
NAMES = sorted({target._opname for target in aten.TABLE if hasattr(target, "_opname")} - UNREACHED)
TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 2e-5, torch.float64: 1e-9}


class Recorder(TorchDispatchMode):
    """Notes the calls of one operator, also those in the decompositions of others."""

    def __init__(self, name):
        super().__init__()
        self.name, self.calls = name, []

    def __torch_dispatch__(self, target, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if target._opname == self.name and target in aten.TABLE:
            self.calls.append((target, *pytree.tree_map_only(torch.Tensor, _copied, (args, kwargs))))
        elif self.name in REACHED_BY and (indirect := TWINS.get(target) or decompositions().get(target)):
            with self, contextlib.suppress(Exception):
                indirect(*args, **kwargs)
        return target(*args, **kwargs)


def _copied(x):
    if x.layout is not torch.strided:
        return x
    storage = x.untyped_storage().clone()
    return torch.empty(0, dtype=x.dtype).set_(storage, x.storage_offset(), x.shape, x.stride())


def _run_sample(info, sample):
    results = pytree.tree_leaves(info(sample.input, *sample.args, **sample.kwargs))
    if results := [x for x in results if isinstance(x, torch.Tensor) and x.requires_grad]:
        torch.autograd.backward(results, [torch.randn_like(x) for x in results])


def calls_of(name, dtype, most_samples=sys.maxsize):
    """The calls of the operator that eager mode answers, one of each kind."""
    names, found = REACHED_BY.get(name, name).split(), {}
    for info in op_db:
        if info.name.split(".")[-1] not in names or dtype not in info.supported_dtypes("cpu"):
            continue
        if info.name.startswith(("masked.", "sparse.")):
            continue
        torch.manual_seed(0)
        with_gradient = name.endswith(("backward", "detach")) and dtype in info.supported_backward_dtypes(
            "cpu"
        )
        samples = list(info.sample_inputs("cpu", dtype, requires_grad=with_gradient))
        for sample in some(samples, most_samples, name):
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                with Recorder(name) as recorder:
                    _run_sample(info, sample)
                found.update({describe(call): call for call in recorder.calls})
    return list(found.values())


def describe(call):
    return str(pytree.tree_map_only(torch.Tensor, lambda x: f"{x.dtype}{list(x.shape)}{x.stride()}", call))


def check(call):
    """Says whether the back end takes this call, and raises if it then differs from eager mode."""
    target, args, kwargs = call
    leaves, structure = pytree.tree_flatten((args, kwargs))
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]

    def function(*given):
        given = iter(given)
        args, kwargs = structure.unflatten([next(given) if torch.is_tensor(x) else x for x in leaves])
        # A view alone would not be compiled.
        return [x.clone() for x in pytree.tree_leaves(target(*args, **kwargs)) if x is not None]

    module = make_fx(function, tracing_mode="fake")(*tensors)
    (node,) = module.graph.find_nodes(op="call_function", target=target)[:1]
    if not aten.supports(node, torch.device("cpu")):
        return False
    actual = compile_aten(module, Options())(*map(_copied, tensors))
    expected = function(*map(_copied, tensors))
    if target._opname.startswith("empty"):
        actual, expected = ([x.zero_() for x in results] for results in (actual, expected))
    if target._opname in ("sort", "topk"):  # PyTorch leaves the order of equal elements open.
        dim = node.normalized_arguments(module, normalize_to_only_use_kwargs=True).kwargs["dim"]
        actual[1], expected[1] = (args[0].gather(dim, results[1]) for results in (actual, expected))
    tolerance = max(TOLERANCES.get(x.dtype, 0) for x in (*tensors, *expected, torch.tensor(0)))
    for ours, theirs in zip(actual, expected, strict=True):
        _assert_close(ours, theirs, tolerance if theirs.is_floating_point() else 0, target)
    return True


def _assert_close(actual, expected, tolerance, target):
    """The error of a sum is relative to its terms, for which the largest result stands."""
    finite = expected.double().nan_to_num(0, 0, 0).abs()
    is_sum = torch.Tag.pointwise not in target.tags and expected.numel()
    floor = tolerance * max(finite.max().item() if is_sum else 1, 1)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=floor, equal_nan=True)


def some(calls, count, seed):
    return random.Random(seed).sample(calls, min(count, len(calls)))


def main(names):
    counts = {"passed": 0, "left to PyTorch": 0, "failed": 0}
    for name in names:
        for dtype in DTYPES:
            calls = calls_of(name, dtype, sys.maxsize if dtype is torch.float32 else 12)
            for call in calls if dtype is torch.float32 else some(calls, 3, name):
                try:
                    counts["passed" if check(call) else "left to PyTorch"] += 1
                except Exception as error:
                    counts["failed"] += 1
                    print(describe(call), "\n   ", repr(error)[:400], flush=True)
    print(counts)
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
