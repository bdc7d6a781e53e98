"""What is fused, and what memory that saves. Nothing here runs."""

import dataclasses

import numpy as np
import pytest

import tilewright as tw
from benchmarks import programs
from tilewright import layers
from tilewright.cpu import machines


def compiled(function, *shapes, machine=machines.AVX2):
    arguments = [np.empty(shape, np.float32) for shape in shapes]
    return tw.jit(function, target=machine).compile(*arguments)


def blocks(program):
    return program.ir("block").count("def block_")


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (programs.softmax, [(300, 2000)]),
        (programs.layer_norm, [(300, 2000), 2000, 2000]),
        (programs.rope, [(300, 8, 64), (300, 64), (300, 64)]),
        (programs.adam_step, [100_000] * 4),
        (lambda x, w, b: np.tanh((x * 2).T @ w + b), [(300, 500), (300, 700), 700]),
        (lambda x, a, b: np.maximum(x @ a, 0) @ b, [(4000, 64), (64, 256), (256, 64)]),
        (lambda x: (x.mean(1), x.max(1)), [(300, 2000)]),
    ],
)
def test_it_is_one_block_with_no_workspace(function, shapes):
    program = compiled(function, *shapes)
    assert blocks(program) == 1
    assert "workspace" not in program.ir("block")


def assigned_mask(q, k, v):
    scores = q @ k.swapaxes(-1, -2)
    scores[:, ~np.tri(q.shape[1], dtype=bool)] = -np.inf
    return programs.softmax(scores) @ v


@pytest.mark.parametrize("attention", [programs.causal_attention, assigned_mask])
def test_attention_never_stores_its_scores(attention):
    program = compiled(attention, *[(8, 8192, 128)] * 3)
    assert blocks(program) == 1
    assert program._compiled.load(program._plan).workspace_bytes < 1 << 20


def test_attention_fuses_even_where_neither_product_gains_by_itself():
    q = np.empty((1, 8, 2048, 64), "bfloat16")
    assert blocks(tw.jit(layers.attention, target=machines.AVX2).compile(q, q, q)) == 1


def test_equal_layers_share_their_blocks():
    def stack(layers):
        def model(x, *weights):
            for weight in weights:
                x = np.tanh(x - x.mean(0)) @ weight
            return x

        return compiled(model, (512, 512), *[(512, 512)] * layers)

    assert blocks(stack(12)) == blocks(stack(6))


def test_a_reduction_to_one_value_is_split_among_cores():
    assert "partial" in compiled(np.sum, 10_000_000).ir("tile")
    assert "partial" not in compiled(np.sum, 100).ir("tile")


def test_code_does_not_grow_with_the_tensor():
    small, large = (len(compiled(programs.softmax, (rows, 4096)).ir("execute")) for rows in (512, 65_536))
    assert large < 1.2 * small


def test_tile_sizes_come_from_the_machine():
    roomy = tuple(dataclasses.replace(memory, size=16 * memory.size) for memory in machines.AVX2.memories)
    texts = {
        compiled(np.matmul, (4096, 4096), (4096, 4096), machine=machine).ir("tile")
        for machine in (machines.AVX2, dataclasses.replace(machines.AVX2, memories=roomy))
    }
    assert len(texts) == 2
