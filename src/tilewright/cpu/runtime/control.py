"""Generates a program's own control code, which steers its waves and tells them the sizes that it finds."""

from tilewright.cpu.codegen.scope import Scope
from tilewright.cpu.codegen.statements import failures_of, write_function_body
from tilewright.cpu.llvm.builder import POINTER, Function, Module, Value
from tilewright.cpu.routines.unit import routine
from tilewright.cpu.runtime.frames import Frame
from tilewright.cpu.runtime.host_calls import Host, HostCalls
from tilewright.cpu.runtime.sequential import RUN_WAVE
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Transfer, transfers_in
from tilewright.ir.dtypes import I64
from tilewright.ir.levels import TaskGraph, Wave, allocated_by
from tilewright.ir.statements import Allocate, Statement, transform, walk
from tilewright.machine import Machine


def is_one_wave(graph: TaskGraph) -> bool:
    """Whether there is nothing to steer or to work out, so that tables alone can run the program."""
    frame = Frame(graph)
    return (
        len(graph.body) == 1
        and isinstance(wave := graph.body[0], Wave)
        and not (frame.extras(wave) or frame.late)
    )


class Control:
    """`unit` is `int64 control(program, frame, watch)`, whose statuses number `failures` first.

    `program` lists the addresses of the waves' tables, of `constants` and of `host`, so the code holds none.
    """

    def __init__(self, graph: TaskGraph, machine: Machine) -> None:
        self._graph, self._machine, self._frame = graph, machine, Frame(graph)
        self._numbers = {wave.body: number for number, wave in enumerate(graph.waves)}
        self._offsets = dict(graph.workspace)
        loaded = dict.fromkeys(load.buffer for statement in walk(graph.body) for load in statement.loads)
        self._loaded = [buffer for buffer in loaded if buffer not in self._frame.allocated]
        self.constants = [buffer for buffer in self._loaded if buffer.space == "constant"]
        self.failures = failures_of(graph.body)
        self._transfers = transfers_in(graph.body)
        self.host = Host(self._transfers)
        self.unit = routine("control", self._define)

    def _body(self) -> tuple[Statement, ...]:
        """Late results come from the heap even if they are bounded. The caller allocates the others."""
        body, frame = self._graph.body, self._frame
        unbounded = set(allocated_by(body))
        bounded = (Allocate(b, sym.most(b.span)) for b in frame.late if b not in unbounded)
        kept = transform(body, lambda s: [s] * (not isinstance(s, Allocate) or s.buffer in frame.allocated))
        return *bounded, *kept

    def _pointer(self, buffer: Buffer, program: Value, frame: Value) -> Value:
        if buffer in self._frame.buffers:
            return _pointer_at(frame, self._frame.buffers[buffer])
        if buffer in self.constants:
            return _pointer_at(program, len(self._graph.waves) + self.constants.index(buffer))
        return _pointer_at(frame, self._frame.workspace).at(self._offsets[buffer])

    def _wave_frame(self, code: Function, frame: Value) -> Value:
        extras = max((len(self._frame.extras(wave)) for wave in self._graph.waves), default=0)
        own = code.stack(I64, self._frame.pointers + extras)
        code.call("memcpy", POINTER, own, frame, self._frame.pointers * I64.itemsize)
        return own

    def _define(self, module: Module, name: str) -> None:
        signature, layout = self._graph.signature, self._frame
        with module.function(name, I64, POINTER, POINTER, POINTER) as code:
            program, frame, watch = code.arguments
            wave_frame = self._wave_frame(code, frame)
            host = _pointer_at(program, len(self._graph.waves) + len(self.constants))
            calls = HostCalls(self._transfers, host) if self._transfers else None

            def run(wave: Statement, scope: Scope) -> None:
                if calls and isinstance(wave, Transfer):
                    calls.write(wave, scope)
                    return
                assert isinstance(wave, Wave)
                for word, slot in layout.extras(wave).items():
                    value = scope.context.pointer(word) if isinstance(word, Buffer) else scope.integer(word)
                    wave_frame.at(slot, I64).store(value)
                status = code.call(
                    RUN_WAVE.name, I64, _pointer_at(program, self._numbers[wave.body]), wave_frame, watch
                )
                scope.context.fail_if(status.ne(0), status)

            def report(scope: Scope) -> None:
                for variable in signature.reported:
                    frame.at(layout.integers[variable], I64).store(scope.integer(variable))
                for buffer in layout.late:
                    frame.at(layout.buffers[buffer], I64).store(scope.context.hand_over(buffer))

            pointers = {buffer: self._pointer(buffer, program, frame) for buffer in self._loaded}
            sizes = {size: frame.at(layout.integers[size], I64).load(I64) for size in signature.sizes}
            write_function_body(
                *(code, self._machine, self._body(), pointers, sizes, watch, self.failures, run, report),
                on_failure=calls.abandon if calls else None,
            )


def _pointer_at(table: Value, slot: int) -> Value:
    return table.at(slot, POINTER).load(POINTER)
