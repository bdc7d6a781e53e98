"""Generates the launcher: one native function that interprets the step tables of every program."""

from tilewright.cpu.launcher import cpython as py
from tilewright.cpu.launcher import pool, tables
from tilewright.cpu.llvm.builder import POINTER, Function, Module, Operand, Value
from tilewright.ir.dtypes import BOOL, I32, I64, U8
from tilewright.steps import Op

# A table of more steps than this keeps its slots on the heap.
STEPS_ON_STACK = 256


def _word(words: Value, position: Operand) -> Value:
    return words.at(position, I64).load(I64)


class _Interpreter:
    """Writes `interpret(table, arguments, count, keywords, slots, progress)`.

    It stores how many steps succeeded at `progress[0]`, and how many slots they filled at `progress[1]`.
    `slots` has room for two words a step: the slots, and then the frame of addresses for the program.
    Each `Op` has a method of its name.
    """

    def __init__(self, code: Function) -> None:
        self.code = code
        table, self.arguments, self.positional, self.keywords, self.slots, progress = code.arguments
        steps = _word(table, tables.STEPS)
        self.frame = self.slots.at(steps, POINTER)
        self.filled, self.passed, done = code.variable(0), code.variable(0), code.variable(0)
        cursor = code.variable(table.at(tables.HEADER_WORDS, I64))
        with code.forever() as self.loop:
            self.loop.break_if(done.value.eq(steps))
            self.step = cursor.value
            self.held = self.step.at(tables.HELD, I64).load(POINTER)
            self.count = _word(self.step, tables.COUNT)
            self.numbers = self.step.at(tables.NUMBERS, I64)
            wanted = _word(self.step, tables.OP)
            for op in Op:  # LLVM makes a jump table of this.
                with code.when(wanted.eq(op)):
                    getattr(self, f"op_{op.name.lower()}")()
                    cursor.value = self.numbers.at(self.count, I64)
                    done.value += 1
                    self.loop.continue_if(code.constant(True, BOOL))
        progress.store(done.value)
        progress.at(1, I64).store(self.filled.value)

    def slot(self, position: Value) -> Value:
        return self.slots.at(position, POINTER).load(POINTER)

    @property
    def source(self) -> Value:
        return self.slot(_word(self.step, tables.SOURCE))

    def number(self, position: Operand) -> Value:
        return _word(self.numbers, position)

    def require(self, condition: Value) -> None:
        self.loop.break_if(~condition)

    def fill(self, new_reference: Value) -> None:
        self.require(new_reference.ne(0))
        self.slots.at(self.filled.value, POINTER).store(new_reference)
        self.filled.value += 1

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

    def op_allocate(self) -> None:
        ndim, shape = self.count // 2, self.numbers.at(1, I64)
        self.fill(
            self.code.call("allocate", POINTER, self.held, self.number(0), ndim, shape, shape.at(ndim, I64))
        )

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
        with code.count(0, ndim) as axis:
            size = _word(shape, axis)
            same_stride = _word(strides, axis).eq(self.number(2 + ndim + axis))
            self.require(size.eq(self.number(2 + axis)) & (same_stride | (size <= 1)))

    def op_is_offset(self) -> None:
        other = py.data_of(self.slot(self.number(0)))
        self.require(py.data_of(self.source).eq(other.at(self.number(1))))

    def op_is_apart(self) -> None:
        mine = py.data_of(self.source)
        start, end = mine.at(self.number(0)), mine.at(self.number(1))
        with self.code.count(2, self.count, 3) as k:
            other = py.data_of(self.slot(self.number(k)))
            self.require((end <= other.at(self.number(k + 1))) | (start >= other.at(self.number(k + 2))))

    # Running the program.

    def pass_address(self, address: Value) -> None:
        self.frame.at(self.passed.value, POINTER).store(address)
        self.passed.value += 1

    def op_pass_array(self) -> None:
        self.pass_address(py.data_of(self.source).at(self.number(0)))

    def op_pass_scalar(self) -> None:
        self.pass_address(self.source.at(py.SCALAR_VALUE))

    def op_run(self) -> None:
        code = self.code
        workspace, start, thread = (code.variable(py.null(code)) for _ in range(3))
        with code.when(self.number(1) > 0):
            workspace.value = pool.take_block(self.number(1))
            self.require(workspace.value.ne(0))
            start.value = pool.aligned_start(workspace.value)
        self.pass_address(start.value)
        with code.when(self.number(2).ne(0)):
            thread.value = code.call("PyEval_SaveThread", POINTER)
        status = code.call(self.numbers.load(POINTER), I64, self.frame)
        with code.when(thread.value.ne(0)):
            code.call("PyEval_RestoreThread", None, thread.value)
        py.release(workspace.value)
        with code.when(status.ne(0), likely=False):
            error = py.tuple_item(self.held, status - 1)
            code.call("PyErr_SetObject", None, py.tuple_item(error, 0), py.tuple_item(error, 1))
        self.require(status.eq(0))


def _define_attempt(module: Module) -> None:
    """`attempt(table, arguments, count, keywords)` makes a call by one table.

    It gives a new reference, or null: with an exception set if the call failed, and without if it didn't fit.
    """
    with module.function("attempt", POINTER, POINTER, POINTER, I64, POINTER) as code:
        table = code.arguments[0]
        steps = _word(table, tables.STEPS)
        slots = code.variable(code.stack(POINTER, 2 * STEPS_ON_STACK))
        with code.when(steps > STEPS_ON_STACK):
            slots.value = code.call("PyMem_Malloc", POINTER, steps * 16)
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
        with code.when(steps > STEPS_ON_STACK):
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
    with module.function("interpret", None, POINTER, POINTER, I64, POINTER, POINTER, POINTER) as code:
        _Interpreter(code)
    _define_attempt(module)
    _define_launch(module)
    return module
