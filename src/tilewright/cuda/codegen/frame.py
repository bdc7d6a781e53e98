"""One statement's variables as lanes of Triton tensors, and the values of expressions over them.

Lanes past a tile's edge hold anything. They are masked where memory is touched or lanes are combined.
"""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tilewright.cuda.codegen import integers, operators
from tilewright.cuda.codegen.context import Context
from tilewright.cuda.codegen.tensors import Tensor, stored_as
from tilewright.cuda.sizes import padded
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BOOL, I32, I64
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Statement
from tilewright.ir.symbolic import Int, Var

LONGEST_UNNAMED = 60


class Frame:
    def __init__(self, context: Context, statement: Statement) -> None:
        self.context, self.writer = context, context.writer
        self.lanes = context.placement.shapes[statement].lanes if isinstance(statement, Assign) else {}
        self._uses = Counter(child for expr in statement.expressions for child in expr.children)
        self._values: ChainMap[Expr | sym.Atom, Tensor] = ChainMap()
        self._edges: dict[Var, Tensor] = {}  # Which lanes of an open variable are within its extent.

    def axes(self, variables: Iterable[Var]) -> tuple[Var, ...]:
        """Those of the variables that have several lanes, in the statement's order."""
        wanted = set(variables)
        return tuple(variable for variable, count in self.lanes.items() if count > 1 and variable in wanted)

    def shape(self, axes: Iterable[Var]) -> tuple[int, ...]:
        return tuple(self.lanes[axis] for axis in axes)

    def is_chunked(self, variables: Iterable[Var]) -> bool:
        return any(padded(variable.size) > self.lanes[variable] for variable in variables)

    def combined(self, template: str, *operands: Tensor) -> Tensor:
        axes = self.axes(axis for operand in operands for axis in operand.axes)
        return Tensor(template.format(*(operand.along(axes) for operand in operands)), axes)

    def named(self, hint: str, tensor: Tensor) -> Tensor:
        is_name = tensor.text.isidentifier()
        return tensor if is_name else Tensor(self.writer.define(hint, tensor.text), tensor.axes)

    def spread(self, tensor: Tensor, axes: Sequence[Var]) -> Tensor:
        """With exactly these axes."""
        text = tensor.along(axes)
        is_whole = len(tensor.axes) == len(axes)
        return Tensor(text if is_whole else f"tl.broadcast_to({text}, {self.shape(axes)})", tuple(axes))

    def reduced(self, tensor: Tensor, variables: Iterable[Var], function: str) -> Tensor:
        for axis in (axis for axis in variables if axis in tensor.axes):
            others = tuple(other for other in tensor.axes if other is not axis)
            tensor = Tensor(f"tl.reduce({tensor.text}, {tensor.axes.index(axis)}, {function})", others)
        return tensor

    @contextmanager
    def opened(self, variables: Sequence[Var]) -> Iterator[dict[Var, str]]:
        """Runs through the variables' extents, in a loop if need be. Gives where each one's lanes start."""
        outer, self._values, starts = self._values, self._values.new_child(), {}
        looping = [variable for variable in variables if self.is_chunked([variable])]
        with ExitStack() as loops:
            for variable in variables:
                count, size, start = self.lanes[variable], self.integer(variable.size).text, "0"
                wide = integers.is_wide(variable)
                if variable in looping:
                    start, wide = self.writer.name(variable.name), integers.is_wide(variable.size)
                    loops.enter_context(self.writer.block(f"for {start} in range(0, {size}, {count})"))
                if count == 1:
                    text = start if variable in looping else integers.typed(0, wide)
                else:
                    text = self.context.lanes(count)
                    text = self.writer.define(variable.name, f"{start} + {text}") if start != "0" else text
                text = integers.resized(text, wide, integers.is_wide(variable))
                self._values[variable] = point = Tensor(text, self.axes([variable]))
                is_full = sym.known_divisor(variable.size) % count == 0
                if not (is_full and (variable in looping or sym.at_most(count, variable.size))):
                    self._edges[variable] = Tensor(f"({text} < {size})", point.axes)
                starts[variable] = start
            yield starts
        self._values = outer
        self._edges = {variable: edge for variable, edge in self._edges.items() if variable not in starts}

    def within(self, variables: Iterable[Var]) -> Tensor | None:
        """Which lanes lie within these variables' extents. None if all do."""
        wanted = set(variables)
        return self.all_of(edge for variable, edge in self._edges.items() if variable in wanted)

    def all_of(self, conditions: Iterable[Tensor | None]) -> Tensor | None:
        present = [condition for condition in conditions if condition]
        return self.combined(f"({' & '.join(['{}'] * len(present))})", *present) if present else None

    def reachable(self, variables: frozenset[Var]) -> Tensor | None:
        """Which lanes may touch memory at an address that varies with `variables`."""
        empty = (v for v in self._edges if v not in variables and not sym.at_most(1, v.size))
        return self.all_of(
            [
                self.within(variables),
                *(Tensor(f"({self.integer(variable.size).text} > 0)") for variable in empty),
                Tensor("ok") if self.context.may_have_failed else None,
            ]
        )

    def integer(self, value: Int) -> Tensor:
        atoms = {atom: self._atom(atom) for atom in sym.atoms(value)}
        axes = self.axes(axis for tensor in atoms.values() for axis in tensor.axes)
        return Tensor(integers.polynomial(value, lambda atom: atoms[atom].along(axes)), axes)

    def sized(self, value: Int, wide: bool) -> Tensor:
        """As a tensor of a known width, which a bare number isn't."""
        if isinstance(value, int):
            return Tensor(integers.typed(value, wide))
        text, axes = self.integer(value)
        return Tensor(integers.resized(text, integers.is_wide(value), wide), axes)

    def _atom(self, atom: sym.Atom) -> Tensor:
        is_shared = atom.free.isdisjoint(self.lanes) and not ex.lookups_in(atom)
        known = self.writer.known if is_shared else self._values
        if isinstance(atom, Var):
            return Tensor(self.context.names[atom]) if is_shared else self._values[atom]
        if atom not in known:
            if isinstance(atom, ex.Lookup):
                text, axes = self.value(atom.value)
                tensor = Tensor(integers.resized(text, atom.value.dtype != I32, integers.is_wide(atom)), axes)
            else:
                assert isinstance(atom, sym.Pair)
                sides = self.integer(atom.left), self.integer(atom.right)
                tensor = self.combined(integers.pair(atom, "{0}", "{1}"), *sides)
            known[atom] = self.named("least" if isinstance(atom, sym.Minimum) else "index", tensor)
        return known[atom]

    def value(self, expr: Expr, operator: str = "") -> Tensor:
        """`operator` is what the value is for."""
        if isinstance(expr, ex.Constant):
            return Tensor(operators.literal(expr, operator))
        if expr not in self._values:
            tensor = self._computed(expr)
            is_worth_a_name = self._uses[expr] > 1 or len(tensor.text) > LONGEST_UNNAMED
            self._values[expr] = self.named("v", tensor) if is_worth_a_name else tensor
        return self._values[expr]

    def _computed(self, expr: Expr) -> Tensor:
        match expr:
            case ex.Index(value, dtype):
                text, axes = self.integer(value)
                return Tensor(operators.cast(text, I64 if integers.is_wide(value) else I32, dtype), axes)
            case ex.NonNegative(value):
                # Only the lanes' part is worked out in every lane.
                fixed, moving = sym.split(value, self.axes(self.lanes))
                sides = (moving, -fixed) if moving != 0 else (fixed, 0)
                return self.combined("({} >= {})", *map(self.integer, sides))
            case Element():
                return self.load(expr)
            case ex.Guarded(value, valid, failure):
                wrong = self.all_of([self.combined("(~{})", self.value(valid)), self.reachable(valid.free)])
                assert wrong is not None
                self.context.fail_if(self.reduced(wrong, wrong.axes, "bitwise_or").text, failure)
                return self.value(value)
            case ex.Apply("cast", (source,), dtype):
                text, axes = self.value(source)
                return Tensor(operators.cast(text, source.dtype, dtype), axes)
        assert isinstance(expr, ex.Apply)
        template = operators.template(expr.operator, expr.operands[-1].dtype, len(expr.operands))
        return self.combined(template, *(self.value(operand, expr.operator) for operand in expr.operands))

    def address(self, element: Element) -> Tensor:
        parts = (part for part in sym.split(element.address, self.axes(self.lanes)) if part != 0)
        terms = [Tensor(self.context.names[element.buffer]), *map(self.integer, parts)]
        pointers = self.combined(f"({' + '.join(['{}'] * len(terms))})", *terms)
        return self.spread(pointers, self.axes(element.free))

    def load(self, element: Element, other: str = "") -> Tensor:
        """It has a line of its own, and so comes before any barrier that its statement's store needs."""
        return self.named(element.buffer.name, self.unnamed_load(element, other))

    def unnamed_load(self, element: Element, other: str = "") -> Tensor:
        buffer, context = element.buffer, self.context
        if buffer in context.placement.registers or buffer in context.by_value:
            axes = tuple(entry for entry in element.index if isinstance(entry, Var) and self.lanes[entry] > 1)
            return Tensor(context.names[buffer], axes)
        pointers = self.address(element)
        context.touch(buffer, writes=False)
        text = f"tl.load({pointers.text}{self._mask(self.reachable(element.free), pointers, other)})"
        return Tensor(f"({text} != 0)" if buffer.dtype == BOOL else text, pointers.axes)

    def store(
        self, element: Element, value: Tensor, only: Tensor | None = None, function: str = "store"
    ) -> None:
        pointers = self.address(element)
        mask = self.all_of([self.reachable(element.free), only])
        pointers = self.spread(pointers, self.axes(pointers.axes + value.axes + (mask.axes if mask else ())))
        text = operators.cast(value.along(pointers.axes), element.dtype, stored_as(element.dtype))
        self.context.touch(element.buffer, writes=True)
        order = ', sem="relaxed"' * (function != "store")
        self.writer.code(f"tl.{function}({pointers.text}, {text}{self._mask(mask, pointers)}{order})")

    def _mask(self, mask: Tensor | None, pointers: Tensor, other: str = "") -> str:
        return f", mask={mask.along(pointers.axes)}" + f", other={other}" * bool(other) if mask else ""
