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


def test_weights_have_their_names_and_a_bare_sequential_has_scopes():
    model, x = torch.nn.Sequential(torch.nn.Linear(8, 8)), torch.ones(4, 8)
    with torch.no_grad(), tilewright.torch.watch() as calls:
        torch.compile(Stack(), backend="tilewright")(x)
        torch.compile(model, backend="tilewright", options={"freeze": True})(x)
    stack, sequential = (call.program.ir("tensor") for call in calls)
    assert "model(x: float32[4, 8], layers_0_weight: float32[8, 8], layers_0_bias: " in stack
    assert all(part in sequential for part in ("module_0_weight: ", "linear.py:", "in '0'"))
