"""Writes LLVM functions with Python's operators and `with` blocks.

Values are typed by NumPy dtypes, which carry the signedness that LLVM's integers lack. One lane is
a scalar. Python numbers and scalars spread to fit the other operand; nothing else converts by itself.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

from tilewright.ir.dtypes import BOOL, F16, F32, F64, I32, I64, U8, DType, Number

POINTER: DType = np.dtype(object)
Operand: TypeAlias = "Value | Number"

_FLOAT_TYPES = {F16: ir.HalfType(), F32: ir.FloatType(), F64: ir.DoubleType()}
# Addresses are full of known terms, which take longer to write out than to work out.
_FOLDED = {"add": (operator.add, 0), "mul": (operator.mul, 1)}


@functools.cache
def llvm_type(dtype: DType | None, lanes: int = 1) -> Any:
    """bool is one bit, and bfloat16 is its 16 bits as an integer."""
    if dtype is None:
        return ir.VoidType()
    if lanes > 1:
        return ir.VectorType(llvm_type(dtype), lanes)
    if dtype == POINTER:
        return ir.PointerType()
    return _FLOAT_TYPES.get(dtype) or ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


@functools.lru_cache(maxsize=4096)
def _constant(spelling: str | int, dtype: DType, lanes: int) -> Any:
    # Formatted once: llvmlite would otherwise format every lane at every use.
    constant = ir.FormattedConstant(llvm_type(dtype, lanes), "")
    constant.constant = f"splat ({llvm_type(dtype)} {spelling})" if lanes > 1 else str(spelling)
    constant.bits = spelling if isinstance(spelling, int) else None
    return constant


@functools.lru_cache(maxsize=4096)
def _vector_constant(values: tuple[int, ...], dtype: DType) -> Any:
    return ir.Constant(llvm_type(dtype, len(values)), list(values))


class Value:
    """An SSA value. `//` and `%` truncate, as the hardware does; `==` is spelt `eq`."""

    __slots__ = ("code", "dtype", "lanes", "raw")
    __array_ufunc__ = None

    def __init__(self, code: Function, raw: Any, dtype: DType, lanes: int = 1) -> None:
        self.code, self.raw, self.dtype, self.lanes = code, raw, dtype, lanes

    def like(self, raw: Any, dtype: DType | None = None) -> Value:
        return Value(self.code, raw, self.dtype if dtype is None else dtype, self.lanes)

    def __bool__(self) -> bool:
        raise TypeError("a generated value has no truth while generating: use Function.when or select")

    def _binary(self, other: Operand, floats: str, signed: str, unsigned: str, swap: bool = False) -> Value:
        left, right = self.code.unify(other, self) if swap else self.code.unify(self, other)
        instruction = {"f": floats, "i": signed}.get(left.dtype.kind, unsigned)
        if instruction in _FOLDED:
            operation, neutral = _FOLDED[instruction]
            a, b = left.bits, right.bits
            if a is not None and b is not None:
                return self.code.constant(operation(a, b), left.dtype, left.lanes)
            if neutral in (a, b):
                return left if b == neutral else right
        return left.like(getattr(self.code.ir, instruction)(left.raw, right.raw))

    def __add__(self, other: Operand) -> Value:
        return self._binary(other, "fadd", "add", "add")

    def __sub__(self, other: Operand) -> Value:
        return self._binary(other, "fsub", "sub", "sub")

    def __rsub__(self, other: Operand) -> Value:
        return self._binary(other, "fsub", "sub", "sub", swap=True)

    def __mul__(self, other: Operand) -> Value:
        return self._binary(other, "fmul", "mul", "mul")

    def __truediv__(self, other: Operand) -> Value:
        return self._binary(other, "fdiv", "", "")

    def __rtruediv__(self, other: Operand) -> Value:
        return self._binary(other, "fdiv", "", "", swap=True)

    def __floordiv__(self, other: Operand) -> Value:
        return self._binary(other, "", "sdiv", "udiv")

    def __mod__(self, other: Operand) -> Value:
        return self._binary(other, "frem", "srem", "urem")

    def __and__(self, other: Operand) -> Value:
        return self._binary(other, "", "and_", "and_")

    def __or__(self, other: Operand) -> Value:
        return self._binary(other, "", "or_", "or_")

    def __xor__(self, other: Operand) -> Value:
        return self._binary(other, "", "xor", "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self._binary(other, "", "shl", "shl")

    def __rshift__(self, other: Operand) -> Value:
        return self._binary(other, "", "ashr", "lshr")

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __neg__(self) -> Value:
        return self.like(self.code.ir.fneg(self.raw)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def _compare(self, relation: str, other: Operand) -> Value:
        left, right = self.code.unify(self, other)
        floats = "fcmp_unordered" if relation == "!=" else "fcmp_ordered"
        instruction = {"f": floats, "i": "icmp_signed"}.get(left.dtype.kind, "icmp_unsigned")
        return left.like(getattr(self.code.ir, instruction)(relation, left.raw, right.raw), BOOL)

    def eq(self, other: Operand) -> Value:
        return self._compare("==", other)

    def ne(self, other: Operand) -> Value:
        """True where either side is NaN; every other comparison is false there."""
        return self._compare("!=", other)

    def __lt__(self, other: Operand) -> Value:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Value:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Value:
        return self._compare(">=", other)

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """One branch may be a Python number; if both are, they are int64."""
        yes, no = self.code.unify(if_true, if_false, lanes=self.lanes)
        return yes.like(self.code.ir.select(self.raw, yes.raw, no.raw))

    def to(self, dtype: DType) -> Value:
        """LLVM's plain conversion. A float that the integer type can't hold gives poison."""
        source, target = self.dtype.kind, dtype.kind
        if llvm_type(dtype) == llvm_type(self.dtype):
            return self.like(self.raw, dtype)
        if dtype == BOOL:
            return self.ne(0)
        widens = dtype.itemsize > self.dtype.itemsize or self.dtype == BOOL
        if source == "f":
            name = {"i": "fptosi", "u": "fptoui"}.get(target, "fpext" if widens else "fptrunc")
        elif target == "f":
            name = "sitofp" if source == "i" else "uitofp"
        elif POINTER in (dtype, self.dtype):
            name = "inttoptr" if dtype == POINTER else "ptrtoint"
        else:
            name = ("sext" if source == "i" else "zext") if widens else "trunc"
        return self.like(getattr(self.code.ir, name)(self.raw, llvm_type(dtype, self.lanes)), dtype)

    def frozen(self) -> Value:
        """This value, with some fixed bits in place of poison."""
        raw = ir.Instruction(self.code.ir.block, self.raw.type, "freeze", [self.raw])
        self.code.ir._insert(raw)
        return self.like(raw)

    def view(self, dtype: DType, lanes: int | None = None) -> Value:
        """The same bits as another type."""
        lanes = lanes or self.lanes
        return Value(self.code, self.code.ir.bitcast(self.raw, llvm_type(dtype, lanes)), dtype, lanes)

    def spread(self, lanes: int) -> Value:
        """A scalar in every lane."""
        if self.lanes == lanes:
            return self
        if self.lanes != 1:
            raise TypeError(f"can't use {self.lanes} lanes as {lanes}")
        if self.bits is not None:
            return self.code.constant(self.bits, self.dtype, lanes)
        return self.code.undefined(self.dtype, lanes).with_lane(0, self).shuffle([0] * lanes)

    def lane(self, index: Operand) -> Value:
        if self.lanes == 1:
            return self
        return Value(
            self.code, self.code.ir.extract_element(self.raw, self.code.value(index).raw), self.dtype
        )

    def with_lane(self, index: Operand, scalar: Value) -> Value:
        if self.lanes == 1:
            return scalar
        return self.like(self.code.ir.insert_element(self.raw, scalar.raw, self.code.value(index).raw))

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """The lanes at `picks`, counted through this vector and then `other`."""
        if len(picks) == 1:
            return (
                self.lane(picks[0])
                if other is None or picks[0] < self.lanes
                else other.lane(picks[0] - self.lanes)
            )
        second = self if other is None else other
        raw = self.code.ir.shuffle_vector(self.raw, second.raw, _vector_constant(tuple(picks), I32))
        return Value(self.code, raw, self.dtype, len(picks))

    def any(self) -> Value:
        """Whether any lane of a bool vector is set."""
        return self if self.lanes == 1 else self.code.call(f"llvm.vector.reduce.or.{self.suffix}", BOOL, self)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.raw, ir.Constant)

    @property
    def bits(self) -> int | None:
        """Those of an integer constant, in each lane."""
        return getattr(self.raw, "bits", None)

    @property
    def number(self) -> float | None:
        """That of a float constant, in each lane."""
        return getattr(self.raw, "number", None)

    @property
    def suffix(self) -> str:
        """This type as the names of intrinsics spell it."""
        scalar: str = llvm_type(self.dtype).intrinsic_name
        return scalar if self.lanes == 1 else f"v{self.lanes}{scalar}"

    # Pointers.

    def at(self, index: Operand, dtype: DType = U8) -> Value:
        """The address `index` elements further on. A vector of indices gives a vector of addresses."""
        offset = self.code.value(index)
        if offset.bits == 0 and offset.lanes == 1:
            return self
        raw = self.code.ir.gep(self.raw, [offset.raw], source_etype=llvm_type(U8 if dtype == BOOL else dtype))
        raw.type = llvm_type(POINTER, offset.lanes)
        return Value(self.code, raw, POINTER, offset.lanes)

    def load(self, dtype: DType, lanes: int = 1, mask: Value | None = None) -> Value:
        """Consecutive elements, or one from each of a vector of addresses. Masked-out lanes are zero."""
        if dtype == BOOL:
            return self.load(U8, lanes, mask).ne(0)
        code, lanes = self.code, max(lanes, self.lanes)
        if mask is None and self.lanes == 1:
            return Value(code, code.ir.load(self.raw, align=1, typ=llvm_type(dtype, lanes)), dtype, lanes)
        zero = code.constant(0, dtype, lanes)
        name = f"llvm.masked.{'load' if self.lanes == 1 else 'gather'}.{zero.suffix}.{self.suffix}"
        return code.call(
            name, dtype, self, code.value(True, BOOL, lanes) if mask is None else mask, zero, lanes=lanes
        )

    def store(self, value: Value, mask: Value | None = None, streaming: bool = False) -> None:
        """The inverse of `load`. A streaming store bypasses the caches, and needs an aligned vector."""
        code = self.code
        value = value.to(U8) if value.dtype == BOOL else value
        if mask is not None or self.lanes > 1:
            name = f"llvm.masked.{'store' if self.lanes == 1 else 'scatter'}.{value.suffix}.{self.suffix}"
            code.call(name, None, value, self, code.value(True, BOOL, value.lanes) if mask is None else mask)
            return
        size = value.dtype.itemsize
        store = code.ir.store(value.raw, self.raw, align=min(size * value.lanes, 64) if streaming else 1)
        if streaming:
            store.set_metadata("nontemporal", code.module.ir.add_metadata([_constant(1, I32, 1)]))

    def prefetch(self, locality: int = 3) -> None:
        """Asks for this address's cache line: 3 is the nearest cache. It never faults."""
        flags = (self.code.constant(flag, I32) for flag in (0, locality, 1))
        self.code.call("llvm.prefetch.p0", None, self, *flags)

    def atomic_load(self, ordering: str = "acquire") -> Value:
        """Atomic operations are on int64."""
        return Value(self.code, self.code.ir.load_atomic(self.raw, ordering, 8, typ=llvm_type(I64)), I64)

    def atomic_store(self, value: Operand, ordering: str = "release") -> None:
        # llvmlite's store_atomic takes only typed pointers; the instruction itself takes any.
        block = self.code.ir.block
        self.code.ir._insert(ir.StoreAtomicInstr(block, self.code.value(value).raw, self.raw, ordering, 8))

    def atomic_update(self, operation: str, value: Operand, ordering: str = "seq_cst") -> Value:
        """Applies "add", "sub", "xchg", "or", "min" and so on, and gives the old value."""
        return Value(
            self.code, self.code.ir.atomic_rmw(operation, self.raw, self.code.value(value).raw, ordering), I64
        )


