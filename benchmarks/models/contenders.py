"""The ways to run a model. Each imports its libraries only in its own process."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from benchmarks.contenders import BOUND_OPENMP
from benchmarks.models.cases import ModelCase

Run = Callable[[], np.ndarray]


@dataclass(frozen=True)
class ModelContender:
    """`load` reads the model, and gives a function whose first call does all the compiling.

    One that is `cold` starts with empty caches, so that the time of that call means something.
    """

    title: str
    load: Callable[[ModelCase], Run]
    environment: Mapping[str, str] = field(default_factory=dict)
    is_ours: bool = False
    cold: bool = True


def through_torch(case: ModelCase, **compile_options) -> Run:
    import torch

    torch.set_grad_enabled(False)
    model, inputs = case.torch_model(), list(map(torch.from_numpy, case.inputs().values()))
    if compile_options:
        model = torch.compile(model, fullgraph=True, dynamic=False, **compile_options)
    return lambda: model(*inputs).numpy()


def tilewright_torch(case: ModelCase, freeze: bool) -> Run:
    import warnings

    import tilewright.torch

    warnings.simplefilter("error", tilewright.torch.FallbackWarning)
    return through_torch(case, backend=tilewright.torch.backend, options={"freeze": freeze})


def from_onnx(prepare: Callable[[str], Callable], case: ModelCase) -> Run:
    """Reading the file is part of the first call, because ONNX Runtime optimises as it reads."""
    inputs, prepared = case.inputs(), functools.cache(lambda: prepare(str(case.onnx_file)))
    return lambda: prepared()(inputs)[0]


def onnx_runtime(case: ModelCase) -> Run:
    import onnxruntime

    def prepare(path: str) -> Callable:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return functools.partial(session.run, None)

    return from_onnx(prepare, case)


def tilewright_onnx(case: ModelCase) -> Run:
    import tilewright.onnx

    return from_onnx(lambda path: tilewright.onnx.prepare(path).run, case)


inductor = functools.partial(through_torch, backend="inductor")

MODEL_CONTENDERS = {
    "eager": ModelContender("PyTorch", through_torch, BOUND_OPENMP, cold=False),
    "inductor": ModelContender("Inductor", inductor, BOUND_OPENMP, cold=False),
    "inductor-frozen": ModelContender(
        "Inductor, frozen", inductor, {**BOUND_OPENMP, "TORCHINDUCTOR_FREEZING": "1"}
    ),
    "onnxruntime": ModelContender("ONNX Runtime", onnx_runtime),
    "torch": ModelContender("Tilewright", functools.partial(tilewright_torch, freeze=False), is_ours=True),
    "torch-frozen": ModelContender(
        "Tilewright, frozen", functools.partial(tilewright_torch, freeze=True), is_ours=True
    ),
    "onnx": ModelContender("Tilewright, ONNX", tilewright_onnx, is_ours=True),
}
