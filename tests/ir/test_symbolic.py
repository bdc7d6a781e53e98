"""The symbolic simplifier against brute force, on seeded random expressions."""

import operator
import random

import numpy as np
import pytest

from tilewright.ir import interpreter
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Var

SEEDS = range(20)


class World:
    """Some variables, every point that they can take together, and random expressions over them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        size, tile = self.random.randint(5, 14), self.random.choice([2, 3, 4])
        self.n = n = Var("n", self.random.choice([5, None]), low=1)
        self.t = t = Var("t", sym.ceil_divide(size, tile))
        self.i, self.j = Var("i", sym.minimum(tile, size - tile * t)), Var("j", n)
        self.k = Var("k", self.random.choice([1, 3, 4]))
        variables = [n, t, self.i, self.j, self.k, Var("m", 9, low=-4, multiple=4)]
        points = [{}]
        for v in variables:
            stop = 5 if v.extent is None else v.extent
            points = [
                p | {v: x} for p in points for x in range(v.low, interpreter.integer(stop, p), v.multiple)
            ]
        self.points = {v: np.array([point[v] for point in points]) for v in variables}

    def values(self, value):
        return np.broadcast_to(interpreter.integer(value, self.points), self.points[self.n].shape)

    def leaf(self):
        value = self.random.choice([*self.points, self.random.randint(-9, 9)])
        return value, self.values(value)

    def divisor(self):
        value = self.random.choice([1, 2, 3, 4, 6, 8, 12, self.n, 2 * self.n, self.n + 1, self.k + 1])
        return value, self.values(value)

    def expression(self, depth=4):
        """A simplified expression, and its values worked out without the simplifier."""
        if depth == 0 or self.random.random() < 0.1:
            return self.leaf()
        symbolic, plain, other = self.random.choice(
            [
                (operator.add, np.add, None),
                (operator.add, np.add, None),
                (operator.sub, np.subtract, None),
                (operator.mul, np.multiply, self.leaf),
                (operator.mul, np.multiply, self.divisor),
                (operator.floordiv, np.floor_divide, self.divisor),
                (operator.mod, np.mod, self.divisor),
                (sym.minimum, np.minimum, None),
                (sym.maximum, np.maximum, None),
            ]
        )
        (a, x), (b, y) = (
            self.expression(depth - 1),
            other() if other else self.expression(depth - 2 + (depth == 1)),
        )
        return symbolic(a, b), plain(x, y)

    def expressions(self):
        return [self.expression(self.random.randint(1, 4)) for _ in range(40)]


@pytest.mark.parametrize("seed", SEEDS)
def test_values_bounds_divisors_and_text(seed):
    world = World(seed)
    names = {v.name: values for v, values in world.points.items()} | {"min": np.minimum}
    for value, truth in world.expressions():
        assert np.array_equal(world.values(value), truth), value
        low, high = sym.bounds(value)
        assert low <= truth.min() and truth.max() <= high, value
        divisor = sym.known_divisor(value)
        assert not (truth % divisor if divisor else truth).any(), value
        assert (eval(sym.text(value), names) == truth).all(), value


@pytest.mark.parametrize("seed", SEEDS)
def test_at_most_proves_nothing_false(seed):
    world = World(seed)
    for (a, x), (b, y) in zip(world.expressions(), world.expressions(), strict=True):
        assert not sym.at_most(a, b + int((x - y).max()) - 1), (a, b)


@pytest.mark.parametrize("seed", SEEDS)
def test_substitution_and_coefficients(seed):
    world = World(seed)
    k, last = world.k, world.k.size - 1
    for value, truth in world.expressions():
        at_zero = world.values(sym.substitute(value, {k: 0}))
        assert np.array_equal(at_zero[world.points[k] == 0], truth[world.points[k] == 0]), value
        mirrored = interpreter.integer(value, world.points | {k: last - world.points[k]})
        assert (world.values(sym.substitute(value, {k: last - k})) == mirrored).all(), value
        if (slope := sym.coefficient(value, k)) is not None:
            assert np.array_equal(at_zero + world.values(slope * k), truth), value


@pytest.mark.parametrize("seed", SEEDS)
def test_extremes_are_exact(seed):
    world = World(seed)
    inner = [world.k, world.j, world.i]
    outer = np.stack([values for v, values in world.points.items() if v not in inner])
    groups = np.unique(outer, axis=1, return_inverse=True)[1]
    for value, truth in world.expressions():
        for greatest, pick in ((False, np.min), (True, np.max)):
            if (found := sym.extreme(value, inner, greatest)) is not None:
                expected = np.array([pick(truth[groups == group]) for group in range(groups.max() + 1)])
                assert np.array_equal(world.values(found), expected[groups]), value


def test_what_tiling_relies_on():
    t = Var("t", 16)
    i, j = Var("i", sym.minimum(64, 1000 - 64 * t)), Var("j", 7)
    row = 64 * t + i
    assert sym.at_most(row, 999) and not sym.at_most(row, 998)
    assert (row // 64, row % 64) == (t, i)
    assert ((7 * row + j) // 7, (7 * row + j) % 7) == (row, j)
    assert sym.bounds(row % 10) == (0, 9)
