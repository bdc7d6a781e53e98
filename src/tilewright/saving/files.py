"""`program.save` and `tw.load`."""

import dataclasses
import importlib
import json
import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, cast

from tilewright import targets
from tilewright.backend import Compiled
from tilewright.cpu import cache
from tilewright.cpu.machines import runs_here
from tilewright.cpu.runtime.threads import thread_count
from tilewright.errors import CompileError, Tile
from tilewright.ir.dtypes import Array
from tilewright.ir.levels import Signature
from tilewright.ir.tensor import Graph
from tilewright.ir.verifier import verify
from tilewright.machine import Machine
from tilewright.options import Options
from tilewright.program import Program
from tilewright.saving import archive, captures, code, forms, machines
from tilewright.saving.calling import Convention
from tilewright.saving.errors import LoadError, Malformed, SaveError, require
from tilewright.saving.records import Record
from tilewright.turns import COMPILE_LOCK
from tilewright.winners import Winners

PROGRAM = "program.json"

logger = logging.getLogger("tilewright")


class Loaded(Program):
    """A program from a file."""

    def __init__(self, name: str, convention: Convention, compiled: Compiled) -> None:
        super().__init__(name, convention.plan, compiled)
        self.convention = convention


class Names(NamedTuple):
    """A model's own: of its inputs, their dimensions and its outputs. Keywords lose their `prefix`."""

    inputs: Sequence[str]
    dimensions: Sequence[Sequence[object]]
    outputs: Sequence[str]
    prefix: str

    def put_in(self, call: Record) -> None:
        call.keywords = [keyword.removeprefix(self.prefix) for keyword in call.keywords]
        call.output_names, symbols = self.outputs, dict[object, object]()
        for step in call.before:
            if step.kind == "argument":  # These give the first values.
                step.name = (*self.inputs, *call.keywords)[step.position]
            elif step.kind == "layout" and step.of < len(self.inputs):
                symbols |= dict(zip(step.shape, self.dimensions[step.of], strict=False))
        call.size_names = [Record(name=b, size=a) for a, b in symbols.items() if type(b) is str]


def save(program: Program, path: str | os.PathLike[str], names: Names | None = None) -> None:
    try:
        with COMPILE_LOCK:
            call = _call_of(program)
            if names:
                names.put_in(call)
            members = _members(program.name, call, program._compiled)
    except (SaveError, Malformed, RecursionError) as error:
        raise SaveError(f"{program.name} can't be saved: {error}") from None
    archive.write(Path(path), members)


def _call_of(program: Program) -> Record:
    if not isinstance(program, Loaded):
        from tilewright.saving import describing  # It imports the front end, which loading does without.

        return describing.convention(program._plan)
    for step, array in program.convention.stored:
        step.data = captures.contents(array)
    return program.convention.call


def _members(name: str, call: Record, compiled: Compiled) -> dict[str, Any]:
    graph, signature, writer = compiled.graph, Signature.of(compiled.graph), forms.Writer()
    head = Record(name=name, target=machines.described(compiled.machine, compiled.tuning), call=call)
    head.arguments, head.sizes, head.results = signature.arguments, signature.sizes, signature.results
    # Loading code needs only the first entries of each table, unless the results' sizes come from the graph.
    if not signature.reported:
        writer.write("program", head)
    writer.write("[node]", graph.nodes())
    body = Record(outputs=[Record(buffer=b, value=node) for b, node in graph.outputs], effects=graph.effects)
    document = {"program": writer.write("program", head), "graph": writer.write("graph", body)}
    writer.rank_variables()
    native = code.members(compiled, writer)
    text = json.dumps(document | writer.tables, separators=(",", ":"), allow_nan=False).encode()
    check = _Contents({PROGRAM: text, **writer.members})  # What can't be read back must not be written.
    check.graph(), Convention(check.head.call, check.signature, on_device=False)
    return {PROGRAM: text, **writer.members, **native, **(native and code.stamp(text, compiled.machine))}


