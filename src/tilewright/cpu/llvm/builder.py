"""Writes LLVM functions with Python's operators and `with` blocks.

Values are typed by NumPy dtypes, which carry the signedness that LLVM's integers lack. One lane is
a scalar. Python numbers and scalars spread to fit the other operand; nothing else converts by itself.

An instruction goes straight to its line of text, which is how LLVM takes it. llvmlite's objects for
instructions would add an eighth to the time of a compilation.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TypeAlias

from tilewright.cpu.llvm import spelling
from tilewright.cpu.llvm.spelling import POINTER, Constant, llvm_type
from tilewright.ir.dtypes import BOOL, I32, I64, U8, DType, Number

__all__ = ["POINTER", "Function", "Loop", "Module", "Operand", "Value", "Variable"]

Operand: TypeAlias = "Value | Number"

# Addresses are full of known terms, which take longer to write out than to work out.
_FOLDED = {"add": (operator.add, 0), "mul": (operator.mul, 1)}
_WEIGHTS = {
    None: "",
    True: ', !prof !{!"branch_weights", i32 99, i32 1}',
    False: ', !prof !{!"branch_weights", i32 1, i32 99}',
}


class Value:
    """An SSA value. `//` and `%` truncate, as the hardware does; `==` is spelt `eq`."""

    __slots__ = ("code", "dtype", "lanes", "name")
    __array_ufunc__ = None

    def __init__(self, code: Function, name: str, dtype: DType, lanes: int = 1) -> None:
        self.code, self.name, self.dtype, self.lanes = code, name, dtype, lanes

    @property
    def type(self) -> str:
        return llvm_type(self.dtype, self.lanes)

    def __str__(self) -> str:
        """As an operand."""
        return f"{llvm_type(self.dtype, self.lanes)} {self.name}"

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
        return self.code.define(f"{instruction} {left}, {right.name}", left.dtype, left.lanes)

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
        return self._binary(other, "", "and", "and")

    def __or__(self, other: Operand) -> Value:
        return self._binary(other, "", "or", "or")

    def __xor__(self, other: Operand) -> Value:
        return self._binary(other, "", "xor", "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self._binary(other, "", "shl", "shl")

    def __rshift__(self, other: Operand) -> Value:
        return self._binary(other, "", "ashr", "lshr")

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __neg__(self) -> Value:
        return (
            self.code.define(f"fneg {self}", self.dtype, self.lanes) if self.dtype.kind == "f" else 0 - self
        )

    def __invert__(self) -> Value:
        return self ^ -1

    def _compare(self, other: Operand, floats: str, signed: str, unsigned: str) -> Value:
        left, right = self.code.unify(self, other)
        kind = left.dtype.kind
        instruction = f"fcmp {floats}" if kind == "f" else f"icmp {signed if kind == 'i' else unsigned}"
        return self.code.define(f"{instruction} {left}, {right.name}", BOOL, left.lanes)

    def eq(self, other: Operand) -> Value:
        return self._compare(other, "oeq", "eq", "eq")

    def ne(self, other: Operand) -> Value:
        """True where either side is NaN; every other comparison is false there."""
        return self._compare(other, "une", "ne", "ne")

    def __lt__(self, other: Operand) -> Value:
        return self._compare(other, "olt", "slt", "ult")

    def __le__(self, other: Operand) -> Value:
        return self._compare(other, "ole", "sle", "ule")

    def __gt__(self, other: Operand) -> Value:
        return self._compare(other, "ogt", "sgt", "ugt")

    def __ge__(self, other: Operand) -> Value:
        return self._compare(other, "oge", "sge", "uge")

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """One branch may be a Python number; if both are, they are int64."""
        yes, no = self.code.unify(if_true, if_false, lanes=self.lanes)
        return self.code.define(f"select {self}, {yes}, {no}", yes.dtype, yes.lanes)

    def to(self, dtype: DType) -> Value:
        """LLVM's plain conversion. A float that the integer type can't hold gives poison."""
        source, target = self.dtype.kind, dtype.kind
        if llvm_type(dtype) == llvm_type(self.dtype):
            return self.view(dtype)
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
        return self.code.define(f"{name} {self} to {llvm_type(dtype, self.lanes)}", dtype, self.lanes)

    def frozen(self) -> Value:
        """This value, with some fixed bits in place of poison."""
        return self.code.define(f"freeze {self}", self.dtype, self.lanes)

    def view(self, dtype: DType, lanes: int | None = None) -> Value:
        """The same bits as another type."""
        lanes = lanes or self.lanes
        if llvm_type(dtype, lanes) == self.type:
            return Value(self.code, self.name, dtype, lanes)
        return self.code.define(f"bitcast {self} to {llvm_type(dtype, lanes)}", dtype, lanes)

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
        return self.code.define(f"extractelement {self}, {self.code.value(index)}", self.dtype)

    def with_lane(self, index: Operand, scalar: Value) -> Value:
        if self.lanes == 1:
            return scalar
        return self.code.define(
            f"insertelement {self}, {scalar}, {self.code.value(index)}", self.dtype, self.lanes
        )

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        """The lanes at `picks`, counted through this vector and then `other`."""
        if len(picks) == 1:
            return (
                self.lane(picks[0])
                if other is None or picks[0] < self.lanes
                else other.lane(picks[0] - self.lanes)
            )
        second = self if other is None else other
        order = Value(self.code, spelling.vector(tuple(picks), I32), I32, len(picks))
        return self.code.define(f"shufflevector {self}, {second}, {order}", self.dtype, len(picks))

    def any(self) -> Value:
        """Whether any lane of a bool vector is set."""
        return self if self.lanes == 1 else self.code.call(f"llvm.vector.reduce.or.{self.suffix}", BOOL, self)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.name, Constant)

    @property
    def bits(self) -> int | None:
        """Those of an integer constant, in each lane."""
        return getattr(self.name, "bits", None)

    @property
    def number(self) -> float | None:
        """That of a float constant, in each lane."""
        return getattr(self.name, "number", None)

    @property
    def suffix(self) -> str:
        """This type as the names of intrinsics spell it."""
        return spelling.intrinsic_suffix(self.dtype, self.lanes)

    # Pointers.

    def at(self, index: Operand, dtype: DType = U8) -> Value:
        """The address `index` elements further on. A vector of indices gives a vector of addresses."""
        offset = self.code.value(index)
        if offset.bits == 0 and offset.lanes == 1:
            return self
        element = llvm_type(U8 if dtype == BOOL else dtype)
        return self.code.define(f"getelementptr {element}, {self}, {offset}", POINTER, offset.lanes)

    def load(self, dtype: DType, lanes: int = 1, mask: Value | None = None) -> Value:
        """Consecutive elements, or one from each of a vector of addresses. Masked-out lanes are zero."""
        if dtype == BOOL:
            return self.load(U8, lanes, mask).ne(0)
        code, lanes = self.code, max(lanes, self.lanes)
        if mask is None and self.lanes == 1:
            return code.define(f"load {llvm_type(dtype, lanes)}, {self}, align 1", dtype, lanes)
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
        elif streaming:
            alignment = min(value.dtype.itemsize * value.lanes, 64)
            code.write(f"store {value}, {self}, align {alignment}, !nontemporal !{{i32 1}}")
        else:
            code.write(f"store {value}, {self}, align 1")

    def prefetch(self, locality: int = 3) -> None:
        """Asks for this address's cache line: 3 is the nearest cache. It never faults."""
        flags = (self.code.constant(flag, I32) for flag in (0, locality, 1))
        self.code.call("llvm.prefetch.p0", None, self, *flags)

    def atomic_load(self, ordering: str = "acquire") -> Value:
        """Atomic operations are on int64."""
        return self.code.define(f"load atomic i64, {self} {ordering}, align 8", I64)

    def atomic_store(self, value: Operand, ordering: str = "release") -> None:
        self.code.write(f"store atomic {self.code.value(value)}, {self} {ordering}, align 8")

    def atomic_update(self, operation: str, value: Operand, ordering: str = "seq_cst") -> Value:
        """Applies "add", "sub", "xchg", "or", "min" and so on, and gives the old value."""
        return self.code.define(f"atomicrmw {operation} {self}, {self.code.value(value)} {ordering}", I64)


