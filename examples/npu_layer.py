"""Profiles a PyTorch transformer layer on the simulated Ascend NPU.

    python examples/npu_layer.py [trace.json]

The times come from a model of the chip, and not from hardware. Open the trace in Perfetto.
"""

import sys

import torch
from torch import nn
from torch.nn import functional as F

from tilewright.torch import watch


class Layer(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.project, self.combine = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        query, key, value = (
            self.project(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.combine(attended.transpose(1, 2).flatten(2))
        return x + self.feed_forward(x)


@torch.no_grad()
def profile_layer(tokens=256, width=256, heads=4, target="ascend-910b"):
    """The layer's profile, and the largest difference of its result from eager mode's."""
    torch.manual_seed(0)
    layer, x = Layer(width, heads).half(), torch.randn(1, tokens, width).half()
    fast = torch.compile(layer, backend="tilewright", options={"target": target})
    with watch() as calls:
        error = (fast(x) - layer(x)).abs().max().item()
    (call,) = calls
    return call.program.profile(*call.arguments), error


if __name__ == "__main__":
    profile, error = profile_layer()
    print(profile)
    print(f"Largest difference from eager mode, in float16: {error:.1e}")
    for path in sys.argv[1:2]:
        profile.save(path)
