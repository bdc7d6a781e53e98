import warnings

import pytest
import torch

from tilewright.torch import FallbackWarning, compiler


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch):
    """Each test starts without compiled code, and fails if it leaves PyTorch an operator unawares."""
    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(compiler, "_named", set())
    with warnings.catch_warnings(action="error", category=FallbackWarning):
        yield
