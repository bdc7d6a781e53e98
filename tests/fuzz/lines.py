"""Turns the grammar's templates into lines of Python."""

import functools
import re

import numpy as np

from tests.fuzz import drawing, grammar

_CHOICE = re.compile(r"\{([^{}]*)\}")
_PLACEHOLDER = re.compile(r"\$([a-z_]+)\d?(\([^()]*\))?")


def size_of(each):
    """One size, or a tuple of each variant's."""
    return each[0] if len(set(each)) == 1 else tuple(each)


class Line:
    """Fills in one template of the grammar, about the variable `x`."""

    def __init__(self, writer, x, **given):
        self.writer, self.random, self.pick, self.x = writer, writer.random, writer.random.choice, x
        self.shape, self._n = writer.shape_of(x), self.pick(writer.sizes)
        self.axis = self.random.randrange(len(self.shape) or 1)
        vars(self).update(given)

    def filled(self, template):
        while _CHOICE.search(template):
            template = _CHOICE.sub(lambda match: self.pick(match[1].split("|")), template)
        value = functools.cache(self._value)
        return _PLACEHOLDER.sub(lambda match: value(match[0]), template)

    def _value(self, placeholder):
        name, arguments = _PLACEHOLDER.match(placeholder).groups()
        found = getattr(self, name)
        return str(eval(f"found{arguments}", {"found": found}, self) if arguments else found)

    def __getitem__(self, name):
        """What a placeholder's arguments may name."""
        if name in ("first", "last", "length"):
            return self.shape[{"first": 0, "last": -1, "length": self.axis}[name]]
        if name == "half":
            return size_of([size // 2 for size in np.atleast_1d(self.shape[1]).tolist()])
        if name == "entries":
            return self.pick(grammar.ENTRIES)
        threes = [3] * len(self.shape[2:])
        return {"n": self._n, "shape": self.shape, "window": self.window, "threes": threes}[name]

    @property
    def n(self):
        return drawing.Draw().number(self._n)

    @property
    def axes(self):
        return self.pick([self.axis, self.axis, -1, None, (*{self.axis, self.random.randrange(4)},)])

    @property
    def permutation(self):
        return self.random.sample(range(len(self.shape)), len(self.shape))

    @functools.cached_property
    def window(self):
        return [self.pick([1, 2, 3, 3]) for _ in self.shape[2:]]

    @property
    def padding(self):
        return [(self.pick([0, 1]), self.pick([0, 2])) for _ in self.shape[2:]]

    @property
    def widths(self):
        return [(self.pick([0, 1, 1, 2, 8]), self.pick([0, 1, 1, 3, 9])) for _ in self.shape]

    @property
    def margins(self):
        """What a stencil loses at each end of each axis."""
        return [(reach, reach) for reach in self.writer.reaches[-len(self.shape) :]]

    def _shifted(self, shift):
        ends = ((reach + (by := shift(reach)), by - reach) for reach, _ in self.margins)
        return ", ".join(f"{start}:{stop or ''}" for start, stop in ends)

    @property
    def inner(self):
        return self._shifted(lambda _: 0)

    @property
    def beside(self):
        return self._shifted(lambda reach: self.random.randint(-reach, reach))

    @property
    def dtype(self):
        return self.pick(self.writer.dtypes)

    @functools.cached_property
    def slices(self):
        def one(size):
            start, stop = sorted(self.random.randint(0, int(np.min(size))) for _ in range(2))
            step = self.pick([2, 3, -1, -2, 5])
            bounded = [f"{start}:{stop}", f"{stop}:{start}:-1", f"{start - 1}", f"-{stop}:"]
            return self.pick([":", ":", ":", f"::{step}", "1:", ":-1", "None, :", *bounded])

        return ", ".join(map(one, self.shape)) or "..."

    def _each(self, *options):
        return size_of([self.pick(options) for _ in self.writer.variants])

    @property
    def number(self):
        return self.writer.argument(f"draw.number({self._each(-1.0, 0.0, 2.0, 3.0)})")

    @property
    def integer(self):
        """A loop's counter, a Python int or an array's element."""
        if self.writer.counters and self.random.random() < 0.8:
            return self.pick(self.writer.counters)
        if self.random.random() < 0.5:
            return self.writer.argument(f"draw.number({self._each(-2, 0, 1, 2, 3, 5)})")
        return self.writer.argument(f"draw.between({self.writer.key}, [1], -2, 6)") + "[0]"

    def indices(self, size, *shape):
        dtype = self.pick(["int32", "int32", "int64", "int64", "int16", "uint32"])
        return self.writer.argument(f"draw.indices({self.writer.key}, {[*shape]}, {size}, '{dtype}')")

    def require_room(self, *shape):
        if self.writer.elements(shape) > self.writer.target.most_elements:
            raise ValueError("too large")

    def index(self, *shape):
        def keys():
            return self.writer.argument(f"draw.keys({self.writer.key}, {[*shape]}, '{dtype}')")

        dtype = self.pick(["int8", "uint8", "int16", "int32", "int32", "uint32", "int64", "int64"])
        self.require_room(*shape)
        source = keys()
        for step in self.random.choices(grammar.INDEX_STEPS, k=self.pick([1, 2, 2, 3])):
            source = Line(self.writer, self.x, k=source, keys=keys() if "$keys" in step else None).filled(
                step
            )
        return source

    def bytes(self, *shape):
        self.require_room(*shape)
        dtype = self.pick(["int8", "uint8", "int16"])
        return self.writer.argument(f"draw.array({self.writer.key}, {[*shape]}, '{dtype}', 'any')")

    def new(self, *shape):
        return self.writer.array(shape)

    def fitting(self, *shape):
        """An operand that broadcasts to the shape."""
        same = [name for name in self.writer.names if self.writer.shape_of(name) == shape]
        if same and self.random.random() < 0.5:
            return self.pick(same)
        shape = [size if self.random.random() < 0.8 else 1 for size in shape]
        return self.new(*shape[self.pick([0, 0, 1]) :])

    @property
    def like(self):
        return self.fitting(*self.shape)

    @property
    def like_part(self):
        return self.fitting(*self.writer.shape_of(f"{self.x}[{self.slices}]"))