class Variable:
    """A mutable local, which LLVM keeps in a register."""

    def __init__(self, initial: Value) -> None:
        self._like = initial
        self._slot = initial.code.stack(initial.dtype, lanes=initial.lanes)
        self.value = initial

    @property
    def value(self) -> Value:
        like = self._like
        return like.code.define(f"load {like.type}, {self._slot}", like.dtype, like.lanes)

    @value.setter
    def value(self, new: Operand) -> None:
        like = self._like
        like.code.write(f"store {like.code.value(new, like.dtype, like.lanes)}, {self._slot}")


class _BasicBlock:
    def __init__(self, label: str) -> None:
        self.label, self.is_ended = f"%{label}", False
        self.lines = [f"{label}:"]


class Loop:
    """The ways out of one iteration."""

    def __init__(self, code: Function, again: _BasicBlock, done: _BasicBlock) -> None:
        self._code, self._again, self._done = code, again, done

    def break_if(self, condition: Value) -> None:
        self._code.jump_if(condition, self._done)

    def continue_if(self, condition: Value) -> None:
        self._code.jump_if(condition, self._again)


class Function:
    """A function being written. Used in a `with` block, it returns at the end if it has no result."""

    def __init__(self, module: Module, name: str, result: DType | None, parameters: Sequence[DType]) -> None:
        self.module, self.name, self.result = module, name, result
        self._numbers = itertools.count()
        self.arguments = [Value(self, f"%v{next(self._numbers)}", dtype) for dtype in parameters]
        self._blocks: list[_BasicBlock] = []
        self._entry, self._block = self._new_block(), self._new_block()

    def __enter__(self) -> Function:
        return self

    def __exit__(self, *error: object) -> None:
        self._end("ret void" if self.result is None else "unreachable")
        self._entry.lines.append(f"br label {self._blocks[1].label}")

    def __str__(self) -> str:
        signature = f"{spelling.symbol(self.name)}({', '.join(map(str, self.arguments))})"
        body = "\n".join(line for block in self._blocks for line in block.lines)
        return f"define {llvm_type(self.result)} {signature} nounwind {{\n{body}\n}}"

    def write(self, instruction: str) -> None:
        self._block.lines.append(instruction)

    def define(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        """Writes an instruction that has a result."""
        name = f"%v{next(self._numbers)}"
        self._block.lines.append(f"{name} = {instruction}")
        return Value(self, name, dtype, lanes)

    def constant(self, number: Number, dtype: DType = I64, lanes: int = 1) -> Value:
        if dtype.kind == POINTER.kind:
            return Value(self, Constant("null"), dtype) if number == 0 else self.constant(number).to(dtype)
        return Value(self, spelling.uniform(number, dtype, lanes), dtype, lanes)

    def undefined(self, dtype: DType, lanes: int) -> Value:
        return Value(self, Constant("undef"), dtype, lanes)

    def lane_numbers(self, dtype: DType, lanes: int) -> Value:
        """The vector 0, 1, 2, ..."""
        if lanes == 1:
            return self.constant(0, dtype)
        return Value(self, spelling.vector(tuple(range(lanes)), dtype), dtype, lanes)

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
        name = f"%v{next(self._numbers)}"
        self._entry.lines.append(f"{name} = alloca {llvm_type(dtype, lanes)}, i32 {count}")
        return Value(self, name, POINTER)

    def address_of(self, name: str) -> Value:
        """The address of a function or a global; the linker finds a name that isn't in this module."""
        self.module.declare(name)
        return Value(self, spelling.symbol(name), POINTER)

    def call(self, callee: str | Value, result: DType | None, *arguments: Operand, lanes: int = 1) -> Value:
        """Calls a function by address or by name; the linker finds a name that isn't in this module."""
        values, returned = [self.value(argument) for argument in arguments], llvm_type(result, lanes)
        if isinstance(callee, str):
            self.module.declare(callee, returned, [value.type for value in values])
        address = spelling.symbol(callee) if isinstance(callee, str) else callee.name
        instruction = f"call {returned} {address}({', '.join(map(str, values))})"
        if result is None:
            self.write(instruction)
            return self.undefined(POINTER, 1)
        return self.define(instruction, result, lanes)

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """An intrinsic whose operands and result share one type, such as "fmuladd", "sqrt" or "smin"."""
        values = self.unify(*operands)
        return self.call(f"llvm.{name}.{values[0].suffix}", values[0].dtype, *values, lanes=values[0].lanes)

    def fence(self) -> None:
        self.write("fence seq_cst")

    def ret(self, value: Operand | None = None) -> None:
        self._end(
            "ret void" if value is None or self.result is None else f"ret {self.value(value, self.result)}"
        )

    def jump_if(self, condition: Value, target: _BasicBlock) -> None:
        onward = self._new_block()
        self._branch(condition, target, onward)
        self._block = onward

    def when(self, condition: Value, likely: bool | None = None) -> AbstractContextManager[None]:
        then, done = self._new_block(), self._new_block()
        self._branch(condition, then, done, likely)
        return self._between(then, done)

    @contextmanager
    def either(self, condition: Value) -> Iterator[list[AbstractContextManager[None]]]:
        """`with code.either(c) as (then, otherwise):`, followed by a `with` block for each."""
        then, otherwise, done = self._new_block(), self._new_block(), self._new_block()
        self._branch(condition, then, otherwise)
        yield [self._between(then, done), self._between(otherwise, done)]

    @contextmanager
    def forever(self) -> Iterator[Loop]:
        again, done = self._new_block(), self._new_block()
        self._jump(again)
        with self._between(again, done):
            yield Loop(self, again, done)
            self._jump(again)

    @contextmanager
    def count(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """`for i in range(start, stop, step)` on int64, with a positive step."""
        first, before = self.value(start), self._block
        body, done = self._new_block(), self._new_block()
        self._branch(first < stop, body, done)
        with self._between(body, done):
            index = self.define(f"phi i64 [{first.name}, {before.label}]", first.dtype)
            yield index
            following = self.define(f"add nsw {index}, {self.value(step).name}", index.dtype)
            body.lines[1] += f", [{following.name}, {self._block.label}]"
            self._branch(following < stop, body, done)

    def _new_block(self) -> _BasicBlock:
        self._blocks.append(block := _BasicBlock(f"b{len(self._blocks)}"))
        return block

    @contextmanager
    def _between(self, first: _BasicBlock, following: _BasicBlock) -> Iterator[None]:
        """What is written here starts in one block, and goes on to the other unless it leaves otherwise."""
        self._block = first
        yield
        self._jump(following)
        self._block = following

    def _jump(self, target: _BasicBlock) -> None:
        self._end(f"br label {target.label}")

    def _branch(
        self, condition: Value, yes: _BasicBlock, no: _BasicBlock, likely: bool | None = None
    ) -> None:
        self._end(f"br {condition}, label {yes.label}, label {no.label}{_WEIGHTS[likely]}")

    def _end(self, instruction: str) -> None:
        if not self._block.is_ended:
            self.write(instruction)
            self._block.is_ended = True


class Module:
    """A set of functions and globals that compile together."""

    def __init__(self) -> None:
        self._symbols: dict[str, Function | str] = {}

    def function(self, name: str, result: DType | None, *parameters: DType) -> Function:
        self._symbols[name] = function = Function(self, name, result, parameters)
        return function

    def declare(self, name: str, result: str = "void", parameters: Sequence[str] = ()) -> None:
        if name not in self._symbols:
            self._symbols[name] = f"declare {result} {spelling.symbol(name)}({', '.join(parameters)})"

    def zeros(self, name: str, words: int) -> None:
        """Defines a global of int64, aligned to a cache line. `Function.address_of` finds it."""
        self._symbols[name] = f"{spelling.symbol(name)} = global [{words} x i64] zeroinitializer, align 64"

    def __str__(self) -> str:
        return "\n".join(map(str, self._symbols.values()))
