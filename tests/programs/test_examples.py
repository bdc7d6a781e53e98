"""The serving kernels of examples/, against NumPy."""

import copy
import runpy

import numpy as np
import pytest

import tilewright as tw
from examples import int8_feed_forward, latent_attention_prolog, linear_attention, sparse_attention

# An example, its kernel, its fixed sizes, and the sizes that change from call to call.
KERNELS = {
    "latent attention prolog": (
        latent_attention_prolog,
        latent_attention_prolog.prolog,
        {"hidden": 37, "rank": 11, "heads": 3, "head_size": 5, "latent": 19, "rotary": 6, "page": 7},
        [{"tokens": tokens} for tokens in (5, 9, 33, 2)],
    ),
    "sparse attention": (
        sparse_attention,
        sparse_attention.sparse_attention,
        {"top": 13, "heads": 3, "d": 9, "index_heads": 2, "index_d": 5},
        [{"batch": batch, "capacity": capacity} for batch, capacity in ((4, 301), (6, 20), (17, 3), (2, 77))],
    ),
    "linear attention": (
        linear_attention,
        linear_attention.linear_attention,
        {"heads": 2, "d": 7},
        [{"sequences": count, "tokens": tokens} for count, tokens in ((3, 201), (5, 130), (9, 4), (2, 64))],
    ),
    "int8 feed-forward": (
        int8_feed_forward,
        int8_feed_forward.feed_forward,
        {"hidden": 37, "inner": 51},
        [{"tokens": tokens} for tokens in (5, 9, 33, 2)],
    ),
}


def check(compiled, kernel, inputs):
    """Compares the results, and the arrays among the arguments afterwards."""
    outcomes = []
    for function in (compiled, kernel):
        own = copy.deepcopy(inputs)
        result = function(*own)
        results = result if isinstance(result, tuple) else (result,)
        outcomes.append([*results, *(x for x in own if isinstance(x, np.ndarray))])
    for actual, expected in zip(*outcomes, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("name", KERNELS)
def test_new_values_cost_no_compilation_and_new_shapes_one(name):
    example, kernel, fixed, (first, *others) = KERNELS[name]
    rng, compiled = np.random.default_rng(0), tw.jit(kernel)
    for _ in range(3):
        check(compiled, kernel, example.make_inputs(rng, **fixed, **first))
    assert compiled.compilations == 1
    for sizes in others:
        check(compiled, kernel, example.make_inputs(rng, **fixed, **sizes))
    assert compiled.compilations == 2


@pytest.mark.parametrize("name", KERNELS)
def test_the_file_runs_and_checks_itself(name, capsys):
    runpy.run_path(KERNELS[name][0].__file__, run_name="__main__")
    assert "NumPy's" in capsys.readouterr().out


def test_chunks_give_what_the_recurrence_does():
    q, k, v, log_decay, offsets, states = linear_attention.make_inputs(np.random.default_rng(0), 1, 150, 1, 5)
    state = states[0, 0].copy()
    out = linear_attention.linear_attention(q, k, v, log_decay, offsets, states)
    for token in range(len(q)):
        state = np.exp(log_decay[token, 0]) * state + np.outer(k[token, 0], v[token, 0])
        np.testing.assert_allclose(out[token, 0], q[token, 0] @ state, atol=1e-4)
