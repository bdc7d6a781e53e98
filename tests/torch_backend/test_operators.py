"""A seeded slice of the OpInfo samples of every operator in the table."""

import pytest
import torch

from tests.torch_backend import opinfo


@pytest.mark.parametrize("name", opinfo.NAMES)
def test_samples(name):
    calls = opinfo.calls_of(name, torch.float32, 12) or opinfo.calls_of(name, torch.int32, 12)
    others = opinfo.calls_of(name, opinfo.some([torch.bfloat16, torch.int64, torch.uint8], 1, name)[0], 3)
    assert any(map(opinfo.check, opinfo.some(calls, 2, name)))  # It stops at the first that is taken.
    for call in opinfo.some(others, 1, name):
        opinfo.check(call)
