"""Loops over elements, rows and columns, which become axes, and their near misses, which must not."""

import numpy as np
import pytest

from tests.programs.comparing import assert_equals_numpy


def distances(x, y):
    out = np.empty((len(x), len(y)), x.dtype)
    for i in range(len(x)):
        for j in range(len(y)):
            out[i, j] = np.abs(x[i] - y[j]).sum()
    return out


def product(x, y):
    out = np.empty((len(x), len(y)), x.dtype)
    for i in range(len(x)):
        for j in range(len(y)):
            total = x[i] @ y[j]
            for k in range(x.shape[1]):
                total += x[i, k] * y[j, k]
            out[i, j] = total
    return out


def by_columns(x, y):
    for j in range(x.shape[1]):
        x[:, j] = x[:, j].cumsum() - x[:, j].max()


def with_branches(x, y):
    for i in range(len(x)):
        if y[i, 0] > 0:
            x[i, 0] = y[i, 1]
            if y[i, 2] < 0:
                x[i, 1] += x[i, 0]
        else:
            x[i, 2] *= 2


def changing_what_it_tests(x, y):
    for i in range(len(x)):
        if x[i, 0] > 0:
            x[i, 0] -= 5
            x[i, 1] = 7
        else:
            x[i, 0] += 5


def with_a_guarded_lookup(x, y):
    out = np.zeros(len(x), x.dtype)
    for i in range(len(x)):
        if abs(x[i, 0]) < 2:
            out[i] = y[int(x[i, 0]) * 5, 0]
    return out


def keeping_its_last_value(x, y):
    out, last = np.empty(len(x), x.dtype), y[0, 0]
    for i in range(len(x)):
        if x[i, 0] > 0:
            last = x[i, 1]
        out[i] = last
    return out, last


def with_large_intermediates(x, y):
    out = np.empty(len(x), x.dtype)
    for i in range(len(x)):
        out[i] = (x[i] * y).sum(1).max()
    return out


ABSORBED = [distances, product, by_columns, with_branches]
OTHERS = [changing_what_it_tests, with_a_guarded_lookup, keeping_its_last_value, with_large_intermediates]


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("function", ABSORBED + OTHERS)
def test_loops_equal_numpy(function, dynamic):
    def arguments():
        rng = np.random.default_rng(0)
        return [rng.integers(-3, 4, shape).astype(np.float32) for shape in ((11, 19), (13, 19))]

    text = assert_equals_numpy(function, arguments, 0, dynamic=dynamic).ir("tile")
    if function in ABSORBED and not dynamic:
        assert "for each tile" not in text and " if " not in text and "in range" not in text
    if function is with_large_intermediates and not dynamic:
        assert "[11, 13]" not in text
