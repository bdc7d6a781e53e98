"""Routines as PTO functions: one for each kind of core that a routine runs on."""

import textwrap
from collections.abc import Iterable
from pathlib import PurePath

from tilewright.errors import Location
from tilewright.ir.statements import Check, If, Let, Loop, Statement
from tilewright.npu.isa import Await, Barrier, CoreKind, Flag, Instruction, Routine, SetFlag, Signal
from tilewright.npu.machines import Ascend
from tilewright.npu.pto.instructions import Instructions
from tilewright.npu.pto.scalars import Scalars
from tilewright.npu.pto.text import Text, identifier, pointer_type, quoted

# On the 950, a cube core tells its second vector core's channels from the first's by this much.
SECOND_CORE_CHANNELS = 16


def assembly(routines: Iterable[Routine], machine: Ascend) -> str:
    """A function takes its parameters, its scratch, those updated in place again, its scalars and its tiles.

    The assembler can't tell that tiles of one pointer are apart, so stores go through the second one.
    """
    functions = (
        _Function(routine, kind, machine).text()
        for routine in dict.fromkeys(routines)
        for kind in routine.bodies
    )
    body = textwrap.indent("\n".join(functions), "  ")
    return f'module attributes {{pto.target_arch = "{machine.processor}"}} {{\n{body}}}\n'


class _Function:
    def __init__(self, routine: Routine, kind: CoreKind, machine: Ascend) -> None:
        self._routine, self._kind, self._machine = routine, kind, machine
        self._text = Text()
        self._scalars = Scalars(self._text)
        self._instructions = Instructions(self._scalars, machine, routine.bypassed)
        self._location: Location | None = None

    def text(self) -> str:
        routine, text, names = self._routine, self._text, self._scalars.names
        buffers, integers = (
            (*routine.parameters, *routine.scratch),
            (*routine.scalars, routine.first, routine.stop),
        )
        names.update({buffer: text.name(buffer.name) for buffer in buffers})
        names.update({variable: text.name(variable.name) for variable in integers})
        arguments = [f"{names[buffer]}: {pointer_type(buffer.dtype)}" for buffer in buffers]
        for buffer in routine.parameters:
            if buffer in routine.written and buffer in routine.read:
                pointer = self._scalars.store_pointers[buffer] = text.name(f"{buffer.name}_again")
                arguments.append(f"{pointer}: {pointer_type(buffer.dtype)}")
        arguments += [f"{names[variable]}: index" for variable in integers]
        if len(routine.bodies) > 1 and self._machine.processor == "a3":
            # The 910B's signals go through a device that the launch must give the address of.
            arguments.append("%signals: !pto.ptr<i64>")
            text.line("pto.set_ffts %signals : !pto.ptr<i64>")
        if routine.half is not None and self._kind == "vector":
            half = text.value("pto.get_subblock_idx")
            names[routine.half] = text.value(f"arith.index_cast {half} : i64 to index", "half")
        self._body(routine.bodies[self._kind])
        # Whoever waits for the task must find its stores done.
        text.line("pto.barrier <PIPE_ALL>")
        notes = [f"// Prefetch {names[buffer]} into L2." for buffer in routine.prefetched]
        heading = f"func.func @{identifier(routine.name)}_{self._kind}({', '.join(arguments)})"
        attributes = f"attributes {{pto.entry, pto.kernel_kind = #pto.kernel_kind<{self._kind}>}}"
        body = (f"  {line}" for line in (*text.lines, "return"))
        return "\n".join([*notes, f"{heading} {attributes} {{", *body, "}\n"])

    def _body(self, statements: Iterable[Statement]) -> None:
        names = self._scalars.names.copy()
        for statement in statements:
            self._scalars.forget_loads()
            if (location := getattr(statement, "location", None)) and location != self._location:
                self._location = location
                self._text.line(f"// {quoted(PurePath(location.file).name)[1:-1]}:{location.line}")
            self._statement(statement)
        self._scalars.names = names

    def _statement(self, statement: Statement) -> None:
        text, scalars = self._text, self._scalars
        match statement:
            case Instruction():
                self._instructions.write(statement)
            case Flag(source, target, number):
                verb = "set" if isinstance(statement, SetFlag) else "wait"
                text.line(f"pto.{verb}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{number}>]")
            case Barrier(pipe):
                text.line(f"pto.barrier <PIPE_{pipe or 'ALL'}>")
            case Signal() | Await():
                self._between_cores(statement)
            case Let(variable, value):
                scalars.names[variable] = scalars.as_index(value)
            case Check(valid, failure):
                scalars.require(valid, failure)
            case If(condition, body):
                with text.region(f"scf.if {scalars(condition)} {{"):
                    self._body(body)
            case Loop():
                self._loop(statement)
            case _:
                raise NotImplementedError(f"PTO has no {type(statement).__name__}")

    def _between_cores(self, statement: Signal | Await) -> None:
        text, channel = self._text, statement.channel
        verb, pipe = ("set", statement.pipe) if isinstance(statement, Signal) else ("wait", "S")
        if self._machine.processor == "a3":
            # A wait stalls the scalar pipe, whichever it names. The scalar pipe can't be named.
            text.line(f"pto.sync.{verb} <PIPE_{'MTE2' if pipe == 'S' else pipe}>, {channel}")
            return
        both = self._kind == "cube" and self._routine.half is not None
        for number in (channel, channel + SECOND_CORE_CHANNELS)[: 1 + both]:
            text.line(f"pto.{verb}_intra_block <PIPE_{pipe}>, {number}")

    def _loop(self, loop: Loop) -> None:
        text, scalars = self._text, self._scalars
        start, stop, one = map(scalars.integer, (loop.start, loop.stop, 1))
        step = text.name(loop.variable.name)
        if loop.proceed is None:
            with text.region(f"scf.for {step} = {start} to {stop} step {one} {{"):
                scalars.names[loop.variable] = step
                self._body(loop.body)
            return
        tested = text.name(loop.variable.name)
        with text.region(
            f"{text.name()} = scf.while ({tested} = {start}) : (index) -> index {{", closing=None
        ):
            scalars.forget_loads()
            going = scalars.arith(
                "andi", "i1", scalars.arith("cmpi slt,", "index", tested, stop), scalars(loop.proceed)
            )
            text.line(f"scf.condition({going}) {tested} : index")
        with text.region(f"}} do {{ ^run({step}: index):"):
            scalars.names[loop.variable] = step
            self._body(loop.body)
            text.line(f"scf.yield {scalars.arith('addi', 'index', step, one)} : index")
