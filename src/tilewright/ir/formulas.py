"""What each tensor primitive means, in index notation. Lowering and the evaluator both read it from here."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tilewright.errors import Location
from tilewright.ir import control, dtypes, tensor
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Check, If, Let, Loop, Statement
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Node

# Gives an operand's element, in the type that it is computed as.
Read: TypeAlias = Callable[[Node, tuple[Int, ...]], Expr]

ENDLESS = 1 << 62
NOWHERE = Location("<unknown>", 0)

# These have a formula for each element, so a consumer can compute them where it needs them.
POINTWISE = (tensor.Full, tensor.Iota, tensor.Map, tensor.View, tensor.Gather)


def load(buffer: Buffer, index: tuple[Int, ...]) -> Expr:
    return ex.cast(Element(buffer, index), dtypes.computed_as(buffer.dtype))


def element(node: Node, index: tuple[Int, ...], read: Read) -> Expr:
    """One element of a pointwise node, or of a check."""
    dtype = dtypes.computed_as(node.dtype)
    match node:
        case tensor.Full(value):
            return ex.constant(0 if value is None else value, dtype)
        case tensor.Iota(formula):
            return ex.index(formula(index)[0])
        case tensor.Map("cast", (source,)):
            return ex.cast(ex.cast(read(source, index), node.dtype), dtype)
        case tensor.Map(operator, inputs):
            return ex.apply(operator, *(read(operand, index) for operand in inputs))
        case tensor.View(source, map):
            return read(source, map(index))
        case tensor.Gather(source, map, positions):
            return read(source, _looked_up(map, positions, index, read))
        case tensor.Checked(value, valid, error, message):
            return ex.Guarded(
                read(value, index), read(valid, index), ex.Failure(error, message, node.location)
            )
    raise TypeError(f"{type(node).__name__} has no formula for one element")


def _looked_up(
    map: tensor.IndexMap, positions: Sequence[Node], index: tuple[Int, ...], read: Read
) -> tuple[Int, ...]:
    pairs = zip(positions, map.lookups, strict=True)
    return map(index, [ex.as_integer(read(position, index), lookup.size) for position, lookup in pairs])


def copy(node: Node, buffer: Buffer, read: Read) -> Assign:
    """Stores a node that can already be read."""
    index = sym.axes_for(node.shape)
    value = ex.cast(read(node, index), buffer.dtype)
    return Assign(Element(buffer, index), value, sym.variables(index), location=node.location)


def define(node: Node, buffer: Buffer, read: Read) -> Assign:
    """Computes a node into `buffer`. For an update, the buffer must already hold the base."""
    match node:
        case tensor.Reduce(reducer, source, axes):
            index = sym.axes_for(source.shape)
            kept = tuple(entry for axis, entry in enumerate(index) if axis not in axes)
            over = sym.variables(index[axis] for axis in sorted(axes))
            assign = Assign(
                Element(buffer, kept), read(source, index), sym.variables(kept), "reduce", reducer, over
            )
        case tensor.Scan(reducer, source, axis):
            index = sym.axes_for(source.shape)
            others, over = sym.variables(index[:axis] + index[axis + 1 :]), sym.variables([index[axis]])
            assign = Assign(Element(buffer, index), read(source, index), others, "scan", reducer, over)
        case tensor.Sort(keys, count):
            rows, over = sym.axes_for(keys.shape[:-1]), (sym.Var("k", count), sym.Var("j", keys.shape[-1]))
            assign = Assign(
                Element(buffer, (*rows, over[0])),
                read(keys, (*rows, over[1])),
                sym.variables(rows),
                "sort",
                None,
                over,
            )
        case tensor.Contract():
            assign = _contract(node, buffer, read)
        case tensor.Update():
            assign = _update(node, buffer, read)
        case _:
            return copy(node, buffer, lambda node, index: element(node, index, read))
    if not assign.over:
        assign = assign.replace(kind="map", reducer=None)
    return assign.replace(location=node.location)


def effect(node: control.Scalar | control.Require, read: Read) -> Statement:
    if isinstance(node, control.Scalar):
        return Let(node.variable, read(node.source, ()), node.location)
    return Check(read(node.valid, ()), ex.Failure(node.error, node.message, node.location))


def steer(node: control.Control, body: tuple[Statement, ...], read: Read) -> Statement:
    """The loop or branch around a body that passes its results on."""
    if isinstance(node, control.Branch):
        return If(read(node.condition, ()), body)
    assert isinstance(node, control.Loop)
    proceed = None if node.proceed is None else read(node.parameters[node.proceed], ())
    stop = ENDLESS if node.variable.extent is None else node.variable.extent
    return Loop(node.variable, 0, stop, body, proceed, node.location or NOWHERE, node.independent)


def _contract(node: tensor.Contract, buffer: Buffer, read: Read) -> Assign:
    sizes = node.sizes()
    axis = dict(zip(sizes, sym.axes_for(sizes.values()), strict=True))
    left, right, kept = (
        tuple(axis[label] for label in group) for group in (node.left_labels, node.right_labels, node.labels)
    )
    over = sym.variables(axis[label] for label in sizes if label not in node.labels)
    value = ex.apply("multiply", read(node.left, left), read(node.right, right))
    kind = "contract" if isinstance(value, ex.Apply) else "reduce"
    assign = Assign(Element(buffer, kept), value, sym.variables(kept), kind, "add", over)  # type: ignore[arg-type]
    first, second = map(_own_dtype, node.operands)
    return assign.replace(factor_dtype=first) if first == second != value.dtype else assign


def _own_dtype(node: Node) -> dtypes.DType:
    """A 16-bit float's type, even if it has been widened."""
    while isinstance(node, tensor.View) or (
        isinstance(node, tensor.Map)
        and node.operator == "cast"
        and dtypes.computed_as(node.operands[0].dtype) == node.dtype
    ):
        node = node.operands[0]
    return node.dtype


def _update(node: tensor.Update, buffer: Buffer, read: Read) -> Assign:
    index = sym.axes_for(node.map.shape)
    target = Element(buffer, _looked_up(node.map, node.positions, index, read))
    variables = sym.variables(index)
    # Only a variable that fixes a dimension by itself is sure to send its points to different elements.
    apart = [
        v
        for v in variables
        if any(sym.free(e) == {v} and sym.coefficient(e, v) not in (0, None) for e in target.index)
    ]
    over = tuple(v for v in variables if node.positions and v not in apart)
    value = read(node.value, index)
    if node.reducer and not over:
        value = ex.apply(node.reducer, load(buffer, target.index), value)
    axes = tuple(v for v in variables if v not in over)
    return Assign(target, ex.cast(value, buffer.dtype), axes, "scatter", node.reducer, over)
