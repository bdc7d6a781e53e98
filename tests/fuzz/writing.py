"""Writes array programs: grows one a line at a time, and keeps the lines that NumPy accepts.

Values are small whole numbers, which every order of summation gets exactly. A variable that may hold a
rounding error is named r1, r2..., and is never compared, rounded or written.
"""

import functools
import re
from typing import NamedTuple

import numpy as np

from tests.fuzz import drawing, grammar
from tests.fuzz.checking import NAMES, REJECTIONS, is_in_bounds, strictly

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33, 40, 64, 67, 96, 130, 257]
_CHOICE = re.compile(r"\{([^{}]*)\}")
_PLACEHOLDER = re.compile(r"\$([a-z_]+)\d?(\([^()]*\))?")
_VARIABLE = re.compile(r"\b[acirv]\d+\b")


class Parts(NamedTuple):
    """Lines that make the globals and the arguments, those of the program, and the `Draw` of each call."""

    constants: list[str]
    arguments: list[str]
    body: list[str]
    calls: list[tuple]


def _size(each):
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
            return _size([size // 2 for size in np.atleast_1d(self.shape[1]).tolist()])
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
        return _size([self.pick(options) for _ in self.writer.variants])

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


class Writer:
    """Runs each line at once in every variant of the sizes, so that each call of the program is valid."""

    def __init__(self, random, target, variants):
        self.random, self.target, self.variants = random, target, range(variants)
        pick = random.choice
        # A few kinds of line, used often, find more than all kinds used seldom.
        tables = {**grammar.SMOOTH, **grammar.DISCRETE, **grammar.ROUNDING}
        self._kinds = random.sample(sorted(tables.keys() - {"images"}), pick([2, 3, 5, 11]))
        self._tables, self._writes, self._blocks = tables, pick([0, 0, 0.2, 0.5]), pick([0, 0, 0, 0, 0.3])
        self._constants, self._values = pick([0, 0, 0.7]), pick(["small"] * 4 + ["special", "any"])
        # A cast of NaN to an integer is undefined.
        self.dtypes = [name for name in target.dtypes if "float" in name or self._values != "special"]
        self._dtype, self.sizes = pick(self.dtypes), [self._new_size(SIZES) for _ in range(3)]
        self.inputs, self.body, self.names, self.counters, self.key = {}, [], [], [], 0
        self._replay()
        shape = [pick(self.sizes) for _ in range(pick([1, 2, 2, 2, 3, 3, 4]))]
        if random.random() < 0.1:
            self._kinds, rank = ["images"] * 4 + self._kinds[:1], pick([1, 2, 2, 3])
            self._values = "small"  # Whether padding times infinity is NaN is left open.
            shape = [pick([1, 2, 3]), pick(self.sizes), *map(self._new_size, [range(1, 40 // rank)] * rank)]
        while self._elements(shape) > target.most_elements:
            longest = max(shape, key=np.max)
            shape[shape.index(longest)] = _size([size // 2 for size in np.atleast_1d(longest).tolist()])
        self.names.append(self.array(shape, constant=False))
        if random.random() < 0.15:
            self._attempt(self._alias)

    def _new_size(self, options):
        first, *others = (self.random.choice(options) for _ in self.variants)
        others = [0 if self.random.random() < 0.1 else size for size in others]
        return _size([first, *others]) if self.random.random() < 0.6 else first

    def _elements(self, shape):
        return max(np.prod([drawing.Draw(k).number(size) for size in shape]) for k in self.variants)

    def shape_of(self, source):
        shapes = [
            np.shape(scope[source] if source in scope else eval(source, scope)) for scope in self._scopes
        ]
        return tuple(map(_size, zip(*shapes, strict=True)))

    def argument(self, source, prefix="a"):
        self.key += 1
        name = f"{prefix}{self.key}"
        self._run(line := f"{name} = {source}")
        self.inputs[name] = line
        return name

    def array(self, shape, constant=True):
        if self._elements(shape) > self.target.most_elements:
            raise ValueError("too large")
        dtype = self._dtype if self.random.random() < 0.85 else self.random.choice(self.dtypes)
        recipe = f"array{self.key, [*shape], dtype, self._values, self.random.choice(drawing.LAYOUTS)}"
        if constant and all(isinstance(n, int) for n in shape) and self.random.random() < self._constants:
            return self.argument(f"tw.constant(Draw().{recipe})", "c")
        return self.argument(f"draw.{recipe}")

    def _alias(self):
        line = Line(self, self.names[0])
        self.names.append(self.argument(line.filled("$x{||.T|[::-1]|[1:]|[..., :-1]|[$slices]}")))

    def _run(self, source):
        code = compile(source, "<line>", "exec")
        for scope in self._scopes:
            exec(code, scope)

    def _replay(self):
        self._scopes = [{**NAMES, "draw": drawing.Draw(variant)} for variant in self.variants]
        self._run("\n".join([*self.inputs.values(), *self.body]))

    def _attempt(self, step):
        before = dict(self.inputs), list(self.body), list(self.names), list(self.counters)
        self._is_spoilt = False
        try:
            step()
        except REJECTIONS:
            self.inputs, self.body, self.names, self.counters = before
            if self._is_spoilt:
                self._replay()
            return False
        return True

    def _require_sound(self, names):
        for value in (np.asarray(scope[name]) for name in names for scope in self._scopes):
            is_allowed = value.dtype.name in self.target.dtypes and value.size <= self.target.most_elements
            if not (is_allowed and value.ndim <= 5 and is_in_bounds(value)):
                raise ValueError("unsound")
        for name in names:
            self.shape_of(name)

    def _subject(self):
        return self.names[-1] if self.random.random() < 0.7 else self.random.choice(self.names)

    def _define(self):
        kind = self.random.choice(self._kinds)
        source = Line(self, x := self._subject()).filled(self.random.choice(self._tables[kind]))
        is_inexact = any(name[0] == "r" for name in _VARIABLE.findall(source))
        if is_inexact and kind in grammar.DISCRETE:
            raise ValueError("inexact")
        if re.search("sort|unique", source) and self._elements(self.shape_of(x)) > self.target.most_sorted:
            raise ValueError("too much work")
        self.key += 1
        name = f"{'r' if is_inexact or kind in grammar.ROUNDING else 'v'}{self.key}"
        self._run(line := f"{name} = {source}")
        self._require_sound([name])
        self.body.append(line)
        self.names.append(name)

    def _change(self, line):
        if any(name[0] == "r" for name in _VARIABLE.findall(line)):
            raise ValueError("inexact")
        self._is_spoilt = True
        self._run(line)
        self._require_sound(self.names)
        self.body.append(line)

    def _write(self):
        self._change(Line(self, self._subject()).filled(self.random.choice(grammar.WRITES)))

    def _block(self):
        """Writes a body for one value of its counter, and then puts a header over it."""
        self.key += 1
        names, start, y, i = list(self.names), len(self.body), self._subject(), f"i{self.key}"
        header = Line(self, y, y=y, i=i).filled(self.random.choice(grammar.HEADERS))
        work = [np.size(scope[y]) * max(np.shape(scope[y]), default=1) for scope in self._scopes]
        if max(work) > self.target.most_elements * (4 if self.counters else 30):
            raise ValueError("too much work")
        self._change(f"{i} = 1")
        self.counters.append(i)
        self._grow(self.random.choice([1, 1, 2]))

        def carry():
            kinds = [(scope[y].dtype, scope[y].shape) for scope in self._scopes]
            self._change(Line(self, self.names[-1], y=y, i=i).filled(self.random.choice(grammar.CARRIES)))
            if kinds != [(scope[y].dtype, scope[y].shape) for scope in self._scopes]:
                raise ValueError("the loop's state changes its type")

        any(self._attempt(carry) for _ in range(4))
        self._is_spoilt = True
        first, *inside = self.body[start:]
        self.body[start:] = [first] * header.startswith("if") + [header, *(f"    {line}" for line in inside)]
        self.names, self.counters = [name for name in names if name != y] + [y], self.counters[:-1]
        self._replay()
        self._require_sound(self.names)

    def _grow(self, lines):
        def step():
            if self.random.random() < self._blocks and len(self.counters) < 2:
                return self._block
            return self._write if self.random.random() < self._writes else self._define

        stop = len(self.body) + lines
        for _ in range(8 * lines):
            if len(self.body) < stop:
                self._attempt(step())

    def parts(self):
        with strictly():
            self._grow(self.random.choice([1, 2, 2, 3, 3, 4, 4, 5, 7]))
        results = {self.names[-1], *self.random.choices(self.names, k=self.random.choice([0, 0, 1, 2]))}
        body = [*self.body, f"return ({', '.join(sorted(results))},)"]
        used = {self.names[0], next(iter(self.inputs)), *_VARIABLE.findall("\n".join(body))}
        constants, arguments = (
            [line for name, line in self.inputs.items() if name in used and name[0] == prefix]
            for prefix in "ca"
        )
        calls = [(variant, 0) for variant in self.variants]
        if any("between" in line or "indices" in line for line in arguments):
            calls.append((0, 1, self.random.random() < 0.3))
        return Parts(constants, arguments, body, calls)
