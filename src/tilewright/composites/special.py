"""Element-wise functions of statistics and machine learning. They follow `scipy.special`."""

import math

from tilewright.composites import elementwise as el
from tilewright.composites.arithmetic import isnan
from tilewright.ir.tensor import Node


def expit(x: Node) -> Node:
    return el.divide(1, el.add(1, el.exp(el.negative(x))))


def log_expit(x: Node) -> Node:
    return el.subtract(el.minimum(x, 0), el.log1p(el.exp(el.negative(el.absolute(x)))))


def logit(x: Node) -> Node:
    # The quotient's logarithm loses its digits around one half.
    centred = el.subtract(el.multiply(x, 2), 1)
    near_half = el.multiply(el.apply("arctanh", centred), 2)
    return el.where(el.less(el.absolute(centred), 0.5), near_half, el.log(el.divide(x, el.subtract(1, x))))


def ndtr(x: Node) -> Node:
    return el.multiply(el.apply("erfc", el.multiply(x, -math.sqrt(0.5))), 0.5)


def exp10(x: Node) -> Node:
    return el.apply("power", 10, x)


def xlogy(x: Node, y: Node, logarithm: str = "log") -> Node:
    vanishes = el.both(el.equal(x, 0), el.invert(isnan(y)))
    return el.where(vanishes, 0, el.multiply(x, el.apply(logarithm, y)))


def entr(x: Node) -> Node:
    return el.where(el.less(x, 0), -math.inf, el.subtract(0, xlogy(x, x)))


def huber(delta: Node, x: Node) -> Node:
    size = el.absolute(x)
    linear = el.multiply(delta, el.subtract(size, el.multiply(delta, 0.5)))
    loss = el.where(el.less_equal(size, delta), el.multiply(el.multiply(x, 0.5), x), linear)
    return el.where(el.less(delta, 0), math.inf, loss)