class Variable:
    """A mutable local, which LLVM keeps in a register."""

    def __init__(self, initial: Value) -> None:
        self._like = initial
        self._slot = initial.code.stack(initial.dtype, lanes=initial.lanes).raw
        self.value = initial

    @property
    def value(self) -> Value:
        like = self._like
        return like.like(like.code.ir.load(self._slot, typ=like.raw.type))

    @value.setter
    def value(self, new: Operand) -> None:
        like = self._like
        like.code.ir.store(like.code.value(new, like.dtype, like.lanes).raw, self._slot)


class Loop:
    """The ways out of one iteration."""

    def __init__(self, code: Function, again: Any, done: Any) -> None:
        self._code, self._again, self._done = code, again, done

    def break_if(self, condition: Value) -> None:
        self._code.jump_if(condition, self._done)

    def continue_if(self, condition: Value) -> None:
        self._code.jump_if(condition, self._again)


class Function:
    """A function being written. Used in a `with` block, it returns at the end if it has no result."""

    def __init__(self, module: Module, name: str, result: DType | None, parameters: Sequence[DType]) -> None:
        self.module, self.name, self.result = module, name, result
        self.raw = module.declare(name, llvm_type(result), [llvm_type(dtype) for dtype in parameters])
        self.raw.attributes.add("nounwind")
        self.arguments = [
            Value(self, raw, dtype) for raw, dtype in zip(self.raw.args, parameters, strict=True)
        ]
        self._entry = ir.IRBuilder(self.raw.append_basic_block())
        self.ir = ir.IRBuilder(self.raw.append_basic_block())
        self._entry.position_before(self._entry.branch(self.ir.block))

    def __enter__(self) -> Function:
        return self

    def __exit__(self, *error: object) -> None:
        if not self.ir.block.is_terminated:
            self.ir.ret_void() if self.result is None else self.ir.unreachable()

    def constant(self, number: Number, dtype: DType = I64, lanes: int = 1) -> Value:
        if dtype.kind == POINTER.kind:
            return (
                Value(self, _constant("null", dtype, 1), dtype)
                if number == 0
                else self.constant(number).to(dtype)
            )
        if dtype.kind == "f":
            text = f"0x{int(np.float64(dtype.type(number)).view(np.uint64)):016X}"
            (raw := _constant(text, dtype, lanes)).number = float(dtype.type(number))
            return Value(self, raw, dtype, lanes)
        bits = int(number) & (1 if dtype.kind == "b" else (1 << 8 * dtype.itemsize) - 1)
        return Value(self, _constant(bits, dtype, lanes), dtype, lanes)

    def undefined(self, dtype: DType, lanes: int) -> Value:
        return Value(self, ir.Constant(llvm_type(dtype, lanes), ir.Undefined), dtype, lanes)

    def lane_numbers(self, dtype: DType, lanes: int) -> Value:
        """The vector 0, 1, 2, ..."""
        if lanes == 1:
            return self.constant(0, dtype)
        return Value(self, _vector_constant(tuple(range(lanes)), dtype), dtype, lanes)

    def value(self, operand: Operand, dtype: DType = I64, lanes: int | None = None) -> Value:
        """`operand` as a value: a number becomes a `dtype`, and a scalar spreads to `lanes`."""
        if isinstance(operand, Value):
            return operand if lanes is None else operand.spread(lanes)
        return self.constant(operand, dtype, lanes or 1)

    def unify(self, *operands: Operand, lanes: int = 1) -> list[Value]:
        """The operands as values of one type."""
        dtype = None
        for operand in operands:
            if isinstance(operand, Value):
                if dtype is not None and operand.dtype != dtype:
                    raise TypeError(f"operands mix {dtype} and {operand.dtype}")
                dtype, lanes = operand.dtype, max(lanes, operand.lanes)
        return [self.value(operand, I64 if dtype is None else dtype, lanes) for operand in operands]

    def variable(self, initial: Operand) -> Variable:
        return Variable(self.value(initial))

    def stack(self, dtype: DType, count: int = 1, lanes: int = 1) -> Value:
        """The address of room for `count` values, which lasts as long as the call."""
        raw = self._entry.alloca(llvm_type(dtype, lanes), count)
        raw.type = llvm_type(POINTER)
        return Value(self, raw, POINTER)

    def address_of(self, name: str) -> Value:
        """The address of a function or a global; the linker finds a name that isn't in this module."""
        self.module.declare(name, llvm_type(None), [])
        return Value(self, ir.FormattedConstant(llvm_type(POINTER), f'@"{name}"'), POINTER)

    def call(self, callee: str | Value, result: DType | None, *arguments: Operand, lanes: int = 1) -> Value:
        """Calls a function by address or by name; the linker finds a name that isn't in this module."""
        values = [self.value(argument).raw for argument in arguments]
        returned, parameters = llvm_type(result, lanes), [value.type for value in values]
        if isinstance(callee, str):
            function = self.module.declare(callee, returned, parameters)
        else:
            function = ir.FormattedConstant(llvm_type(POINTER), callee.raw.get_reference())
            function.function_type = ir.FunctionType(returned, parameters)
        return Value(self, self.ir.call(function, values), POINTER if result is None else result, lanes)

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """An intrinsic whose operands and result share one type, such as "fmuladd", "sqrt" or "smin"."""
        values = self.unify(*operands)
        return self.call(f"llvm.{name}.{values[0].suffix}", values[0].dtype, *values, lanes=values[0].lanes)

    def fence(self) -> None:
        self.ir.fence("seq_cst")

    def ret(self, value: Operand | None = None) -> None:
        if value is None or self.result is None:
            self.ir.ret_void()
        else:
            self.ir.ret(self.value(value, self.result).raw)

    def jump_if(self, condition: Value, target: Any) -> None:
        onward = self.ir.append_basic_block()
        self.ir.cbranch(condition.raw, target, onward)
        self.ir.position_at_end(onward)

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        with self.ir.if_then(condition.raw, likely):
            yield

    @contextmanager
    def either(self, condition: Value) -> Iterator[Any]:
        """`with code.either(c) as (then, otherwise):`, followed by a `with` block for each."""
        with self.ir.if_else(condition.raw) as branches:
            yield branches

    @contextmanager
    def forever(self) -> Iterator[Loop]:
        again, done = self.ir.append_basic_block(), self.ir.append_basic_block()
        self.ir.branch(again)
        self.ir.position_at_end(again)
        yield Loop(self, again, done)
        if not self.ir.block.is_terminated:
            self.ir.branch(again)
        self.ir.position_at_end(done)

    @contextmanager
    def count(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """`for i in range(start, stop, step)` on int64, with a positive step."""
        first, before = self.value(start), self.ir.block
        body, done = self.ir.append_basic_block(), self.ir.append_basic_block()
        self.ir.cbranch((first < stop).raw, body, done)
        self.ir.position_at_end(body)
        index = first.like(self.ir.phi(llvm_type(I64)))
        index.raw.add_incoming(first.raw, before)
        yield index
        following = index.like(self.ir.add(index.raw, self.value(step).raw, flags=["nsw"]))
        index.raw.add_incoming(following.raw, self.ir.block)
        self.ir.cbranch((following < stop).raw, body, done)
        self.ir.position_at_end(done)


class Module:
    """A set of functions and globals that compile together."""

    def __init__(self) -> None:
        self.ir = ir.Module()

    def function(self, name: str, result: DType | None, *parameters: DType) -> Function:
        return Function(self, name, result, parameters)

    def declare(self, name: str, result: Any, parameters: Sequence[Any]) -> Any:
        return self.ir.globals.get(name) or ir.Function(self.ir, ir.FunctionType(result, parameters), name)

    def data(self, name: str, contents: bytes, constant: bool = False) -> None:
        """Defines a global, aligned to a cache line. `Function.address_of` finds it."""
        array = ir.ArrayType(llvm_type(U8), len(contents))
        variable = ir.GlobalVariable(self.ir, array, name)
        variable.initializer = ir.Constant(array, bytearray(contents))
        variable.align, variable.global_constant = 64, constant
        if constant:
            variable.linkage = "internal"

    def __contains__(self, name: str) -> bool:
        return name in self.ir.globals

    def __str__(self) -> str:
        return str(self.ir)
