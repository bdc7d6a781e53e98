"""Generates the code that runs one task, and that runs all of a program's in order on one thread."""

import functools

from tilewright.cpu.llvm.builder import POINTER, Module, Value
from tilewright.cpu.runtime.linking import Routine
from tilewright.cpu.runtime.tables import NO_SLOT, ArgumentRow, LaunchRow, ProgramRow, read, workspace_of
from tilewright.ir.dtypes import I64


def _define_caller(arity: int, module: Module, name: str) -> None:
    with module.function(name, I64, POINTER, POINTER, POINTER, POINTER, I64, I64) as code:
        block, arguments, frame, scratch, first_tile, stop_tile = code.arguments
        pointers = []
        for place in range(arity):
            slot, offset = read(ArgumentRow[Value], arguments, place)
            in_frame = frame.at(code.intrinsic("smax", slot, 0), POINTER).load(POINTER).at(offset)
            pointers.append(slot.eq(NO_SLOT).select(offset.to(POINTER), in_frame))
        code.ret(code.call(block, I64, *pointers, scratch, scratch, first_tile, stop_tile))


def caller(arity: int) -> Routine:
    """The routine that calls any block with `arity` parameters on a table of arguments."""
    return Routine(f"call_with_{arity}", functools.partial(_define_caller, arity))


def run_task(launch: LaunchRow[Value], task: Value, frame: Value, scratch: Value) -> Value:
    """Gives 0, or the number of the program's error."""
    code, first_tile = task.code, task * launch.grain
    stop_tile = code.intrinsic("smin", first_tile + launch.grain, launch.tiles)
    call, block, arguments = (word.to(POINTER) for word in (launch.caller, launch.block, launch.arguments))
    status = code.call(call, I64, block, arguments, frame, scratch, first_tile, stop_tile)
    return status.eq(0).select(0, status + launch.earlier_errors)


def _define_run_in_order(module: Module, name: str) -> None:
    with module.function(name, I64, POINTER, POINTER) as code:
        table, frame = code.arguments
        program = read(ProgramRow[Value], table)
        scratch = workspace_of(program, frame).at(program.scratch)
        with code.count(0, program.launch_count) as number:
            launch = read(LaunchRow[Value], program.launches, number)
            with code.count(0, launch.tasks) as task:
                error = run_task(launch, task, frame, scratch)
                with code.when(error.ne(0), likely=False):
                    code.ret(error)
        code.ret(0)


# int64 run_in_order(program, frame)
RUN_IN_ORDER = Routine("run_in_order", _define_run_in_order)
