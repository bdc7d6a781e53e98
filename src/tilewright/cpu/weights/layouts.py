"""Lays out the intermediates around a convolution with their channels last.

A window's taps and channels then make long runs in memory, which the matrix unit reads in place, and each
result row is a vector of output channels. Element-wise work and pooling follow their operands, so the
layout carries from layer to layer.
"""

from collections.abc import Iterable

from tilewright.cpu.weights.packing import constant_under
from tilewright.ir import symbolic as sym
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes.stages import access


def lay_out(stages: Iterable[Assign], machine: Machine) -> None:
    stages = list(stages)
    channels = {stage: _channels(stage, machine) for stage in stages if stage.kind == "contract"}
    for stage, weights in channels.items():
        for load in stage.loads if weights else ():
            if load.buffer.strides is None and load.buffer.space == "workspace" and _slides(load, stage):
                is_last = [sym.free(entry) <= weights and entry != 0 for entry in load.index]
                order = sorted(range(len(is_last)), key=is_last.__getitem__)
                load.buffer.strides = sym.dense_strides(map(access.padded, load.buffer.shape), order)
    fills: dict[object, Assign] = {}
    for stage in stages:
        # What only fills a buffer has no preference, so it leaves the choice to the next writer.
        for load in (load for load in stage.loads if load.buffer in fills):
            access.lay_out_workspace([fills.pop(load.buffer)])
        if not stage.loads:
            fills.setdefault(stage.target.buffer, stage)
        elif stage.kind == "contract" and (last := channels[stage] or _columns(stage, machine)):
            access.lay_out(stage, sorted(stage.axes, key=last.__contains__))
        else:
            access.lay_out_workspace([stage])
    access.lay_out_workspace(fills.values())


def _is_window(entry: Int, stage: Assign) -> bool:
    return not sym.free(entry).isdisjoint(stage.axes) and not sym.free(entry).isdisjoint(stage.over)


def _slides(load: Element, stage: Assign) -> bool:
    return any(_is_window(entry, stage) for entry in load.index)


def _factors(stage: Assign) -> Iterable[tuple[Expr, Expr]]:
    """The factors in both orders."""
    left, right = access.factors(stage)
    return (left, right), (right, left)


def _channels(stage: Assign, machine: Machine) -> frozenset[Var]:
    """The variables of a convolution's weights, if it has enough output channels to fill a vector."""
    for image, weights in _factors(stage):
        places = [v for v in stage.axes if v in image.free and v not in weights.free]
        windows = (entry for load in stage.loads for entry in load.index if _is_window(entry, stage))
        outputs = access.points(v for v in stage.axes if v in weights.free)
        if any(sym.free(entry).intersection(places) for entry in windows):
            return weights.free if outputs >= machine.lanes(stage.value.dtype) else frozenset()
    return frozenset()


def _columns(stage: Assign, machine: Machine) -> frozenset[Var]:
    """The one variable that a matrix of weights puts in place of the contiguous one of a larger array."""
    for image, weights in _factors(stage):
        columns = [v for v in stage.axes if v in weights.free]
        loads = [load for load in stage.loads if load.free <= image.free and load.free & set(stage.over)]
        if len(columns) == 1 and columns[0] not in image.free:
            is_packed = constant_under(weights, stage) is not None
            is_image = len(stage.axes) > 2 and all(1 in map(load.step, stage.over) for load in loads)
            if (is_packed or is_image) and access.points(columns) >= machine.lanes(stage.value.dtype):
                return frozenset(columns)
    return frozenset()
