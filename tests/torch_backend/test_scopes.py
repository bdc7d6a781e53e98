"""A model's submodules name its blocks."""

import torch

import tilewright.torch


class Stack(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(2))

    def forward(self, x):
        return self.layers[1](self.layers[0](x))


def test_a_profile_names_submodules_also_behind_a_decorator():
    def decorated(*args):
        return Stack.forward(*args)

    model, x = Stack(), torch.ones(4, 8)
    with torch.no_grad(), tilewright.torch.watch() as calls:
        torch.compile(model, backend="tilewright")(x)
        torch.compile(decorated, backend="tilewright")(model, x)
    assert len(calls) == 2
    for program, arguments in calls:
        assert ", ".join(block.scope for block in program.profile(*arguments).blocks) == "layers.0, layers.1"
