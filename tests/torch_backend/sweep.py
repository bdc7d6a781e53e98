"""Runs a sample of every OpInfo through `torch.compile`, with symbolic shapes and a backward pass.

That checks the decompositions and the operators left to PyTorch too. It takes OpInfos' names:

    python -m tests.torch_backend.sweep [lerp nn.functional.mish ...]
"""

import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from tests.torch_backend.opinfo import some


def _results(function, sample):
    torch.manual_seed(0)
    leaves = pytree.tree_leaves((sample.input, sample.args, sample.kwargs))
    results = pytree.tree_leaves(function(sample.input, *sample.args, **sample.kwargs))
    inputs, outputs = ([x for x in xs if torch.is_tensor(x) and x.requires_grad] for xs in (leaves, results))
    weights = [torch.randn(x.shape, dtype=x.dtype) for x in outputs]
    return results, outputs and torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def _agrees(info, sample, backend):
    def function(*args, **kwargs):
        return info.op(*args, **kwargs)

    torch.compiler.reset()
    actual = _results(torch.compile(function, backend=backend, dynamic=True), sample)
    torch.testing.assert_close(actual, _results(function, sample), atol=1e-3, rtol=1e-3, equal_nan=True)


def check(info):
    """A sample that PyTorch's own tracing gets wrong says nothing about a back end."""
    samples = list(info.sample_inputs("cpu", torch.float32, requires_grad=info.supports_autograd))
    for sample in some(samples, 1, info.full_name):
        try:
            _agrees(info, sample, "tilewright")
        except Exception as error:
            try:
                _agrees(info, sample, "aot_eager")
            except Exception:
                return
            raise AssertionError(f"{info.full_name}: {sample.summary()}\n    {error!r:.500}") from error


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    infos = [info for info in op_db if torch.float32 in info.supported_dtypes("cpu")]
    infos = [
        i for i in infos if i.name in sys.argv[1:] or not (sys.argv[1:] or i.has_nondeterministic_output)
    ]
    failures = 0
    for info in infos:
        try:
            check(info)
        except AssertionError as error:
            failures += 1
            print(error, flush=True)
    sys.exit(f"{failures} of {len(infos)} failed" if failures else 0)
