"""Each level as a drawing and as text, linked to the launches and to the user's lines."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tilewright.explanation.account import Account, Launched, stage_name
from tilewright.explanation.layout import Box, Drawing, drawn
from tilewright.explanation.tiles import shape_text, tile_shape
from tilewright.ir import control, printer, tensor
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.naming import operation_of
from tilewright.ir.spelling import Row
from tilewright.ir.statements import assignments
from tilewright.ir.tensor import Node


class LinkedRow(NamedTuple):
    row: Row
    launches: Sequence[int]
    lines: Sequence[int]


class _Step(NamedTuple):
    box: Box
    reads: Iterable[Buffer]
    writes: Iterable[Buffer]


def drawing(account: Account, level: str) -> Drawing:
    return {"tensor": _operations, "tile": _stages, "block": _calls, "execute": _waits}[level](account)


def listing(account: Account, level: str) -> Iterator[LinkedRow]:
    for row in printer.rows(account.levels[level]):
        launches = [each.number for each in account.launches_of(row.subject)]
        yield LinkedRow(row, launches, account.sources.keys([row.location]))


def _typed(value: Node | Buffer) -> str:
    return f"{value.dtype.name.replace('float', 'f').replace('int', 'i')} {shape_text(value.shape)}"


def _value(buffer: Buffer) -> Box:
    return Box(buffer.name, _typed(buffer), kind="value", is_named=True)


def _operations(account: Account) -> Drawing:
    """Views and single numbers are left out, unless something copies them."""
    boxes: list[Box] = []
    drawn_as: dict[Node, list[int]] = {}
    sources: dict[int, list[Node]] = {}
    for node in account.graph.nodes():
        launches = [each.number for each in account.launches_of(node)]
        if isinstance(node, control.Control):
            sources.update(
                (drawn_as[p][0], [first]) for p, first in zip(node.parameters, node.initial, strict=True)
            )
        elif isinstance(node, tensor.View | tensor.Full | tensor.Iota) and not launches:
            drawn_as[node] = [box for operand in node.operands for box in drawn_as[operand]]
        else:
            drawn_as[node], sources[len(boxes)] = [len(boxes)], _drawn_operands(node)
            box = Box(operation_of(node), _typed(node), launches, account.sources.keys([node.location]))
            boxes.append(_value(node.buffer) if isinstance(node, tensor.Input) else box)
    for buffer, node in account.graph.outputs:
        sources[len(boxes)] = [node]
        boxes.append(_value(buffer))
    return drawn(
        boxes, ((box, reader) for reader, nodes in sources.items() for n in nodes for box in drawn_as[n])
    )


def _drawn_operands(node: Node) -> list[Node]:
    match node:
        case control.Result(control.Branch(results=results, condition=condition), place):
            return [results[place], condition]
        case control.Result(control.Control(results=results), place):
            return [results[place]]
    return node.operands


def _stages(account: Account) -> Drawing:
    def steps() -> Iterator[_Step]:
        for each in account.launches:
            for stage in assignments(each.kernel.body):
                detail = f"tile {shape_text(tile_shape(stage.target, stage))}"
                label = "combine parts" if each.finishes and stage.reducer else stage_name(stage)
                box = Box(label, detail, [each.number], account.sources.keys([stage.location]))
                yield _Step(box, (load.buffer for load in stage.loads), [stage.target.buffer])

    return _flow(steps())


def _launch_box(account: Account, each: Launched, detail: str) -> Box:
    label, lines = each.scope or each.summary, account.sources.keys(each.kernel.locations)
    return Box(label, f"{each.name}, {detail}", [each.number], lines, is_named=bool(each.scope))


def _count(number: sym.Int, thing: str) -> str:
    return f"{sym.typical(number):,} {thing}{'s' * (number != 1)}"


def _calls(account: Account) -> Drawing:
    return _flow(
        _Step(
            _launch_box(account, each, _count(each.launch.call.tiles, "tile")),
            *(
                filter(touched.__contains__, each.launch.call.arguments)
                for touched in (each.reads, each.writes)
            ),
        )
        for each in account.launches
    )


def _flow(steps: Iterable[_Step]) -> Drawing:
    """An edge leads to each step from the latest one to write what it reads."""
    boxes: list[Box] = []
    edges: list[tuple[int, int]] = []
    writers: dict[Buffer, int] = {}
    outputs: dict[Buffer, None] = {}
    for step in steps:
        boxes.append(step.box)
        place = len(boxes) - 1
        for buffer in step.reads:
            if buffer not in writers and buffer.space in ("argument", "constant"):
                writers[buffer] = len(boxes)
                boxes.append(_value(buffer))
            edges += [(writers[buffer], place)] if buffer in writers else []
        for buffer in step.writes:
            edges += [(writers[buffer], place)] if buffer in writers else []
            writers[buffer] = place
            outputs |= {buffer: None} if buffer.space in ("argument", "result") else {}
    edges += ((writers[buffer], place) for place, buffer in enumerate(outputs, len(boxes)))
    return drawn([*boxes, *map(_value, outputs)], edges)


def _waits(account: Account) -> Drawing:
    """An edge is a wait, or the end of a wave, which all that follows waits for."""
    boxes = [_launch_box(account, each, _count(each.launch.task.size, "task")) for each in account.launches]
    edges: list[tuple[int, int]] = []
    first, ends = 0, list[int]()
    for wave in account.tasks.waves:
        awaited = set()
        for place, launch in enumerate(wave.body):
            waits = [first + wait.launch for wait in launch.waits]
            waits = waits if wave.may_share else [first + place - 1] * (place > 0)
            edges += ((source, first + place) for source in waits or ends)
            awaited.update(waits)
        ends = [number for number in range(first, first + len(wave.body)) if number not in awaited] or ends
        first += len(wave.body)
    return drawn(boxes, edges)
