"""Questions about syntax trees."""

import ast
from collections.abc import Iterable, Iterator
from typing import TypeAlias

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Names: TypeAlias = frozenset[str]

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_PAUSES = (ast.Yield, ast.YieldFrom, ast.Await)
# These use up a generator expression at once.
_CONSUMERS = frozenset({"all", "any", "dict", "list", "max", "min", "set", "sorted", "sum", "tuple"})


def within_scope(*roots: ast.AST) -> Iterator[ast.AST]:
    """The nodes of these trees, without the insides of nested functions and classes."""
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, SCOPES):
            pending += ast.iter_child_nodes(node)


def mentioned(*roots: ast.AST) -> Names:
    return frozenset(node.id for root in roots for node in ast.walk(root) if isinstance(node, ast.Name))


def parameters(function: Function) -> Names:
    return frozenset(node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg))


def declared_outside(body: Iterable[ast.AST]) -> Names:
    declarations = (node for node in within_scope(*body) if isinstance(node, ast.Global | ast.Nonlocal))
    return frozenset(name for node in declarations for name in node.names)


def read(node: ast.AST | None) -> Names:
    """The variables of the enclosing scope whose values `node` may use."""
    match node:
        case None:
            return frozenset()
        case ast.Name(name, context):
            return frozenset(() if isinstance(context, ast.Store) else (name,))
        case ast.AugAssign(ast.Name(name), _, value):
            return read(value) | {name}
    names = frozenset().union(*map(read, ast.iter_child_nodes(node)))
    if isinstance(node, Function):
        body = node.body if isinstance(node.body, list) else [node.body]
        own = parameters(node) | (assigned(*body) - declared_outside(body))
        return (names - own).union(*map(read, (node.args, *getattr(node, "decorator_list", ()))))
    if isinstance(node, _COMPREHENSIONS):
        return (names - assigned(*(each.target for each in node.generators))) | read(node.generators[0].iter)
    return names


def assigned(*roots: ast.AST) -> Names:
    """The variables of the enclosing scope that these trees bind or delete."""
    names: set[str] = set()
    for node in roots:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name) | ast.ClassDef(name):
                names.add(name)
            case ast.alias(module, alias):
                names.add(alias or module.partition(".")[0])
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                names.add(name)
            case ast.MatchStar(str(name)) | ast.MatchMapping(rest=str(name)):
                names.add(name)
        if isinstance(node, ast.comprehension):
            names |= assigned(node.iter, *node.ifs)
        elif not isinstance(node, SCOPES):
            names |= assigned(*ast.iter_child_nodes(node))
    return frozenset(names)


def closures(*roots: ast.AST) -> list[ast.AST]:
    """The parts that may read variables at any time after they are made."""
    nodes = list(within_scope(*roots))
    calls = (node for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name))
    consumed = {argument for call in calls if mentioned(call.func) <= _CONSUMERS for argument in call.args}
    return [node for node in nodes if isinstance(node, (*SCOPES, ast.GeneratorExp)) and node not in consumed]


def pauses(*roots: ast.AST) -> bool:
    return any(isinstance(node, _PAUSES) for node in within_scope(*roots))


def can_be_deferred(*roots: ast.AST) -> bool:
    """Whether the expressions mean the same inside a lambda."""
    binds = any(isinstance(node, ast.NamedExpr) for node in within_scope(*roots))
    return not (binds or pauses(*roots) or "super" in mentioned(*roots))


def may_jump(node: ast.AST, kinds: tuple[type, ...] = (ast.Break, ast.Continue, ast.Return)) -> bool:
    """Whether the statement may skip those after it, other than by raising."""
    if isinstance(node, (ast.expr, *SCOPES)):
        return False
    if isinstance(node, LOOPS):
        returns = any(may_jump(part, (ast.Return,)) for part in node.body)
        return returns or any(may_jump(part, kinds) for part in node.orelse)
    return isinstance(node, kinds) or any(may_jump(part, kinds) for part in ast.iter_child_nodes(node))
