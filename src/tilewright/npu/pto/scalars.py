"""The scalar pipe's arithmetic, with NumPy's meaning, in MLIR's `arith` dialect."""

import functools

import numpy as np

from tilewright.ir import dtypes
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import BOOL, F32, I8, I64, DType
from tilewright.ir.symbolic import Int, Var
from tilewright.npu.isa import Register
from tilewright.npu.pto.text import Text, pointer_type, quoted, scalar_type, stored_type

# Operators that are one operation: on floats, on signed integers, on unsigned ones, and on bools.
_DIRECT = {
    "add": ("addf", "addi", "addi", "ori"),
    "subtract": ("subf", "subi", "subi", None),
    "multiply": ("mulf", "muli", "muli", "andi"),
    "divide": ("divf", None, None, None),
    "maximum": ("maximumf", "maxsi", "maxui", "ori"),
    "minimum": ("minimumf", "minsi", "minui", "andi"),
    "bitwise_and": (None, "andi", "andi", "andi"),
    "bitwise_or": (None, "ori", "ori", "ori"),
    "bitwise_xor": (None, "xori", "xori", "xori"),
    "negative": ("negf", None, None, None),
    "fmod": ("remf", None, None, None),
}
_PREDICATES = {
    "equal": ("oeq", "eq", "eq", "eq"),
    "not_equal": ("une", "ne", "ne", "ne"),
    "less": ("olt", "slt", "ult", "ult"),
    "less_equal": ("ole", "sle", "ule", "ule"),
}


