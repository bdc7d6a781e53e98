"""Tiny networks, as PyTorch's two exporters write them."""

import numpy as np
import pytest
import torch
from torch import nn

import tilewright as tw


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.places = nn.Embedding(50, 16), nn.Embedding(32, 16)
        self.projections, self.norm = nn.Linear(16, 48), nn.LayerNorm(16)

    def forward(self, tokens):
        batch, length = tokens.shape
        x = self.tokens(tokens) + self.places(torch.arange(length))
        heads = self.projections(x).view(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(*heads.unbind(), is_causal=True)
        return nn.functional.gelu(self.norm(x + mixed.transpose(1, 2).reshape(batch, length, 16)))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(3, 4, bidirectional=True), nn.GRU(8, 5)

    def forward(self, x):
        return self.gru(self.lstm(x)[0])[0]


def images():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.AvgPool2d(3, 2, ceil_mode=True),
    )


def tokens(*shape):
    return torch.randint(50, shape)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "draw", "shapes", "dynamo"),
    [
        (Encoder, tokens, [(2, 5), (3, 9), (4, 7)], True),
        (Encoder, tokens, [(2, 5), (3, 9), (4, 7)], False),
        (images, torch.randn, [(2, 3, 16, 16), (3, 3, 16, 16), (5, 3, 16, 16)], False),
        (Recurrent, torch.randn, [(6, 2, 3), (9, 2, 3), (20, 2, 3)], False),
    ],
)
def test_an_export_matches_eager_at_any_size(make, draw, shapes, dynamo, tmp_path):
    torch.manual_seed(0)
    module, inputs = make().eval().requires_grad_(False), [draw(*shape) for shape in shapes]
    axes = {axis: f"size{axis}" for axis, size in enumerate(shapes[0]) if size != shapes[1][axis]}
    dynamic = {"dynamic_shapes": [axes]} if dynamo else {"dynamic_axes": {"x": axes}}
    torch.onnx.export(module, (inputs[0],), tmp_path / "m.onnx", input_names=["x"], dynamo=dynamo, **dynamic)
    prepared = tw.onnx.prepare(tmp_path / "m.onnx")
    for x in inputs:
        np.testing.assert_allclose(prepared.run(x.numpy())[0], module(x), atol=1e-5)
    assert prepared.compilations == 2
