"""The table from ONNX's operators to their implementations, which `operators` fills.

An implementation takes a node's inputs in order, with None for one that is left out, and its attributes by
name, with ONNX's defaults filled in. So one parameter serves both where an attribute later became an input.
With a parameter `outputs`, it is told how many the node has. It returns a tensor or a list (a sequence), or
several outputs in a tuple or from a generator. `NotImplemented` asks for the operator's function body.
"""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from onnx import NodeProto, defs

F = TypeVar("F", bound=Callable[..., Any])

# A later version of an operator may mean something else.
NEWEST_OPSET = 29
# These never change a result that we compute: they are hints, or concern types that we refuse.
_IGNORED = frozenset({"consumed_inputs", "output_sequence", "saturate", "round_mode", "seed", "stash_type"})


@dataclass(frozen=True)
class Entry:
    function: Callable[..., Any]

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function).parameters

    def takes(self, attribute: str) -> bool:
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in self.parameters.values())
        return takes_any or attribute in self.parameters or attribute in _IGNORED

    def keywords(self, attributes: Mapping[str, Any], outputs: int) -> dict[str, Any]:
        keywords = {
            name: value for name, value in attributes.items() if name not in _IGNORED and self.takes(name)
        }
        return keywords | ({"outputs": outputs} if "outputs" in self.parameters else {})


# By name, and then by the first opset that each entry serves.
OPERATORS: dict[str, dict[int, Entry]] = defaultdict(dict)
REFUSALS: dict[str, Callable[..., str | None]] = {}


def operator(*names: str, since: int = 1) -> Callable[[F], F]:
    def enter(function: F) -> F:
        for name in names:
            OPERATORS[name][since] = Entry(function)
        return function

    return enter


def refusal(name: str) -> Callable[[F], F]:
    """Enters a function of a node's count of outputs and its integer attributes, which names what we lack."""

    def enter(function: F) -> F:
        REFUSALS[name] = function
        return function

    return enter


def define(**functions: Callable[..., Any]) -> None:
    for name, function in functions.items():
        operator(name)(function)


def schema_of(node: NodeProto, opsets: Mapping[str, int]) -> defs.OpSchema | None:
    domain = "" if node.domain == "ai.onnx" else node.domain
    return _schema(node.op_type, opsets.get(domain, 0), domain)


@functools.lru_cache(maxsize=1024)
def _schema(name: str, version: int, domain: str) -> defs.OpSchema | None:
    return defs.get_schema(name, version, domain) if defs.has(name, version, domain) else None


def entry_for(schema: defs.OpSchema) -> Entry | None:
    if schema.domain or schema.since_version > NEWEST_OPSET:
        return None
    entries = OPERATORS.get(schema.name, {})
    return entries.get(max((since for since in entries if since <= schema.since_version), default=0))


def described(node: NodeProto) -> str:
    return f"the {node.op_type} node {node.name or next(iter(node.output), '')!r}"