class Scalars:
    """`names` has the values of variables and registers, and the pointers of buffers."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.names: dict[Var | Register | Buffer, str] = {}
        self.store_pointers: dict[Buffer, str] = {}
        self._done: dict[ex.Expr, str] = {}

    def pointer(self, buffer: Buffer, writes: bool) -> str:
        return self.store_pointers.get(buffer, self.names[buffer]) if writes else self.names[buffer]

    def forget_loads(self) -> None:
        """A statement reads each element once, and the next must read it again."""
        self._done.clear()

    def arith(self, operation: str, kind: str, *operands: str) -> str:
        return self.text.value(f"arith.{operation} {', '.join(operands)} : {kind}")

    def _convert(self, operation: str, value: str, source: str, target: str) -> str:
        return self.text.value(f"arith.{operation} {value} : {source} to {target}")

    def integer(self, value: Int) -> str:
        """As an `index`."""
        if isinstance(value, int):
            return self.text.constant(value)
        products = []
        for monomial, factor in sym.terms(value).items():
            factors = [*map(self._atom, monomial), *[self.integer(factor)] * (factor != 1 or not monomial)]
            products.append(functools.reduce(lambda a, b: self.arith("muli", "index", a, b), factors))
        return functools.reduce(lambda a, b: self.arith("addi", "index", a, b), products)

    def _atom(self, atom: sym.Atom) -> str:
        match atom:
            case sym.Quotient(left, right):
                divisor = self.integer(right)
                if sym.bounds(right)[0] < 1:
                    divisor = self.arith("maxsi", "index", divisor, self.integer(1))
                operation = "divsi" if sym.bounds(left)[0] >= 0 else "floordivsi"
                return self.arith(operation, "index", self.integer(left), divisor)
            case sym.Minimum(left, right):
                return self.arith("minsi", "index", self.integer(left), self.integer(right))
            case ex.Lookup(value):
                return self.as_index(value)
        assert isinstance(atom, Var)
        return self.names[atom]

    def as_index(self, expr: ex.Expr) -> str:
        if isinstance(expr, ex.Index):
            return self.integer(expr.value)
        return self._convert("index_cast", self.cast(self(expr), expr.dtype, I64), "i64", "index")

    def is_positive(self, value: Int) -> str:
        return self.arith("cmpi sgt,", "index", self.integer(value), self.integer(0))

    def number(self, value: object, dtype: DType) -> str:
        """Floats are given by their bits, so that infinities and NaNs are exact too."""
        bits = np.asarray(value).astype(dtype)
        if dtypes.is_float(dtype):
            return self.text.constant(f"0x{bits.view(dtypes.unsigned_like(dtype)):X}", scalar_type(dtype))
        return self.text.constant(bits.view(f"i{dtype.itemsize}"), scalar_type(dtype))

    def __call__(self, expr: ex.Expr) -> str:
        if expr not in self._done:
            self._done[expr] = self._expression(expr)
        return self._done[expr]

    def _expression(self, expr: ex.Expr) -> str:
        match expr:
            case ex.Constant():
                return self.number(expr.value, expr.dtype)
            case Register():
                return self.names[expr]
            case ex.Index(value):
                return self._convert("index_cast", self.integer(value), "index", scalar_type(expr.dtype))
            case ex.NonNegative(value):
                return self.is_positive(value + 1)
            case ex.Element(buffer):
                return self.load(buffer, expr.address)
            case ex.Guarded(value, valid, failure):
                self.require(valid, failure)
                return self(value)
        assert isinstance(expr, ex.Apply)
        operands, dtype = list(map(self, expr.operands)), expr.operands[-1].dtype
        if expr.operator == "cast":
            return self.cast(operands[0], dtype, expr.dtype)
        return self._apply(expr.operator, dtype, *operands)

    def require(self, valid: ex.Expr, failure: ex.Failure) -> None:
        with self.text.region(f"scf.if {self._apply('invert', BOOL, self(valid))} {{"):
            self.text.line(f"pto.trap  // {quoted(f'{failure.error}: {failure.message}')}")

    def load(self, buffer: Buffer, offset: Int) -> str:
        place, kinds = f"{self.names[buffer]}[{self.integer(offset)}]", pointer_type(buffer.dtype)
        value = self.text.effect(f"pto.load {place} : {kinds}, index -> {stored_type(buffer.dtype)}")
        return self.from_memory(value, buffer.dtype)

    def from_memory(self, value: str, dtype: DType) -> str:
        return self.cast(value, I8, BOOL) if dtype == BOOL else value

    def to_memory(self, expr: ex.Expr) -> str:
        return self.cast(self(expr), BOOL, I8) if expr.dtype == BOOL else self(expr)

    def cast(self, value: str, source: DType, target: DType) -> str:
        before, after = scalar_type(source), scalar_type(target)
        if before == after:
            return value
        if target == BOOL:
            return self._apply("not_equal", source, value, self.number(0, source))
        floats, signed = (dtypes.is_float(source), dtypes.is_float(target)), source.kind == "i"
        if any(dtypes.computed_as(dtype) != dtype for dtype in (source, target)) and F32 not in (
            source,
            target,
        ):
            return self.cast(self.cast(value, source, F32), F32, target)
        widens = source == BOOL or source.itemsize < target.itemsize
        operation = {
            (True, True): "extf" if widens else "truncf",
            (True, False): "fptosi" if target.kind == "i" else "fptoui",
            (False, True): "sitofp" if signed else "uitofp",
            (False, False): ("extsi" if signed else "extui") if widens else "trunci",
        }[floats]
        return self._convert(operation, value, before, after)

    def _apply(self, operator: str, dtype: DType, *operands: str) -> str:
        kind, column = scalar_type(dtype), "fiub".index(dtypes.kind(dtype))
        if operator == "where":
            return self.arith("select", kind, *operands)
        if operator in _PREDICATES:
            return self.arith(
                f"cmp{'i' if column else 'f'} {_PREDICATES[operator][column]},", kind, *operands
            )
        if operator in _DIRECT and (operation := _DIRECT[operator][column]):
            return self.arith(operation, kind, *operands)
        composed = self._of_integers if column else self._of_floats
        return composed(operator, dtype, *operands)

    def _of_floats(self, operator: str, dtype: DType, x: str, *others: str) -> str:
        if operator == "multiply_add":
            return self._apply("add", dtype, self._apply("multiply", dtype, x, others[0]), others[1])
        signed = np.dtype(f"i{dtype.itemsize}")
        on_bits, least = functools.partial(self._with_numbers, signed), np.iinfo(signed).min
        if operator == "sort_key":
            x = self._with_numbers(dtype, "add", x, 0)
        bits = self._convert("bitcast", x, scalar_type(dtype), scalar_type(signed))
        match operator:
            case "signbit":
                return on_bits("less", bits, 0)
            case "absolute":
                magnitude = on_bits("bitwise_and", bits, ~least)
                return self._convert("bitcast", magnitude, scalar_type(signed), scalar_type(dtype))
            case "sort_key":
                key = on_bits("bitwise_xor", bits, on_bits("where", on_bits("less", bits, 0), -1, least))
                return on_bits("where", self._apply("equal", dtype, x, x), key, -1)
        raise NotImplementedError(f"the scalar pipe has no {operator} of {dtype}")

    def _with_numbers(self, dtype: DType, operator: str, *operands: str | int) -> str:
        return self._apply(
            operator, dtype, *(o if isinstance(o, str) else self.number(o, dtype) for o in operands)
        )

    def _of_integers(self, operator: str, dtype: DType, x: str, y: str = "") -> str:
        do, kind, signed = functools.partial(self._with_numbers, dtype), scalar_type(dtype), dtype.kind == "i"
        match operator:
            case "negative":
                return do("subtract", 0, x)
            case "absolute":
                return do("maximum", x, do("negative", x)) if signed else x
            case "invert":
                return do("bitwise_xor", x, -1)
            case "left_shift" | "right_shift":
                unsigned = functools.partial(self._with_numbers, dtypes.unsigned_like(dtype))
                last = 8 * dtype.itemsize - 1
                operation = "shli" if operator == "left_shift" else "shrsi" if signed else "shrui"
                shifted = self.arith(operation, kind, x, unsigned("minimum", y, last))
                return (
                    shifted
                    if operation == "shrsi"
                    else do("where", unsigned("less_equal", y, last), shifted, 0)
                )
            case "floor_divide" | "remainder" | "fmod":
                return self._division(operator, dtype, x, y)
        raise NotImplementedError(f"the scalar pipe has no {operator} of {dtype}")

    def _division(self, operator: str, dtype: DType, x: str, y: str) -> str:
        """Dividing by 0 gives 0, and the least integer by -1 wraps."""
        do, kind, signed = functools.partial(self._with_numbers, dtype), scalar_type(dtype), dtype.kind == "i"
        trivial = do("equal", do("absolute", y), 1) if signed else do("equal", y, 1)
        trivial = self._apply("bitwise_or", BOOL, trivial, do("equal", y, 0))
        divisor = do("where", trivial, 1, y)
        if operator == "fmod":
            return self.arith("remsi" if signed else "remui", kind, x, divisor)
        quotient = self.arith("floordivsi" if signed else "divui", kind, x, divisor)
        if operator == "remainder":
            return do("subtract", x, do("multiply", quotient, divisor))
        return do("where", trivial, do("multiply", x, y), quotient)