class _Contents:
    def __init__(self, members: Mapping[str, Any]) -> None:
        require(PROGRAM in members, f"it lacks {PROGRAM}")
        self._document = archive.parsed(members[PROGRAM])
        self.reader = forms.Reader(self._document, members)
        self.head = head = self.reader.read("program", self._document.get("program"))
        self.signature = Signature(head.name, head.arguments, head.results, head.sizes)

    def graph(self) -> Graph:
        signature, body = self.signature, self.reader.read("graph", self._document.get("graph"))
        outputs = tuple((output.buffer, output.value) for output in body.outputs)
        graph = Graph(signature.name, signature.arguments, outputs, body.effects, signature.sizes)
        are_arguments = all(buffer.space == "argument" for buffer in signature.arguments)
        require(are_arguments and Signature.of(graph) == signature, "the graph doesn't suit its signature")
        verify(graph)
        return graph


def load(
    path: str | os.PathLike[str],
    *,
    target: str | Machine | None = None,
    tile: Tile = None,
    buffers: int | None = None,
    precision: str | None = None,
) -> Loaded:
    """The program that `program.save` wrote. The file holds machine code, so load only one that you trust.

    Its code is used as it is where the CPU and the build of Tilewright are the same. Elsewhere, or where
    one of these options of `tw.jit` differs from the file's, it is compiled again from its graph.

    Raises:
        LoadError: if the file isn't a program, is damaged or cut, or needs a later release.
    """
    start, options = time.perf_counter(), Options(target, None, tile, buffers, precision)
    with open(path, "rb") as file, _reading(path):
        members = archive.read(file)
    with COMPILE_LOCK:
        program, how = _program(path, members, options)
    logger.info("loaded %s from %s in %.3f s: %s", program.name, path, time.perf_counter() - start, how)
    return program


def _program(path: object, members: Mapping[str, Array], options: Options) -> tuple[Loaded, str]:
    targets.machine_of("cpu"), thread_count()  # A fault in the environment's settings isn't the file's.
    with _reading(path):
        contents = _Contents(members)
        head, saved = contents.head, machines.tuning_of(contents.head.target)
        machine = targets.machine_of(options.target) if options.target else machines.machine_of(head.target)
        if not options.target and machine.back_end == "cpu" and not runs_here(machine):
            machine = targets.machine_of("cpu")
        given = {name: getattr(options, name) for name in ("tile", "buffers", "precision")}
        tuning = dataclasses.replace(saved, **{name: x for name, x in given.items() if x is not None})
        convention = Convention(head.call, contents.signature, on_device=_is_gpu(machine))
        has_code = tuning == saved and code.suits(members, members[PROGRAM], machine) and runs_here(machine)

    def build() -> Compiled:
        with COMPILE_LOCK, _reading(path):
            # Unless the file's own code is running, what was tuned here fills in for the file's choices.
            choices = tuning.choices if has_code else Winners(tuning.choices)
            return targets.compile_graph(
                contents.graph(), machine, dataclasses.replace(tuning, choices=choices)
            )

    with cache.supplied(code.objects_in(members) if has_code else {}):
        if has_code:
            with _reading(path):
                compiled = cast(Compiled, code.Prebuilt(members, contents.reader, machine, tuning, build))
        else:
            compiled = build()
        program = Loaded(head.name, convention, compiled)
    if compiled.runs_here:
        with nullcontext() if _is_gpu(machine) else _reading(path):  # A driver's fault isn't the file's.
            program.load()
    cause = (
        "it has no code for this build of Tilewright and this machine"
        if tuning == saved
        else "options differ"
    )
    return program, "its code suits this computer" if has_code else f"compiled for {machine.name}, as {cause}"


def _is_gpu(machine: Machine) -> bool:
    return machine.back_end == "cuda" and importlib.import_module("tilewright.cuda.machines").has_gpu()


@contextmanager
def _reading(path: object) -> Iterator[None]:
    """Constructors that are given the wrong parts fail in every way."""
    try:
        yield
    except (CompileError, MemoryError):
        raise
    except LoadError as error:
        raise LoadError(f"{path} {error}") from None
    except Malformed as error:
        raise LoadError(f"{path} is damaged, or needs a later release: {error}") from None
    except Exception as error:
        raise LoadError(f"{path} doesn't hold a valid program: {error!r:.300}") from error
