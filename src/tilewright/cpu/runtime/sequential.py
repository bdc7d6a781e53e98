"""Generates the code that runs some of a launch's tiles, and that runs a wave."""

import functools

from tilewright.cpu.llvm.builder import POINTER, Module, Operand, Value
from tilewright.cpu.routines.unit import Unit, routine
from tilewright.cpu.runtime.tables import (
    NO_SLOT,
    ArgumentRow,
    LaunchRow,
    WaveRow,
    amount,
    read,
    read_launch,
    workspace_of,
)
from tilewright.cpu.services.watching import INTERRUPTED, Watch, interrupted
from tilewright.ir.dtypes import I64

# What the pool answers when another caller has it.
POOL_IS_TAKEN = -(1 << 32)
# A longer launch, such as a user's loop that became a grid, pauses this often to look out for signals.
STRETCH_CYCLES = 50_000_000
# Estimates of cycles are capped, and may be far too low for a grid of very many tiles.
STRETCH_TILES = 1 << 13


def _define_caller(arity: int, module: Module, name: str) -> None:
    with module.function(name, I64, *[POINTER] * 5, I64, I64) as code:
        block, arguments, frame, *rest = code.arguments
        words = []
        for place in range(arity):
            slot, offset = read(ArgumentRow[Value], arguments, place)
            in_frame = frame.at(code.intrinsic("smax", slot, 0), I64).load(I64)
            words.append(slot.eq(NO_SLOT).select(0, in_frame) + offset)
        code.ret(code.call(block, I64, *words, *rest))


def caller(arity: int) -> Unit:
    """The routine that calls any block with `arity` parameters and scalars, which are passed alike."""
    return routine(f"call_with_{arity}", functools.partial(_define_caller, arity))


def run_tiles(
    launch: LaunchRow[Value], first: Operand, stop: Value, frame: Value, scratch: Value, watch: Value
) -> Value:
    """Gives 0, the number of the program's error, or one of the runtime's own negative statuses."""
    code = frame.code
    call, block, arguments = (word.to(POINTER) for word in (launch.caller, launch.block, launch.arguments))
    status, start, stretch = code.variable(0), code.variable(first), code.variable(launch.tiles)
    is_long = (launch.cycles > STRETCH_CYCLES) | (launch.tiles > STRETCH_CYCLES)
    with code.when(is_long, likely=False):
        estimated = launch.tiles // (launch.cycles // STRETCH_CYCLES + 1) + 1
        stretch.value = code.intrinsic("smin", estimated, STRETCH_TILES)
    with code.forever() as loop:
        loop.break_if((start.value >= stop) | status.value.ne(0))
        end = start.value + code.intrinsic("smin", stretch.value, stop - start.value)
        status.value = code.call(call, I64, block, arguments, frame, scratch, watch, start.value, end)
        start.value = end
        with code.when(is_long & status.value.eq(0), likely=False):
            status.value = Watch(watch).poll().select(INTERRUPTED, 0)
    return status.value + (status.value > 0).select(launch.earlier_errors, 0)


def _define_run_wave(module: Module, name: str) -> None:
    with module.function(name, I64, POINTER, POINTER, POINTER) as code:
        table, frame, watch = code.arguments
        wave = read(WaveRow[Value], table)
        with code.when(interrupted(code, watch, amount(wave.cycles, frame)), likely=False):
            code.ret(INTERRUPTED)
        with code.when((wave.threads > 1) & (amount(wave.surplus, frame) > 0)):
            status = code.call(wave.run_on_pool.to(POINTER), I64, table, frame, watch)
            with code.when(status.ne(POOL_IS_TAKEN)):
                code.ret(status)
        with code.count(0, wave.launch_count) as number:
            launch = read_launch(wave, number, frame)
            scratch = workspace_of(wave, frame).at(launch.scratch)
            error = run_tiles(launch, 0, launch.tiles, frame, scratch, watch)
            with code.when(error.ne(0), likely=False):
                code.ret(error)
        code.ret(0)


# int64 run_wave(wave, frame, watch): on the pool if that pays and it is free, or else in order.
RUN_WAVE = routine("run_wave", _define_run_wave)
