"""These tests run on a GPU where there is one, and otherwise in Triton's interpreter."""

import pytest

from tilewright.cuda import machines

pytest.importorskip("triton")


@pytest.fixture(autouse=True)
def interpreter_without_a_gpu(monkeypatch):
    if not machines.has_gpu():
        monkeypatch.setenv("TRITON_INTERPRET", "1")
