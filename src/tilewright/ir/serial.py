"""One JSON form for every level.

The form is a table of nodes that refer to earlier ones by number, so sharing and identity survive.
Reading it calls nothing but the constructors of the classes listed here.
"""

import base64
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from tilewright.errors import Location, NodeLocation, UserScope
from tilewright.ir import collectives, control, dtypes, levels, statements, tensor
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import Array
from tilewright.ir.levels import Level
from tilewright.ir.verifier import verify
from tilewright.transport.messages import Exchange

VERSION = 2


def _name(kind: type) -> str:
    """The tensor level and statements each have a Loop."""
    return "TensorLoop" if kind is control.Loop else kind.__name__


_CLASSES: dict[str, Any] = {
    _name(kind): kind
    for kind in (
        *(Location, NodeLocation, UserScope, Buffer, sym.Var, sym.Sum, sym.Quotient, sym.Minimum),
        *(ex.Constant, ex.Index, ex.NonNegative, ex.Element, ex.Apply, ex.Guarded, ex.Failure, ex.Lookup),
        *(tensor.Input, tensor.Full, tensor.Iota, tensor.Map, tensor.View, tensor.Gather, tensor.Update),
        *(tensor.Checked, tensor.Reduce, tensor.Scan, tensor.Contract, tensor.IndexMap, tensor.Graph),
        *(tensor.Sort, tensor.Scope, control.Scalar, control.Require, control.Carried, control.Result),
        *(control.Loop, control.Branch, statements.Assign, statements.Loop, statements.Nest),
        *(statements.Let, statements.Check, statements.Allocate, statements.If),
        *(Exchange, collectives.Collective, collectives.Start, collectives.Finish),
        *(
            levels.Signature,
            levels.Kernel,
            levels.TileProgram,
            levels.Block,
            levels.Call,
            levels.BlockProgram,
        ),
        *(collectives.Collective, collectives.Start, collectives.Finish, Exchange),
        *(levels.Wait, levels.Launch, levels.Wave, levels.TaskGraph),
    )
}
_DTYPES = {dtype.name: dtype for dtype in dtypes.SUPPORTED}
_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "set": frozenset,
    "bytes": base64.b64decode,
    "dtype": _DTYPES.__getitem__,
}
_Fields: TypeAlias = Callable[[Any], dict[str, Any]]


def to_json(level: Level) -> str:
    return _written(level, lambda array: (array.tobytes(), array.dtype, array.shape), _fields)


def from_json(text: str) -> Level:
    """A verified program. Raises ValueError for any text that isn't one."""
    try:
        level = from_lean_json(text, lambda parts: np.frombuffer(parts[0], parts[1]).reshape(parts[2]))
        verify(level)
    except Exception as error:  # Constructors that are given the wrong parts fail in every way.
        raise ValueError(f"this isn't a valid Tilewright program: {error!r}") from error
    return level


def to_lean_json(level: Level, store: Callable[[Array], Any]) -> str:
    """Only what it takes to run. An array is replaced by what `store` gives for it."""
    return _written(
        level,
        store,
        lambda node: _fields(node) | {"kernel": None} if type(node) is levels.Call else _fields(node),
    )


def from_lean_json(text: str | bytes, fetch: Callable[[Any], Array]) -> Level:
    """For text that is known to be whole: nothing is verified."""
    document = json.loads(text)
    if document["version"] != VERSION:
        raise ValueError(f"its format is version {document['version']}, not {VERSION}")
    nodes: list[Any] = []
    readers = {**_READERS, "node": nodes.__getitem__, "array": fetch}
    for name, fields in document["nodes"]:
        nodes.append(_made(_CLASSES[name], {field: _decoded(v, readers) for field, v in fields.items()}))
    if not isinstance(level := nodes[-1], Level):
        raise ValueError(f"it holds a {type(level).__name__}")
    return level


def _written(level: Level, store: Callable[[Array], Any], fields: _Fields) -> str:
    nodes = _parts_first([level], fields)
    # Terms are sorted, and tensor nodes run, in the order that they were made, so reading must repeat it.
    atoms = sorted((n for n in nodes if isinstance(n, sym.Var | ex.Lookup)), key=lambda atom: atom.order[1])
    tensors = sorted((n for n in nodes if isinstance(n, tensor.Node)), key=lambda node: node.time)
    nodes = _parts_first([*atoms, *tensors, level], fields)
    numbers = {id(node): number for number, node in enumerate(nodes)}
    table = [
        [_name(type(node)), {name: _encoded(value, numbers, store) for name, value in fields(node).items()}]
        for node in nodes
    ]
    return json.dumps({"version": VERSION, "nodes": table}, separators=(",", ":"))


def _is_node(value: object) -> bool:
    return _CLASSES.get(_name(type(value))) is type(value)


def _fields(node: Any) -> dict[str, Any]:
    names = (*node.__match_args__, *["location", "scope"] * isinstance(node, tensor.Node))
    return {name: getattr(node, name) for name in names}


def _made(kind: Any, fields: dict[str, Any]) -> Any:
    arguments = [fields[name] for name in kind.__match_args__]
    if not issubclass(kind, tensor.Node):
        return kind(*arguments)
    with tensor.located(fields["location"]), tensor.inside(fields["scope"]):
        return kind(*arguments)


def _nodes_in(values: Iterable[object]) -> Iterator[Any]:
    for value in values:
        if _is_node(value):
            yield value
        elif isinstance(value, tuple | frozenset):
            yield from _nodes_in(value)


def _parts_first(roots: list[Any], fields: _Fields) -> list[Any]:
    """Every node once. A graph may be deeper than Python's stack."""
    done: dict[int, Any] = {}
    pending = roots[::-1]
    while pending:
        node = pending.pop()
        if id(node) in done:
            continue
        if parts := [part for part in _nodes_in(fields(node).values()) if id(part) not in done]:
            pending += [node, *reversed(parts)]
        else:
            done[id(node)] = node
    return list(done.values())


def _encoded(value: Any, numbers: dict[int, int], store: Callable[[Array], Any]) -> Any:
    if _is_node(value):
        return {"node": numbers[id(value)]}
    match value:
        case np.generic():
            return _encoded(value.item(), numbers, store)
        case None | int() | str():
            return value
        case float():
            return {"float": repr(value)}
        case tuple():
            return [_encoded(part, numbers, store) for part in value]
        case frozenset():
            return {"set": sorted((_encoded(part, numbers, store) for part in value), key=str)}
        case bytes():
            return {"bytes": base64.b64encode(value).decode()}
        case np.dtype():
            return {"dtype": value.name}
        case np.ndarray():
            return {"array": _encoded(store(value), numbers, store)}
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _decoded(value: Any, readers: Mapping[str, Callable[[Any], Any]]) -> Any:
    if type(value) is list:
        return tuple([_decoded(part, readers) for part in value])
    if type(value) is not dict:
        return value
    ((tag, contents),) = value.items()
    return readers[tag](_decoded(contents, readers))
