"""The back end of `torch.compile(model, backend="tilewright")`.

PyTorch captures the model and makes it a functional graph of ATen operators. `partition` cuts that into the
parts that we compile, and each is a `tw.jit` function that follows its nodes through the table in `aten`.
"""

from tilewright.torch.compiler import FallbackWarning, backend
from tilewright.torch.watching import Call, watch

__all__ = ["Call", "FallbackWarning", "backend", "watch"]
