"""Each rule of the verifier, broken once."""

from dataclasses import replace

import pytest
import samples
import steered

from tilewright.errors import InvalidIRError
from tilewright.ir import control, tensor
from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F32, F64
from tilewright.ir.levels import Wait
from tilewright.ir.statements import Nest
from tilewright.ir.symbolic import Var
from tilewright.ir.verifier import verify


def rejects(level, message):
    with pytest.raises(InvalidIRError, match=message):
        verify(level)


@pytest.mark.parametrize("make", samples.ALL + steered.ALL)
def test_sound_programs_pass(make):
    verify(make())


def test_the_tensor_level():
    graph = samples.graph()
    ((out, node),) = graph.outputs
    with tensor.located(samples.HERE):
        shifted = tensor.View(node, tensor.IndexMap.of((4,), lambda i: [i + 1]))
    rejects(
        replace(graph, outputs=((out, shifted),)), r"View \(.*model.py:12\): the index i \+ 1 .* reaches 4"
    )
    rejects(replace(graph, arguments=()), "the argument x is out of reach")
    rejects(replace(graph, outputs=((out, tensor.Full(0, (5,), F32)),)), "the output out can't hold")
    node.dtype = F64
    rejects(graph, "its type doesn't follow")


def test_statements():
    program = samples.tile_program()
    (kernel,), (x,) = program.body, program.signature.arguments
    (t,), (loop, store) = kernel.grid, kernel.body
    (i,), one = store.axes, ex.constant(1, F32)
    faults = {
        "nothing has written the local row_max": store,
        "nothing binds {stray}": store.replace(value=ex.Element(x, (Var("stray", 3), 0))),
        "x has 2 dimensions, not 1": store.replace(value=ex.Element(x, (i,))),
        "reaches 100, but that dimension has 100": store.replace(value=ex.Element(x, (8 * t + i + 1, 0))),
        "reaches -1": store.replace(value=ex.Element(x, (0, i - 1))),
        "a float64 is stored as float32": store.replace(value=ex.constant(1, F64)),
        "add can't take": store.replace(value=ex.Apply("add", (one, ex.constant(1, F64)), F32)),
        "i is bound twice": store.replace(axes=(i, i)),
        "a sum of products": loop.body[0].replace(kind="contract"),
        "nests belong to the block level": Nest((i,), (store,)),
    }
    for message, statement in faults.items():
        rejects(replace(program, body=(replace(kernel, body=(statement,)),)), message)


def test_blocks_and_calls():
    block, program = samples.block(), samples.block_program()
    rejects(samples.block_program(replace(block, locals=())), "the local row_max is out of reach")
    rejects(samples.block_program(replace(block, parameters=block.parameters[1:])), "peaks is out of reach")
    (call,) = program.body
    x, y = call.arguments
    rejects(replace(program, body=(replace(call, arguments=(x,)),)), "it takes 2 arguments")
    wide = Buffer("wide", "workspace", F64, y.shape)
    rejects(replace(program, body=(replace(call, arguments=(x, wide)),)), "wide is .*, but is passed as")


def test_control_programs():
    program = steered.tile_program()
    _, kernel, check, let, loop, *_ = program.body
    faults = {
        "nothing binds {runs}": (loop,),
        "runs is bound twice": (let, let),
        "a bool steers the program where a int64 must": (let.replace(value=check.valid),),
        "control program can't hold a Assign": kernel.body,
        "a Kernel belongs to the control program": (kernel.replace(body=(kernel,)),),
        "nothing binds {count}": (),
    }
    for message, body in faults.items():
        rejects(replace(program, body=body), message)


def test_a_blocks_scalars_must_agree_with_its_body():
    program = steered.block_program()
    allocate, call, *rest = program.body

    def with_call(**changes):
        return replace(program, body=(allocate, call.replace(**changes), *rest))

    greedy = replace(call.block, scalars=(*call.scalars, Var("spare")))
    rejects(with_call(block=greedy, scalars=(*call.scalars, 0)), "it asks for {spare}, but doesn't need it")
    rejects(with_call(scalars=()), "it takes 1 integers")
    rejects(with_call(scalars=(5,)), "x is .*, but is passed as")
    rejects(with_call(block=replace(call.block, scalars=()), scalars=()), "it needs {n}, but doesn't say so")


def test_scopes_and_declarations_at_the_tensor_level(monkeypatch):
    graph = steered.graph()
    loop = next(node for node in graph.effects if isinstance(node, control.Loop))
    escaped = tensor.Map("negative", loop.results[:1])
    rejects(replace(graph, effects=(*graph.effects, escaped)), "a body that it isn't part of")
    rejects(replace(graph, effects=graph.effects[2:]), "nothing binds {last}")
    total = tensor.Reduce("add", tensor.Input(graph.arguments[0]), (0,))
    monkeypatch.setattr(tensor.Reduce, "tiling_needs", ())
    rejects(replace(graph, effects=(*graph.effects, total)), "its tiling needs {n}, but doesn't say so")


def test_the_execute_level():
    graph = samples.task_graph()

    def with_second(**changes):
        first, second, *rest = graph.launches
        return replace(graph, body=(graph.waves[0].replace(body=(first, replace(second, **changes), *rest)),))

    rejects(replace(graph, workspace=tuple((buffer, 0) for buffer, _ in graph.workspace)), "overlaps")
    rejects(replace(graph, workspace=()), "has no place in the workspace")
    rejects(with_second(waits=(Wait(1, 0, 1),)), "isn't an earlier one")
    rejects(with_second(waits=(Wait(0, 0, graph.launches[1].task + 99),)), "tasks that launch 0 doesn't have")
    rejects(with_second(grain=5), "tiles don't make")
