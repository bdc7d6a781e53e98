"""Writes programs of nested loops, branches and jumps over integers, so that every result is exact."""

from tests.fuzz.writing import Parts

INTS, SCALARS, VECTORS = ("j", "k"), ("s", "t"), ("u", "v")
SHAPES = {"x": [6, 5], "n": [4], "out": [6, 5]}
START = [
    "j, k = 0, 3",
    "s, t = n[0], n[1] * 2",
    "u, v = x[0] + 1, np.zeros(5, np.int64)",
    "w = x[1, :2].copy()",
]
RESULT = "return j + s, k + t, u + 0, v + 0, w + 0"


class Writer:
    def __init__(self, random):
        self.random, self.pick, self.names = random, random.choice, 0

    def parts(self):
        arguments = [f"{name} = draw.between({k}, {SHAPES[name]}, -4, 9)" for k, name in enumerate(SHAPES)]
        body = [*START, *self.block(3, [], False), RESULT]
        return Parts([], arguments, body, [(0, seed) for seed in range(6)])

    def integer(self, counters):
        """A Python int or an int64."""
        a, b = (self.pick([*INTS, *SCALARS, *counters, *counters]) for _ in range(2))
        c = self.random.randint(1, 4)
        formulas = [a, a, f"({a} + {c})", f"({a} - {b})", f"({a} * {c} % 7)", f"({a} // {c})"]
        calls = [f"abs({a})", "len(w)", f"min({a}, {b})", f"max({a}, {c})"]
        elements = [f"n[{a} % 4]", f"x[{a} % 6, {c}]", f"{self.pick(VECTORS)}[{c}]"]
        return self.pick(formulas + calls + elements)

    def condition(self, counters, depth=1):
        a, b = self.integer(counters), self.integer(counters)
        simple = [f"{a} < {b}", f"{a} % 2", f"{a} % 3 == 0", f"0 <= {a} < 4", f"(u > {a}).any()"]
        if not depth or self.random.random() < 0.7:
            return self.pick(simple)
        left, right = (self.condition(counters, depth - 1) for _ in range(2))
        return self.pick([f"({left} and {right})", f"({left} or {right})", f"(not {left})"])

    def vector(self, counters):
        a, b, i = self.pick(VECTORS), self.pick(VECTORS), self.integer(counters)
        choices = [f"({a} + {b}) % 11", f"x[{i} % 6] - {a} % 3", f"{a}[::-1] + {i} % 5", f"out[{i} % 6] % 9"]
        return self.pick([*choices, f"({a} + 1 if {self.condition(counters)} else {b} % 4)"])

    def assignment(self, counters):
        i, other, vector = self.integer(counters), self.integer(counters), self.vector(counters)
        number, scalar, array = self.pick(INTS), self.pick(SCALARS), self.pick(VECTORS)
        choices = [f"{number} += {self.random.randint(1, 3)}", f"{number} = int({i}) % 13", "j, k = k, j"]
        choices += [
            f"{scalar} = ({scalar} + {i}) % 17",
            f"{scalar} = {array}.sum() % 10",
            f"{scalar} = w.sum() % 9",
        ]
        choices += [
            f"{array} = {vector}",
            f"{array} += {vector}",
            f"{array}[{i} % 5] = {other}",
            "u, v = v, u",
        ]
        choices += [
            f"out[{i} % 6] = {vector}",
            f"out[{i} % 6, : {other} % 5] += 1",
            f"{array} = x[{i} % 6].copy()",
        ]
        choices += [f"w = np.concatenate([w[-6:], {array}[: {i} % 3]])", "w = w[1:] + 1", "u = v"]
        return self.pick(choices)

    def loop(self, depth, counters):
        self.names += 1
        i, bound = f"i{self.names}", self.integer(counters)
        if self.random.random() < 0.25:
            test = self.pick([f"{i} < {bound} % 5", f"{i} < 4 and {self.condition(counters)}", "True"])
            header = [f"{i} = 0", f"while {test}:", f"    {i} += 1", f"    if {i} > 4: break"]
        else:
            ranges = ["range(3)", "range(6)", f"range({bound} % 5)", f"range({bound} % 4, -2, -2)", "(2, 5)"]
            ranges += [f"range(1, 5, ({bound} % 2) * 3 - 1)", f"reversed(range({bound} % 4))", "n"]
            header = [f"for {i} in {self.pick(ranges)}:"]
        lines = header + self.indented(depth, [*counters, i], True)
        return lines + ["else:", *self.indented(0, counters, False)] * (self.random.random() < 0.2)

    def branch(self, depth, counters, in_loop):
        lines = []
        for keyword in ["if", *self.pick([[], [], ["else"], ["elif"], ["elif", "else"]])]:
            lines.append("else:" if keyword == "else" else f"{keyword} {self.condition(counters)}:")
            lines += self.indented(depth, counters, in_loop)
            if self.random.random() < 0.3:
                jumps = ["break", "continue"] * 3 * in_loop + [RESULT, RESULT, "raise ValueError('stop')"]
                lines.append(f"    {self.pick(jumps if keyword == 'if' else jumps[:-1])}")
        return lines

    def indented(self, depth, counters, in_loop):
        return [f"    {line}" for line in self.block(depth, counters, in_loop)]

    def block(self, depth, counters, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            draw = self.random.random() if depth else 1
            if draw < 0.3:
                lines += self.loop(depth - 1, counters)
            elif draw < 0.6:
                lines += self.branch(depth - 1, counters, in_loop)
            else:
                lines.append(self.assignment(counters))
        return lines
