"""Generates the launcher: one native function that interprets the step tables of every program."""

from tilewright.cpu.launcher import cpython as py
from tilewright.cpu.launcher import dlpack, pool, tables
from tilewright.cpu.llvm.builder import POINTER, Function, Module, Operand, Value
from tilewright.cpu.services import OUT_OF_MEMORY
from tilewright.ir.dtypes import BOOL, F64, I32, I64, U8, DType
from tilewright.steps import Op

# A call that needs more room than this takes it from the heap.
WORDS_ON_STACK = 1024
# A formula that gets this large has overflowed, or is about to.
TOO_LARGE = 2.0**62


def _word(words: Value, position: Operand) -> Value:
    return words.at(position, I64).load(I64)


class _List:
    """Words that are appended one by one, where there is room for them all."""

    def __init__(self, start: Value) -> None:
        self.start, self.length = start, start.code.variable(0)

    def item(self, position: Value, dtype: DType = I64) -> Value:
        return self.start.at(position, dtype).load(dtype)

    def append(self, value: Value) -> None:
        self.start.at(self.length.value, I64).store(value)
        self.length.value += 1


class _Interpreter:
    """Writes `interpret(table, arguments, count, keywords, room, progress)`.

    It stores how many steps succeeded at `progress[0]`, and how many slots they filled at `progress[1]`.
    The slots are at the start of `room`. Each `Op` has a method of its name.
    """

    def __init__(self, code: Function) -> None:
        self.code = code
        table, self.arguments, self.positional, self.keywords, room, progress = code.arguments
        steps = _word(table, tables.STEPS)
        self.slots, self.frame, self.registers, self.late = (
            _List(room.at((steps + 1) * position, I64)) for position in range(tables.LISTS)
        )
        self.spare = room.at((steps + 1) * tables.LISTS, I64)  # As long as any step's numbers.
        self.registers.append(code.constant(0))
        done, cursor = code.variable(0), code.variable(table.at(tables.HEADER_WORDS, I64))
        with code.forever() as self.loop:
            self.loop.break_if(done.value.eq(steps))
            self.step = cursor.value
            self.held = self.step.at(tables.HELD, I64).load(POINTER)
            self.count = _word(self.step, tables.COUNT)
            self.numbers, cursor.value = self.decode_numbers(self.spare)
            wanted = _word(self.step, tables.OP)
            for op in Op:  # LLVM makes a jump table of this.
                with code.when(wanted.eq(op)):
                    getattr(self, f"op_{op.name.lower()}")()
                    done.value += 1
                    self.loop.continue_if(code.constant(True, BOOL))
        with code.count(0, self.late.length.value) as k:
            code.call("free", None, self.frame.item(self.late.item(k), POINTER))
        progress.store(done.value)
        progress.at(1, I64).store(self.slots.length.value)

    def decode_numbers(self, spare: Value) -> tuple[Value, Value]:
        """Where the values of this step's numbers are, and where the next step is."""
        words = self.step.at(tables.NUMBERS, I64)
        numbers, end = self.code.variable(words), self.code.variable(words.at(self.count, I64))
        with self.code.when(_word(self.step, tables.IS_SYMBOLIC).ne(0), likely=False):
            with self.code.count(0, self.count) as k:
                spare.at(k, I64).store(self.registers.item(_word(words, 2 * k)) + _word(words, 2 * k + 1))
            numbers.value, end.value = spare, words.at(2 * self.count, I64)
        return numbers.value, end.value

    def slot(self, position: Value) -> Value:
        return self.slots.item(position, POINTER)

    @property
    def source(self) -> Value:
        return self.slot(_word(self.step, tables.SOURCE))

    def number(self, position: Operand) -> Value:
        return _word(self.numbers, position)

    def require(self, condition: Value) -> None:
        self.loop.break_if(~condition)

    def fill(self, new_reference: Value) -> None:
        self.require(new_reference.ne(0))
        self.slots.append(new_reference)

    # Steps that fill a slot.

    def op_argument(self) -> None:
        self.fill(py.retain(self.arguments.at(self.number(0), POINTER).load(POINTER)))

    def op_held(self) -> None:
        self.fill(py.retain(self.held))

    def op_item(self) -> None:
        self.fill(self.code.call("PyObject_GetItem", POINTER, self.source, self.held))

    def op_attribute(self) -> None:
        self.fill(self.code.call("PyObject_GetAttr", POINTER, self.source, self.held))

    def op_call(self) -> None:
        self.fill(self.code.call("PyObject_CallOneArg", POINTER, self.held, self.source))

    def op_tuple(self) -> None:
        made = self.code.call("PyTuple_New", POINTER, self.count)
        self.fill(made)
        with self.code.count(0, self.count) as k:
            self.code.call("PyTuple_SetItem", I32, made, k, py.retain(self.slot(self.number(k))))

    def op_integer(self) -> None:
        self.fill(self.code.call("PyLong_FromLongLong", POINTER, self.number(0)))

    def op_from_dlpack(self) -> None:
        describe, owner, codes = (
            self.numbers.load(POINTER),
            self.slot(self.number(1)),
            self.numbers.at(2, I64),
        )
        self.fill(self.code.call("from_dlpack", POINTER, describe, self.source, owner, self.held, codes))

    def op_to_dlpack(self) -> None:
        to_python, codes = self.numbers.load(POINTER), self.numbers.at(1, I64)
        self.fill(self.code.call("to_dlpack", POINTER, to_python, self.source, self.held, codes))

    def op_allocate(self) -> None:
        ndim, shape = self.count // 2, self.numbers.at(1, I64)
        self.fill(
            self.code.call("allocate", POINTER, self.held, self.number(0), ndim, shape, shape.at(ndim, I64))
        )

    # Integers.

    def read(self, value: Value) -> None:
        at_least_low = self.code.intrinsic("smax", value, self.number(0))
        self.registers.append(self.code.intrinsic("smin", at_least_low, self.number(1)))

    def of_axis(self, field: int) -> Value:
        """An array's size or stride. It is 0 if there is no such axis."""
        value, axis = self.code.variable(0), self.number(2)
        with self.code.when(axis < self.source.at(py.NDIM).load(I32).to(I64)):
            value.value = _word(self.source.at(field).load(POINTER), axis)
        return value.value

    def python_int(self) -> Value:
        overflow = self.code.stack(I32)
        value = self.code.call("PyLong_AsLongLongAndOverflow", I64, self.source, overflow)
        self.require(overflow.load(I32).eq(0))
        return value

    def op_read_size(self) -> None:
        self.read(self.of_axis(py.SHAPE))

    def op_read_stride(self) -> None:
        self.read(self.of_axis(py.STRIDES) // self.number(3))

    def op_read_integer(self) -> None:
        self.read(self.python_int())

    def op_multiply_add(self) -> None:
        a, b, c = map(self.number, range(3))
        fits = self.code.intrinsic("fabs", a.to(F64) * b.to(F64) + c.to(F64)) < TOO_LARGE
        with self.code.when(~fits, likely=False):
            py.raise_no_memory(self.code)
        self.require(fits)
        self.registers.append(a * b + c)

    def op_floor_divide(self) -> None:
        value, divisor = self.number(0), self.code.intrinsic("smax", self.number(1), 1)
        self.registers.append(value // divisor - (value % divisor < 0).to(I64))

    def op_minimum(self) -> None:
        self.registers.append(self.code.intrinsic("smin", self.number(0), self.number(1)))

    # Checks.

    def op_has_signature(self) -> None:
        self.require(self.positional.eq(self.number(0)))
        with self.code.either(self.keywords.eq(0)) as (without, otherwise):
            with without:
                self.require(self.number(1).eq(0))
            with otherwise:
                self.require(py.are_equal(self.keywords, self.held))

    def op_is(self) -> None:
        self.require(self.source.eq(self.held))

    def op_is_slot(self) -> None:
        self.require(self.source.eq(self.slot(self.number(0))))

    def op_is_none_of(self) -> None:
        with self.code.count(0, self.count) as k:
            self.require(self.source.ne(self.slot(self.number(k))))

    def op_has_type(self) -> None:
        self.require(py.type_of(self.source).eq(self.held))

    def op_equals(self) -> None:
        with self.code.when(self.source.ne(self.held)):
            self.require(py.type_of(self.source).eq(py.type_of(self.held)))
            self.require(py.are_equal(self.source, self.held))

    def op_has_bits(self) -> None:
        self.require(py.type_of(self.source).eq(py.type_of(self.held)))
        with self.code.count(py.SCALAR_VALUE, py.SCALAR_VALUE + self.number(0)) as k:
            self.require(self.source.at(k).load(U8).eq(self.held.at(k).load(U8)))

    def op_has_value(self) -> None:
        self.require(self.python_int().eq(self.number(0)))

    def op_not_negative(self) -> None:
        self.require(self.number(0) >= 0)

    def op_lacks_item(self) -> None:
        self.require(self.code.call("PySequence_Contains", I32, self.source, self.held).eq(0))

    def op_lacks_attribute(self) -> None:
        self.require(self.code.call("PyObject_HasAttr", I32, self.source, self.held).eq(0))

    def op_has_layout(self) -> None:
        code, array, ndim = self.code, self.source, self.count // 2 - 1
        dtype = array.at(py.DTYPE).load(POINTER)
        with code.when(dtype.ne(self.held), likely=False):
            self.require(code.call("PyArray_EquivTypes", U8, dtype, self.held).ne(0))
        self.require(array.at(py.NDIM).load(I32).to(I64).eq(ndim))
        self.require((array.at(py.FLAGS).load(I32).to(I64) & self.number(0)).eq(self.number(1)))
        shape, strides = array.at(py.SHAPE).load(POINTER), array.at(py.STRIDES).load(POINTER)
        is_empty, differs = (code.variable(code.constant(False, BOOL)) for _ in range(2))
        with code.count(0, ndim) as axis:
            size = _word(shape, axis)
            self.require(size.eq(self.number(2 + axis)))
            is_empty.value |= size.eq(0)
            differs.value |= _word(strides, axis).ne(self.number(2 + ndim + axis)) & (size > 1)
        self.require(is_empty.value | ~differs.value)

    def op_is_offset(self) -> None:
        other = py.data_of(self.slot(self.number(0)))
        self.require(py.data_of(self.source).eq(other.at(self.number(1))))

    def op_is_apart(self) -> None:
        mine = py.data_of(self.source)
        start, end = mine.at(self.number(0)), mine.at(self.number(1))
        with self.code.count(2, self.count, 3) as k:
            other = py.data_of(self.slot(self.number(k)))
            first, last = other.at(self.number(k + 1)), other.at(self.number(k + 2))
            self.require((end <= first) | (start >= last) | start.eq(end) | first.eq(last))

    def op_are_apart(self) -> None:
        """Sorts (start, end, is_written) by start. None may start before an earlier rival has ended."""
        code, written, extents = self.code, self.number(0), _List(self.spare)
        with code.count(0, self.count // 3) as k:
            slot, start, end = (self.number(3 * k + place) for place in (1, 2, 3))
            address = py.data_of(self.slot(slot)).to(I64)
            with code.when(start.ne(end)):
                for word in (address + start, address + end, (k < written).to(I64)):
                    extents.append(word)
        count = extents.length.value // 3
        code.call("qsort", None, extents.start, count, 3 * I64.itemsize, code.address_of("compare_words"))
        end_of_any, end_of_written = (code.variable(0) for _ in range(2))
        with code.count(0, count) as k:
            start, end, flag = (extents.item(3 * k + place) for place in range(3))
            self.require(start >= flag.ne(0).select(end_of_any.value, end_of_written.value))
            end_of_any.value = code.intrinsic("smax", end_of_any.value, end)
            end_of_written.value = flag.ne(0).select(end, end_of_written.value)

    # Running the program.

    def op_pass_array(self) -> None:
        self.frame.append(py.data_of(self.source).at(self.number(0)))

    def op_pass_scalar(self) -> None:
        self.frame.append(self.source.at(py.SCALAR_VALUE))

    def op_pass_null(self) -> None:
        self.late.append(self.frame.length.value)
        self.frame.append(py.null(self.code))

    def op_run(self) -> None:
        code = self.code
        workspace, start = (code.variable(py.null(code)) for _ in range(2))
        with code.when(self.number(1) > 0):
            workspace.value = pool.take_block(self.number(1))
            self.require(workspace.value.ne(0))
            start.value = pool.aligned_start(workspace.value)
        self.frame.append(start.value)
        with code.count(2, self.count) as k:
            self.frame.append(self.number(k))
        status = code.call(self.numbers.load(POINTER), I64, self.frame.start)
        py.release(workspace.value)
        with code.when(status.ne(0), likely=False):
            self.late.length.value = 0  # The program has freed them.
            self.raise_error(status)
        self.require(status.eq(0))

    def raise_error(self, status: Value) -> None:
        """A program that was interrupted has set its own exception."""
        with self.code.when(status.eq(OUT_OF_MEMORY)):
            py.raise_no_memory(self.code)
        with self.code.when(status > 0):
            error = py.tuple_item(self.held, status - 1)
            self.code.call("PyErr_SetObject", None, py.tuple_item(error, 0), py.tuple_item(error, 1))

    def op_read_reported(self) -> None:
        self.registers.append(self.frame.item(self.number(0)))

    def op_copy_late(self) -> None:
        contents = self.frame.item(self.number(0), POINTER)
        self.code.call("memcpy", POINTER, py.data_of(self.source), contents, self.number(1))


def _define_compare_words(module: Module) -> None:
    with module.function("compare_words", I32, POINTER, POINTER) as code:
        left, right = (argument.load(I64) for argument in code.arguments)
        code.ret((left > right).to(I32) - (left < right).to(I32))


def _define_attempt(module: Module) -> None:
    """`attempt(table, arguments, count, keywords)` makes a call by one table.

    It gives a new reference, or null: with an exception set if the call failed, and without if it didn't fit.
    """
    with module.function("attempt", POINTER, POINTER, POINTER, I64, POINTER) as code:
        table = code.arguments[0]
        steps, room = _word(table, tables.STEPS), _word(table, tables.ROOM)
        slots = code.variable(code.stack(POINTER, WORDS_ON_STACK))
        with code.when(room > WORDS_ON_STACK):
            slots.value = code.call("PyMem_Malloc", POINTER, room * 8)
            with code.when(slots.value.eq(0)):
                code.ret(code.call("PyErr_NoMemory", POINTER))

        progress = code.stack(I64, 2)
        code.call("interpret", None, *code.arguments, slots.value, progress)
        done, filled = _word(progress, 0), _word(progress, 1)
        succeeded = done.eq(steps)
        # A guard that raises has found a difference, but Ctrl-C must get through.
        with code.when(done < _word(table, tables.GUARDS)):
            ordinary = code.call("PyErr_ExceptionMatches", I32, py.known_object(code, "Exception"))
            with code.when(ordinary.ne(0)):
                code.call("PyErr_Clear", None)

        result = code.variable(py.null(code))
        with code.when(succeeded):
            result.value = py.retain(slots.value.at(filled - 1, POINTER).load(POINTER))
        with code.count(0, filled) as k:
            py.release(slots.value.at(k, POINTER).load(POINTER))
        with code.when(room > WORDS_ON_STACK):
            code.call("PyMem_Free", None, slots.value)
        code.ret(result.value)


def _define_launch(module: Module) -> None:
    """`launch(state, arguments, count, keywords)` is a builtin function of the list `[tables, on_miss]`."""
    with module.function("launch", POINTER, POINTER, POINTER, I64, POINTER) as code:
        state, *call = code.arguments
        # Another thread may replace the tables while this one runs their code.
        candidates = py.retain(code.call("PyList_GetItem", POINTER, state, 0))
        with code.count(0, code.call("PyTuple_Size", I64, candidates)) as k:
            words = code.call("PyBytes_AsString", POINTER, py.tuple_item(py.tuple_item(candidates, k), 0))
            result = code.call("attempt", POINTER, words, *call)
            with code.when(result.ne(0) | code.call("PyErr_Occurred", POINTER).ne(0)):
                py.release(candidates)
                code.ret(result)
        py.release(candidates)
        code.ret(
            code.call("PyObject_Vectorcall", POINTER, code.call("PyList_GetItem", POINTER, state, 1), *call)
        )


def launcher_module() -> Module:
    module = Module()
    pool.define_allocate(module)
    dlpack.define_conversions(module)
    _define_compare_words(module)
    with module.function("interpret", None, POINTER, POINTER, I64, POINTER, POINTER, POINTER) as code:
        _Interpreter(code)
    _define_attempt(module)
    _define_launch(module)
    return module
