"""Seeded random chains of views, copies and writes: aliasing and memory order must be NumPy's."""

import random

import numpy as np
import pytest
from frontend.oracle import check, interpreted, run_plainly


def random_slice(rng):
    return rng.choice([":", ":", ":", "::-1", "1:", ":-1", "::2", "None", "0", "-1"])


def random_index(rng, shape):
    arrays = ["[0, -1, 0]", "[[0], [-1]]", "rows[2:3]", "rows[2]", "...", "True"]
    return ", ".join(rng.choice(arrays) if rng.random() < 0.4 else random_slice(rng) for _ in shape)


def random_shape(rng, size):
    shape = []
    for _ in range(rng.randrange(4)):
        shape.append(rng.choice([n for n in range(1, size + 1) if size % n == 0] or [0]))
        size //= shape[-1] or 1
    return (*shape, size)


def random_step(rng, y):
    axis = rng.randrange(y.ndim)
    views = [
        f"y.transpose({rng.sample(range(y.ndim), y.ndim)})",
        f"y[{', '.join(random_slice(rng) for _ in y.shape)}]",
        f"y.reshape({random_shape(rng, y.size)}, order={rng.choice('CCFA')!r})",
    ]
    others = [
        f"y[{random_index(rng, y.shape)}]",
        f"y.ravel({rng.choice('CFAK')!r})",
        f"y.copy({rng.choice('CFAK')!r})",
        f"y.sum({axis}, keepdims={rng.random() < 0.5})",
        f"y.cumsum({axis})",
        f"np.concatenate([y, y], {axis})",
        f"np.stack([y, y], {axis})",
        f"np.roll(y, 1, {axis})",
        f"y - y.max({axis}, keepdims=True)",
        *["y * 2", "y + y.copy()", "np.where(y > 9, y, 0)", "y.astype(float)", "np.ones_like(y)"],
        *["np.ascontiguousarray(y)", "np.asfortranarray(y)", "y.clip(0, 50)", "np.pad(y, 1)"],
    ]
    return rng.choice(views if rng.random() < 0.55 else others)


def random_program(seed):
    rng, lines = random.Random(seed), ["y = a", "seen = []"]
    arguments = {"a": np.arange(48.0).reshape(2, 4, 6).copy(rng.choice("CF"))}
    y = arguments["a"]
    while len(lines) < 8:
        write = f"y[{random_index(rng, y.shape)}] {rng.choice(['=', '+='])} {len(lines)}"
        line = write if rng.random() < 0.3 else f"y = {random_step(rng, y)}; seen.append(y)"
        try:
            result, _ = run_plainly("\n".join([*lines, line, "y"]), **arguments)
        except (IndexError, ValueError):
            continue
        if 0 < np.ndim(result) < 6 and 0 < result.size < 500:
            y = result
            lines.append(line)
    return "\n".join([*lines, "y += 100", "seen"]), arguments


@pytest.mark.parametrize("seed", range(200))
def test_random_views_and_writes(seed):
    snippet, arguments = random_program(seed)
    check(snippet, interpreted if seed >= 30 else None, layout=True, **arguments)
