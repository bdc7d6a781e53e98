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
    names = {v.name: values for v, values in world.points.items()} | {"min": np.minimum, "max": np.maximum}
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


@pytest.mark.parametrize("seed", SEEDS)
def test_absorbing_keeps_the_value(seed):
    world = World(seed)
    for (a, x), (b, y) in zip(world.expressions(), world.expressions(), strict=True):
        value = sym.absorbed(sym.minimum(a + 3, b) - a)
        assert np.array_equal(world.values(value), np.minimum(x + 3, y) - x), (a, b)


def test_tiles_of_a_symbolic_size():
    n = stop = Var("n", sym.LARGEST_SIZE)
    for _ in range(3):
        start = 64 * Var("t", sym.ceil_divide(stop, 64))
        stop = sym.minimum(start + 64, stop)
        assert sym.at_most(start + 1, stop) and sym.at_most(stop, n) and not sym.at_most(start + 2, stop)
        assert sym.bounds(sym.absorbed(stop - start)) == (1, 64)


def test_pages_of_a_symbolic_size():
    page, length = Var("page", sym.LARGEST_SIZE), Var("length", 2**31, -(2**31))
    p = Var("p", sym.maximum(sym.ceil_divide(length, page), 0))
    assert sym.at_most(1, length - p * page) and not sym.at_most(2, length - p * page)
    assert sym.at_most(0, sym.minimum(page, length - p * page))


def test_digits_in_a_base_with_several_terms():
    n = Var("n", 100)
    i, j = Var("i", 7), Var("j", n + 1)
    assert ((i * (n + 1) + j) // (n + 1), (i * (n + 1) + j) % (n + 1)) == (i, j)
