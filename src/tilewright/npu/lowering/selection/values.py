"""Computes expressions over one tile: on the vector unit where it can, and else on the scalar pipe.

A value is held over just the variables that it depends on. One that depends on none is a scalar.
"""

import functools

from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.dtypes import BF16, F16, F32, I32
from tilewright.ir.expressions import Apply, Constant, Element, Expr, Index
from tilewright.ir.symbolic import Int, Var
from tilewright.npu import copies
from tilewright.npu.isa import OPCODES, Region, Register, Window, new_mask, supports
from tilewright.npu.lowering.arithmetic.composition import VECTOR_ONLY, needs_vector_unit
from tilewright.npu.lowering.arithmetic.narrowing import Narrowing
from tilewright.npu.lowering.selection.code import Code, shape_of
from tilewright.npu.lowering.selection.conversions import converted, route, standard

Axes = tuple[Var, ...]

_COMMUTING = ("add", "multiply", "maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor")
_MIRRORED = {"equal": "equal", "less": "greater", "less_equal": "greater_equal"}


@functools.lru_cache(1024)
def _standard_variable(place: int, size: Int) -> Var:
    return Var("ij"[place], size)


class Values:
    """`variables` are the tile's: its columns', after its rows' if it has several."""

    def __init__(self, code: Code, variables: Axes) -> None:
        self._code, self.variables = code, variables
        self.narrowed = Narrowing(variables)
        self._renamer = functools.cache(
            lambda axes: ex.Rewriter({v: _standard_variable(place, v.size) for place, v in enumerate(axes)})
        )

    def axes(self, value: Expr) -> Axes:
        return tuple(variable for variable in self.variables if variable in value.free)

    def key(self, value: Expr) -> Expr:
        """The same for the same value in another statement, which has variables of its own."""
        return self._renamer(self.axes(value))(value)

    # The vector unit.

    def window(self, value: Expr) -> Window:
        """A narrowed value, or an element."""
        if isinstance(value, Element) and (home := self._code.home(value, self.axes(value))):
            return home
        if known := self._code.recall(self.key(value)):
            return known
        window = self._by_vector(value) or self._by_scalar(value)
        self._code.remember(self.key(value), window)
        return window

    def spread(self, value: Expr, axes: Axes) -> Window:
        """The value over `axes`, which include its own."""
        if (own := self.axes(value)) and own == axes:
            return self.window(value)
        if not own:
            return self._code.emit("fill", self._fresh("filled", value, axes), self.scalar(value))
        return self._code.emit(
            f"expand_{self._per(own)}", self._fresh("spread", value, axes), self.window(value)
        )

    def _per(self, axes: Axes) -> str:
        return "per_column" if axes[0] is self.variables[-1] else "per_row"

    def _fresh(self, name: str, value: Expr, axes: Axes) -> Window:
        return self._code.fresh(name, value.dtype, *shape_of(axes))

    def _by_vector(self, value: Expr) -> Window | None:
        code, axes = self._code, self.axes(value)
        match value:
            case Element():
                window = self._fresh(value.buffer.name, value, axes)
                return window if self.copy("load", window, value) else None
            case Index() if value.dtype == I32:
                return self._counted(value, axes)
            case Apply("cast", (source,)) if _converts(source) and route(source.dtype, value.dtype):
                return converted(self.window(source), value.dtype, code)
            case Apply("where", (Apply(test, compared), *sides)) if compared[0].dtype == F32:
                mask = self._mask(test, compared, axes)
                return code.emit(
                    "select", self._fresh("where", value, axes), mask, *(self.spread(s, axes) for s in sides)
                )
            case Apply(operator, (source,)) if supports(code.machine, operator, value.dtype):
                window = self.spread(source, axes)
                window = standard(window, code) if OPCODES[operator].spelling == "tcvt" else window
                return code.emit(operator, self._fresh(operator, value, axes), window)
            case Apply(operator, (left, right)) if supports(code.machine, operator, value.dtype):
                # The vector unit's shifts differ from NumPy's beyond the width.
                if not operator.endswith("shift") or (isinstance(right, Constant) and 0 <= right.value < 32):
                    return self._binary(operator, left, right, self._fresh(operator, value, axes), axes)
        return None

    def copy(self, direction: str, window: Window, element: Element) -> bool:
        """Loads or stores the window, unless the copy engines can't reach the elements."""
        row, column = (None, None, *self.axes(element))[-2:]
        # Each row can be looked up as it is copied, from what the scalar pipe has by itself.
        for position in filter(self.axes, element.children):
            if column in position.free or needs_vector_unit(position):
                return False
        load = functools.partial(copies.load, is_changing=element.buffer in self._code.written)
        copier = load if direction == "load" else copies.store
        located = element.rebuilt(self.scalar, self._integer)
        steps = copier(window, located, (row, column), self._code.machine, self._code.location)
        self._code.statements += steps or ()
        return steps is not None

    def _binary(self, operator: str, left: Expr, right: Expr, target: Window, axes: Axes) -> Window:
        code = self._code
        if len(self.axes(left)) < len(self.axes(right)):
            if operator in _COMMUTING:
                left, right = right, left
            elif operator == "subtract":
                operator, left, right = "add", Apply("negative", (right,), right.dtype), left
            elif operator == "divide" and not self.axes(left):
                return code.emit("scalar_divide", target, self.scalar(left), self.window(right))
        first, own = self.spread(left, axes), self.axes(right)
        if not own and supports(code.machine, f"{operator}_scalar", target.dtype):
            return code.emit(f"{operator}_scalar", target, first, self.scalar(right))
        if (
            own
            and own != axes
            and supports(code.machine, name := f"{operator}_{self._per(own)}", target.dtype)
        ):
            return code.emit(name, target, first, self.window(right))
        return code.emit(operator, target, first, self.spread(right, axes))

    def _mask(self, test: str, operands: tuple[Expr, ...], axes: Axes) -> Window:
        code, mask = self._code, new_mask("mask", *shape_of(axes))
        if test == "signbit":
            bits = converted(self.spread(operands[0], axes).as_type(I32), F32, code)
            return code.emit("less_scalar", mask, bits, ex.constant(0, F32))
        left, right = operands
        if not self.axes(left):
            test, left, right = _MIRRORED[test], right, left
        if not self.axes(right):
            return code.emit(f"{test}_scalar", mask, self.spread(left, axes), self.scalar(right))
        return code.emit(test, mask, self.spread(left, axes), self.spread(right, axes))

    def _counted(self, value: Index, axes: Axes) -> Window | None:
        """An integer that is linear in the tile's variables. Its parts may wrap, as their sum doesn't."""
        fixed, varying = sym.split(value.value, axes)
        if varying in axes:
            start = self.scalar(ex.cast(ex.index(fixed), I32))
            return self._code.emit("iota", self._fresh("iota", value, axes), start)
        slopes = [sym.coefficient(varying, variable) for variable in axes]
        terms: list[Expr] = [] if fixed == 0 else [ex.cast(ex.index(fixed), I32)]
        for variable, slope in zip(axes, slopes, strict=True):
            if slope is None or not sym.free(slope).isdisjoint(axes):
                return None
            count, scale = Index(variable, I32), ex.cast(ex.index(slope), I32)
            terms.append(count if slope == 1 else Apply("multiply", (count, scale), I32))
        return self.window(functools.reduce(lambda a, b: Apply("add", (a, b), I32), terms))

    # The scalar pipe.

    def _by_scalar(self, value: Expr) -> Window:
        window = self._fresh("gathered", value, axes := self.axes(value))
        self.prepare([value])
        with self._code.over(axes):
            self._code.emit("write", cell(window, axes), self.scalar(value))
        return window

    def prepare(self, values: list[Expr]) -> None:
        """Has the vector unit do its part of the values for the whole tile, ahead of a scalar loop."""
        for expr in ex.walk(values):
            if isinstance(expr, Apply) and expr.operator in VECTOR_ONLY:
                self._borrowed(expr)

    def _borrowed(self, value: Apply) -> Window:
        return self.window(Apply(value.operator, (self.narrowed(value.operands[0]),), value.dtype))

    def scalar(self, value: Expr) -> Expr:
        """For the scalar pipe: what lies in UB is read into registers first."""
        done: dict[Expr, Expr] = {}

        def visit(expr: Expr) -> Expr:
            if expr not in done:
                done[expr] = self._read(expr) or expr.rebuilt(visit, self._integer)
            return done[expr]

        return visit(value)

    def _read(self, value: Expr) -> Register | None:
        axes = self.axes(value)
        if isinstance(value, Apply) and value.operator in VECTOR_ONLY:
            window: Window | None = self._borrowed(value)
        else:
            window = self._code.home(value, axes) if isinstance(value, Element) else None
        return self._code.emit("read", Register.fresh(value.dtype), cell(window, axes)) if window else None

    def _integer(self, value: Int) -> Int:
        def leaf(atom: sym.Atom) -> Int:
            return (
                ex.as_integer(self.scalar(atom.value), atom.extent) if isinstance(atom, ex.Lookup) else atom
            )

        return sym.map_leaves(value, leaf) if ex.lookups_in(value) else value

    def place(self, element: Element) -> Window | Region:
        """One element, as the scalar pipe addresses it."""
        if home := self._code.home(element, self.axes(element)):
            return cell(home, self.axes(element))
        return Region(element.buffer, self._integer(element.address))


def cell(window: Window, axes: Axes) -> Window:
    return window.cell(axes[0] if len(axes) == 2 else 0, axes[-1] if axes else 0)


def _converts(source: Expr) -> bool:
    """Whether a cast's operand is held in a tile. Narrowing has left any other to the scalar pipe."""
    rounded = isinstance(source, Apply) and source.operator == "cast" and source.dtype in (F16, BF16)
    return rounded or isinstance(source, Element) or source.dtype in (F32, I32)
