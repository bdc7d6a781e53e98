"""Triton kernels. One runs either a block, with a program for each tile, or a part of the control program.

In the second kind every program follows the control flow, takes its share of each block's tiles, and
waits for the others before the next. `state` is an array of int64: a word for that barrier, whose sign
says that the call has failed, a word for the failure's number, and the variables that kernels pass on.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tilewright.cuda.codegen import descriptors, integers, operators, resources
from tilewright.cuda.codegen.context import Context
from tilewright.cuda.codegen.entries import MOST_PROGRAMS, Argument, Descriptor, Entry, Scratch
from tilewright.cuda.codegen.frame import Frame
from tilewright.cuda.codegen.grids import coordinates
from tilewright.cuda.codegen.placement import Placement
from tilewright.cuda.codegen.statements import Body, can_fail, steer
from tilewright.cuda.codegen.tensors import signature_name, stored_as, type_name
from tilewright.cuda.codegen.writer import Writer
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Failure
from tilewright.ir.levels import Block, Call, Wave, buffers_in, calls_in
from tilewright.ir.statements import Compound, Let, Loop, Statement, written_by
from tilewright.ir.symbolic import Int, Var


@dataclass(frozen=True)
class Surroundings:
    """What the host tells a kernel. `slots` places the variables that are passed through the state."""

    number_of: Callable[[Failure], int]
    placed: Callable[[Block], Placement]
    scratch_of: Callable[[Call], list[Scratch]]
    slots: Mapping[Var, int]
    is_on_host: Callable[[Var], bool]
    follows_failure: bool
    is_fast: bool
    has_copy_engine: bool
    shared_bytes: int


def may_fail(statements: Sequence[Statement]) -> bool:
    return can_fail(statements) or any(can_fail(call.block.body) for call in calls_in(statements))


class KernelWriter:
    def __init__(
        self, name: str, statements: Sequence[Statement], outside: Surroundings, needs: list[Var]
    ) -> None:
        self.entry, self._outside, self._statements = Entry(name), outside, statements
        self._writer = Writer()
        self._context = Context(self._writer, outside.number_of, lambda element, box: None, outside.is_fast)
        self._parameters: dict[Argument, str] = {}
        self._placements: list[Placement] = []
        self._is_unsettled = False  # Whether other programs may still be at what this one has just done.
        self._check_state()
        self._receive(needs)

    def _parameter(self, argument: Argument, hint: str, kind: str) -> str:
        if argument not in self._parameters:
            name = argument if argument in ("state", "report") else self._writer.name(hint)
            self._parameters[argument] = str(name)
            self.entry.arguments.append(argument)
            self.entry.signature[str(name)] = kind
        return self._parameters[argument]

    def _state(self) -> str:
        return self._parameter("state", "state", "*i64")

    def _check_state(self) -> None:
        fails = may_fail(self._statements)
        if self._outside.follows_failure:
            # While the word may change, only an atomic gives all threads one value.
            word = f"tl.atomic_add({self._state()}, 0)" if fails else f"tl.load({self._state()})"
            with self._writer.block(f"if {word} < 0"):
                self._writer.line("return")
        if fails:
            self._state()
            self._parameter("report", "report", "*i64")
            self._writer.line("ok = tl.full((), 1, tl.int1)")

    def _receive(self, needs: list[Var]) -> None:
        context, writer = self._context, self._writer
        for buffer in buffers_in(self._statements):
            if buffer.by_value:
                bits = self._parameter(buffer, f"{buffer.name}_bits", "i64")
                text = f"{bits}.to({type_name(dtypes.unsigned_like(buffer.dtype))})"
                text = f"{text}.to({type_name(stored_as(buffer.dtype))}, bitcast=True)"
                text = operators.cast(text, stored_as(buffer.dtype), buffer.dtype)
                context.names[buffer] = writer.define(buffer.name, text)
                context.by_value.add(buffer)
            else:
                context.names[buffer] = self._parameter(buffer, buffer.name, _pointer(buffer))
        for variable in needs:
            wide = integers.is_wide(variable)
            if self._outside.is_on_host(variable):
                context.names[variable] = self._parameter(variable, variable.name, "i64" if wide else "i32")
            else:
                word = f"tl.load({self._state()} + {self._outside.slots[variable]})"
                context.names[variable] = writer.define(variable.name, integers.resized(word, True, wide))

    def one_tile_each(self, call: Call) -> Entry:
        tile, first = "tl.program_id(0)", sym.most(call.tiles) > MOST_PROGRAMS
        tile = f"({self._parameter('first', 'first', 'i64')} + {tile})" if first else tile
        if self._outside.has_copy_engine:
            self._context.describe = lambda element, box: self._descriptor(call, element, box)
        self._tile(call, tile, first)
        return self._finished()

    def steered(self) -> Entry:
        calls = list(calls_in(self._statements))
        is_alone = len(self._statements) == 1 and isinstance(self._statements[0], Call)
        self.entry.cooperative = not is_alone and any(call.tiles != 1 for call in calls)
        for statement in self._statements:
            self._control(statement)
            if isinstance(statement, Let) and (slot := self._outside.slots.get(statement.variable)):
                value = self._context.names[statement.variable]
                self._writer.line(f"tl.store({self._state()} + {slot}, {value}, mask=tl.program_id(0) == 0)")
        return self._finished()

    def _control(self, statement: Statement) -> None:
        if isinstance(statement, Wave):
            for launch in statement.body:
                self._control(launch.call)
            return
        if self._is_unsettled and (isinstance(statement, Call | Compound) or self._context.written):
            self._settle()
        if isinstance(statement, Call):
            tile, frame = self._writer.name("tile"), Frame(self._context, statement)
            count, wide = frame.integer(statement.tiles).text, integers.is_wide(statement.tiles)
            count = f"tl.where(ok, {count}, 0)" if self._context.may_have_failed else count
            self._context.may_have_failed |= can_fail(statement.block.body)
            with self._writer.block(f"for {tile} in range(tl.program_id(0), {count}, tl.num_programs(0))"):
                self._tile(statement, tile, wide)
                if self._outside.scratch_of(statement):
                    self._context.barrier()
            self._context.written, self._is_unsettled = set(statement.arguments), True
            return
        self._context.may_have_failed |= isinstance(statement, Loop) and may_fail([statement])
        self._is_unsettled |= bool(statement.loads)
        steer(self._context, statement, self._inside)
        self._is_unsettled |= bool(statement.loads)

    def _inside(self, statement: Compound) -> None:
        for inner in statement.body:
            self._control(inner)
        if self._is_unsettled:
            self._settle()

    def _settle(self) -> None:
        context = self._context
        if self.entry.cooperative:
            self._writer.line(f"{'ok = ok & ' * context.may_have_failed}wait_for_all({self._state()})")
            context.read, context.written = set(), set()
        else:
            context.barrier()
        self._is_unsettled = False

    def _tile(self, call: Call, number: str, is_wide: bool) -> None:
        context, block, outer = self._context, call.block, dict(self._context.names)
        frame, tile = Frame(context, call), Var("tile", block.tiles)
        context.placement = self._outside.placed(block)
        self._placements.append(context.placement)
        scalars = [frame.sized(value, integers.is_wide(own)).text for own, value in _scalars(call)]
        for parameter, argument in zip(block.parameters, call.arguments, strict=True):
            context.names[parameter] = context.names[argument]
            (context.by_value.add if argument.by_value else context.by_value.discard)(parameter)
        for scratch in self._outside.scratch_of(call):
            start = self._parameter(scratch, f"{scratch.buffer.name}_scratch", _pointer(scratch.buffer))
            own = f"{start} + tl.program_id(0).to(tl.int64) * {frame.integer(scratch.size).text}"
            context.names[scratch.buffer] = self._writer.define(scratch.buffer.name, own)
        context.names |= dict(zip(block.scalars, scalars, strict=True))
        context.names[tile] = f"({integers.resized(number, is_wide, integers.is_wide(tile))})"
        if call.scalars != block.scalars:  # What is known of the control program's variables isn't of these.
            self._writer.known.maps[:] = [{}]
        for coordinate in coordinates(block, tile):
            steer(context, coordinate, self._inside)
        Body(context, block.body)
        context.names = outer

    def _descriptor(
        self, call: Call, element: Element, box: tuple[int, ...]
    ) -> tuple[str, tuple[int, ...]] | None:
        buffer = element.buffer
        if buffer.space != "parameter" or buffer in written_by(call.block.body):
            return None
        if (order := descriptors.dimensions(buffer, box)) is None:
            return None
        argument = call.arguments[call.block.parameters.index(buffer)]
        descriptor = Descriptor(argument, order, tuple(box[d] for d in order))
        kind = f"tensordesc<{signature_name(buffer.dtype)}{list(descriptor.box)}>"
        return self._parameter(descriptor, f"{argument.name}_boxes", kind), order

    def _finished(self) -> Entry:
        entry = self.entry
        header = f"def {entry.name}({', '.join(entry.signature)}):"
        entry.text = "\n".join(["@triton.jit", header, *(self._writer.lines or ["    pass"])])
        is_only_library_call = "libdevice" not in entry.text and "sqrt" not in entry.text
        entry.flushes = is_only_library_call and any(map(resources.multiplies_weights, self._placements))
        entry.warps = max(map(resources.warps, self._placements), default=1)
        entry.stages = min(
            (resources.stages(p, self._outside.shared_bytes) for p in self._placements), default=1
        )
        entry.sharers = resources.sharers(entry.warps)
        return entry


def _scalars(call: Call) -> list[tuple[Var, Int]]:
    return list(zip(call.block.scalars, call.scalars, strict=True))


def _pointer(buffer: Buffer) -> str:
    return f"*{signature_name(stored_as(buffer.dtype))}"
