"""RNN, GRU and LSTM, each as one product for all of the inputs and then a loop over time."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright.layers.arrays import widened, zeros
from tilewright.onnx.operators.control import Tensors, scan
from tilewright.onnx.operators.elementwise import ACTIVATIONS, cast
from tilewright.onnx.table import operator


class _Cell(NamedTuple):
    """One direction's weights for the hidden state, and its activations."""

    side: int
    weight: Any
    bias: Any
    activations: list[Callable[[Any], Any]]

    def gates(self, hidden: Any, part: slice = slice(None)) -> Any:
        return hidden @ self.weight[part].T + self.bias[part]


def _activation(name: str, clip: float | None, x: Any) -> Any:
    return ACTIVATIONS[name](x if clip is None else np.clip(x, -clip, clip))


def _recur(
    advance: Callable[..., Tensors],
    usual: Sequence[str],
    inputs: Tensors,
    initial: Tensors,
    direction: str,
    hidden_size: int = 0,
    layout: int = 0,
    clip: float | None = None,
    activations: Sequence[str] = (),
    **_parameters_of_other_activations: Any,
) -> Iterator[Any]:
    """`advance(cell, gates of the input, *state)` gives the next state, whose first part is the output."""
    x, w, r, b, lengths = inputs
    source = widened(x.swapaxes(0, 1) if layout else x)
    (time, batch, _), (sides, width, hidden) = source.shape, r.shape
    biases = zeros((sides, 2 * width), source.dtype) if b is None else widened(b)
    starts = [
        zeros((sides, batch, hidden), source.dtype)
        if s is None
        else widened(s.swapaxes(0, 1) if layout else s)
        for s in initial
    ]

    def one_way(side: int) -> Tensors:
        names = activations[side * len(usual) :][: len(usual)] or usual
        cell = _Cell(
            side,
            widened(r[side]),
            biases[side, width:],
            [functools.partial(_activation, name, clip) for name in names],
        )
        gates, way = (
            source @ widened(w[side]).T + biases[side, :width],
            -1 if side or direction == "reverse" else 1,
        )

        def step(trip: Any, state: Tensors) -> tuple[bool, Tensors, Tensors]:
            now = trip if way > 0 else time - 1 - trip
            following = advance(cell, gates[now], *state)
            if lengths is None:
                return True, following, following[:1]
            runs = (now < lengths)[:, None]
            kept = tuple(np.where(runs, new, old) for new, old in zip(following, state, strict=True))
            return True, kept, (np.where(runs, following[0], 0),)

        last, (outputs,) = scan(time, step, tuple(start[side] for start in starts))
        return outputs[::way], *last

    outputs, *lasts = zip(*map(one_way, range(sides)), strict=True)
    yield cast(np.stack(outputs, 1).transpose(2, 0, 1, 3) if layout else np.stack(outputs, 1), x.dtype)
    yield from (cast(np.stack(last, layout), x.dtype) for last in lasts)


@operator("RNN")
def rnn(
    x: Any, w: Any, r: Any, b: Any = None, lengths: Any = None, h: Any = None, **rest: Any
) -> Iterator[Any]:
    def advance(cell: _Cell, gates: Any, hidden: Any) -> Tensors:
        return (cell.activations[0](gates + cell.gates(hidden)),)

    return _recur(advance, ["Tanh"], (x, w, r, b, lengths), (h,), **rest)


@operator("GRU")
def gru(
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    linear_before_reset: int = 0,
    **rest: Any,
) -> Iterator[Any]:
    first, last = slice(2 * r.shape[2]), slice(2 * r.shape[2], None)

    def advance(cell: _Cell, gates: Any, hidden: Any) -> Tensors:
        gate, squash = cell.activations
        update, reset = np.split(gate(gates[:, first] + cell.gates(hidden, first)), 2, 1)
        past = reset * cell.gates(hidden, last) if linear_before_reset else cell.gates(reset * hidden, last)
        return ((1 - update) * squash(gates[:, last] + past) + update * hidden,)

    return _recur(advance, ["Sigmoid", "Tanh"], (x, w, r, b, lengths), (h,), **rest)


@operator("LSTM")
def lstm(
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    lengths: Any = None,
    h: Any = None,
    c: Any = None,
    peepholes: Any = None,
    input_forget: int = 0,
    **rest: Any,
) -> Iterator[Any]:
    def advance(cell: _Cell, gates: Any, hidden: Any, memory: Any) -> Tensors:
        gate, squash, show = cell.activations
        parts = np.split(gates + cell.gates(hidden), 4, 1)

        def opening(place: int, memory: Any) -> Any:
            return gate(
                parts[place]
                if peepholes is None
                else parts[place] + peepholes[cell.side].reshape(3, -1)[place] * memory
            )

        admitted = opening(0, memory)
        memory = (1 - admitted if input_forget else opening(2, memory)) * memory + admitted * squash(parts[3])
        return opening(1, memory) * show(memory), memory

    usual = ["Sigmoid", "Tanh", "Tanh"]
    return _recur(advance, usual, (x, w, r, b, lengths), (h, c), **rest)
