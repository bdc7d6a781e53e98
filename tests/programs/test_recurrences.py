"""Loops that carry a state: cut along their batch, with their products batched and their weights packed."""

import numpy as np
import pytest

import tilewright as tw
from tests.machines import HOST, cramped
from tests.programs.comparing import assert_close, assert_equals_numpy


def recurrent_layer(x, w_input, w_hidden, h):
    out = np.empty((len(x), *h.shape), x.dtype)
    for t in range(len(x)):
        h = np.tanh(x[t] @ w_input.T + h @ w_hidden.T)
        out[t] = h
    return out, h


def layer_arguments(steps, batch, inputs, width):
    rng = np.random.default_rng(0)
    shapes = (steps, batch, inputs), (width, inputs), (width, width), (batch, width)
    return [rng.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5) for shape in shapes]


def test_a_layer_is_cut_by_batch_and_packs_its_weights_once():
    program = assert_equals_numpy(recurrent_layer, lambda: layer_arguments(9, 5, 21, 203))
    text = program.ir("tile")
    assert "packed" in text
    assert HOST.cores != 2 or "piece" in text


def test_one_program_runs_a_layer_at_any_size():
    fast = tw.jit(recurrent_layer, dynamic=True, target=cramped(HOST))
    for sizes in (6, 9, 5, 11), (2, 30, 3, 37), (13, 2, 20, 4), (0, 3, 4, 5):
        arguments = layer_arguments(*sizes)
        assert_close(fast(*arguments), recurrent_layer(*arguments))


def test_a_batched_product_keeps_the_loops_errors_and_its_last_value():
    def last_state(x, w, steps):
        h, product = np.zeros((2, len(w)), x.dtype), np.empty((2, len(w)), x.dtype)
        for t in range(steps[0]):
            product = x[t] @ w.T
            h = np.tanh(h + x[t] @ (2 * w).T)
        return h, product

    x, w, *_ = layer_arguments(6, 2, 16, 24)
    program = assert_equals_numpy(last_state, lambda: [x, w, np.array([5])])
    with pytest.raises(IndexError):
        program(x, w, np.array([40]))


def test_columns_that_never_mix_are_updated_in_place():
    def smooth(x, level):
        for t in range(len(x)):
            level += 0.1 * (x[t] - level)
            x[t] -= level

    def arguments():
        rng = np.random.default_rng(0)
        return [rng.random((7, 2999)), rng.random(2999)]

    assert "piece" in assert_equals_numpy(smooth, arguments, target=cramped(HOST)).ir("tile")


def test_a_history_that_was_long_when_compiled_may_later_be_short():
    def history(x, state):
        out = np.empty((len(x), *state.shape), x.dtype)
        for t in range(len(x)):
            out[t] = state
            state = state.T[::-1].T * x[t] + state.mean()
        return out

    fast, state = tw.jit(history, dynamic=True, target=cramped(HOST)), np.ones((2, 64), np.float32)
    # Results that are kept start at different places in a cache line.
    kept = [(x, fast(x, state)) for steps in (40, *[2, 3, 4, 5] * 5) for x in [np.zeros(steps, np.float32)]]
    assert_close([out for _, out in kept], [history(x, state) for x, _ in kept])


def test_memory_does_not_grow_with_the_trips_of_a_loop_that_repeats_its_rows():
    def driven(x, w_input, w_hidden, h, steps):
        for t in range(steps):
            h = np.tanh(x[t % 8] @ w_input.T + h @ w_hidden.T)
        return h

    fast, arguments = tw.jit(driven), layer_arguments(8, 2, 64, 64)
    for steps in (9, 10):
        assert_close([fast(*arguments, steps)], [driven(*arguments, steps)])
    assert "float32[steps" not in fast.compile(*arguments, 10).ir("tile")
