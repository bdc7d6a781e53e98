"""Writes array programs: grows one a line at a time, and keeps the lines that NumPy accepts.

Values are small whole numbers, which every order of summation gets exactly. A variable that may hold a
rounding error is named r1, r2..., and is never compared, rounded or written.
"""

import re
from typing import NamedTuple

import numpy as np

from tests.fuzz import drawing, grammar
from tests.fuzz.checking import NAMES, REJECTIONS, is_in_bounds, strictly
from tests.fuzz.lines import Line, size_of

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 33, 40, 64, 67, 96, 130, 257, 300]
_VARIABLE = re.compile(r"\b[acirv]\d+\b")


class Parts(NamedTuple):
    """Lines that make the globals and the arguments, those of the program, and the `Draw` of each call."""

    constants: list[str]
    arguments: list[str]
    body: list[str]
    calls: list[tuple]


class Writer:
    """Runs each line at once in every variant of the sizes, so that each call of the program is valid."""

    def __init__(self, random, target, variants):
        self.random, self.target, self.variants = random, target, range(variants)
        pick = random.choice
        # A few kinds of line, used often, find more than all kinds used seldom.
        tables = {**grammar.SMOOTH, **grammar.DISCRETE, **grammar.ROUNDING}
        self._kinds = random.sample(sorted(tables.keys() - {"images", "copies"}), pick([2, 3, 5, 11]))
        self._tables, self._writes, self._blocks = tables, pick([0, 0, 0.2, 0.5]), pick([0, 0, 0, 0, 0.3])
        self._constants, self._values = pick([0, 0, 0.7]), pick(["small"] * 4 + ["special", "any"])
        # A cast of NaN to an integer is undefined.
        self.dtypes = [name for name in target.dtypes if "float" in name or self._values != "special"]
        self._dtype, self.sizes = pick(self.dtypes), [self._new_size(SIZES) for _ in range(3)]
        self.inputs, self.body, self.names, self.counters, self.key = {}, [], [], [], 0
        self._steps = False
        self.reaches = [pick([0, 1, 1, 1, 2]) for _ in range(4)] + [pick([1, 1, 2, 3])]
        self._replay()
        shape = [pick(self.sizes) for _ in range(pick([1, 2, 2, 2, 3, 3, 4]))]
        if random.random() < 0.1:
            self._kinds, rank = ["images"] * 4 + self._kinds[:1], pick([1, 2, 2, 3])
            self._values = "small"  # Whether padding times infinity is NaN is left open.
            shape = [pick([1, 2, 3]), pick(self.sizes), *map(self._new_size, [range(1, 40 // rank)] * rank)]
        elif random.random() < 0.15:
            self._kinds, self._blocks = ["stencils"] * 5 + self._kinds[:1], pick([0, 0.5, 0.5])
            self._steps, self._writes = True, pick([0, 0.3])
            shape = [self._new_size(SIZES[6:]) for _ in range(pick([1, 2, 2, 2, 3]))]
        while self.elements(shape) > target.most_elements:
            longest = max(shape, key=np.max)
            shape[shape.index(longest)] = size_of([size // 2 for size in np.atleast_1d(longest).tolist()])
        self.names.append(self.array(shape, constant=False))
        if random.random() < 0.15:
            self._attempt(self._alias)
        elif self._steps:
            self.names.append(self.array(shape, constant=False))
            if random.random() < 0.6:
                self._attempt(lambda: self._define("copies"))

    def _new_size(self, options):
        first, *others = (self.random.choice(options) for _ in self.variants)
        others = [0 if self.random.random() < 0.1 else size for size in others]
        return size_of([first, *others]) if self.random.random() < 0.6 else first

    def elements(self, shape):
        return max(np.prod([drawing.Draw(k).number(size) for size in shape]) for k in self.variants)

    def shape_of(self, source):
        shapes = [
            np.shape(scope[source] if source in scope else eval(source, scope)) for scope in self._scopes
        ]
        return tuple(map(size_of, zip(*shapes, strict=True)))

    def argument(self, source, prefix="a"):
        self.key += 1
        name = f"{prefix}{self.key}"
        self._run(line := f"{name} = {source}")
        self.inputs[name] = line
        return name

    def array(self, shape, constant=True):
        if self.elements(shape) > self.target.most_elements:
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

    def _define(self, kind=None):
        kind = kind or self.random.choice(self._kinds)
        source = Line(self, x := self._subject()).filled(self.random.choice(self._tables[kind]))
        is_inexact = any(name[0] == "r" for name in _VARIABLE.findall(source))
        if is_inexact and kind in grammar.DISCRETE:
            raise ValueError("inexact")
        if source.startswith("np.take(") and not all(np.size(scope[x]) for scope in self._scopes):
            raise ValueError("NumPy may not check the indices")
        if (
            re.search("sort|unique|median", source)
            and self.elements(self.shape_of(x)) > self.target.most_sorted
        ):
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
        x = self._subject()
        # NumPy's `ufunc.at` fails to refuse such an array.
        if not all(np.asarray(scope[x]).flags.writeable for scope in self._scopes):
            raise ValueError("read-only")
        writes = grammar.WRITES + grammar.STEP_WRITES * (20 if self._steps else 1)
        line, template = Line(self, x), self.random.choice(writes)
        if "(first, n)" in template or ".at(" in template:
            line.require_room(line["n"], *line.shape[1:])
        self._change(line.filled(template))

    def _block(self):
        """Writes a body for one value of its counter, and then puts a header over it."""
        self.key += 1
        names, start, y, i = list(self.names), len(self.body), self._subject(), f"i{self.key}"
        headers = grammar.STEP_HEADERS if self._steps else grammar.HEADERS
        carries = grammar.STEP_CARRIES if self._steps else grammar.CARRIES
        z = next((name for name in names if name != y and self.shape_of(name) == self.shape_of(y)), y)
        header = Line(self, y, y=y, i=i).filled(self.random.choice(headers))
        work = [np.size(scope[y]) * max(np.shape(scope[y]), default=1) for scope in self._scopes]
        if max(work) > self.target.most_elements * (4 if self.counters else 30):
            raise ValueError("too much work")
        self._change(f"{i} = 1")
        self.counters.append(i)
        self._grow(self.random.choice([1, 1, 2]))

        def kinds():
            return [(scope[name].dtype, scope[name].shape) for scope in self._scopes for name in (y, z)]

        def carry():
            before = kinds()
            self._change(Line(self, self.names[-1], y=y, z=z, i=i).filled(self.random.choice(carries)))
            if kinds() != before:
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
            if self.random.random() < self._blocks * [1, 0.4, 0][len(self.counters)]:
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
        if any("keys" in line for line in arguments):
            calls.append((0, 2, True))
        return Parts(constants, arguments, body, calls)
