"""From a code object, through its source, to a rewritten code object."""

import ast
import bisect
import contextlib
import dis
import functools
import linecache
import pickle
import re
import warnings
from collections.abc import Collection, Iterator
from types import CodeType
from typing import NamedTuple

from tilewright.frontend.syntax import trees
from tilewright.frontend.syntax.expressions import BUILTINS
from tilewright.frontend.syntax.statements import rewrite
from tilewright.frontend.syntax.templates import FLOW, statements

_ASSIGNING = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF")
_DECIDING = ("IS_OP", "UNARY_NOT", "RAISE_VARARGS", "PUSH_EXC_INFO")
_WORTH_REWRITING = frozenset((*dis.hasjrel, *(dis.opmap[name] for name in (*_ASSIGNING, *_DECIDING))))
# These see variables that the tree doesn't mention.
_INTROSPECTING = frozenset({"eval", "exec", "locals"})
# What a compiler may add or leave out, depending on the code around a function.
_INCIDENTAL = re.compile("PUSH_NULL|NOP|EXTENDED_ARG|JUMP_FORWARD|PRECALL|RESUME")
_FUTURE_ANNOTATIONS = 0x1000000


class _Definition(NamedTuple):
    """`owner` is the class around it, if any, which private names are mangled with."""

    tree: ast.FunctionDef | ast.Lambda
    owner: str | None


def rewritten(code: CodeType) -> CodeType | None:
    """None where the code needs no rewriting, its source can't be had, or it `nests_too_deeply`."""
    try:
        return _rewritten(code, code.co_filename)  # Code from two files can be equal.
    except RecursionError:
        return None


def nests_too_deeply(code: CodeType) -> bool:
    """Whether Python can't compile its rewritten form, in which a loop takes two levels of blocks."""
    try:
        _rewritten(code, code.co_filename)
    except RecursionError:
        return True
    return False


@functools.lru_cache(maxsize=4096)
def _rewritten(code: CodeType, file: str) -> CodeType | None:
    if not any(map(_is_worth_rewriting, _nested(code))):
        return None
    linecache.checkcache(file)
    with warnings.catch_warnings(action="ignore"):  # Python gave them when it first compiled the file.
        try:
            for definition in _candidates(code, linecache.getlines(file)):
                if _is_source_of(definition, code) and _shows_its_variables(definition):
                    changed = pickle.loads(pickle.dumps(definition))  # A deep copy, and a quick one.
                    rewrite(changed.tree)
                    return _compiled(changed, code)
        except SyntaxError as error:  # Otherwise the file has changed.
            if error.msg == "too many statically nested blocks":
                raise RecursionError from error
    return None


@functools.lru_cache(maxsize=4096)
def assigns_outside(code: CodeType) -> bool:
    """Whether the code assigns to a `global` or `nonlocal` variable."""
    parts = (part for part in _nested(code) if _is_worth_rewriting(part))
    steps = (step for part in parts for step in dis.get_instructions(part) if step.opname in _ASSIGNING)
    return any("GLOBAL" in step.opname or step.argval in code.co_freevars for step in steps)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_worth_rewriting(code: CodeType) -> bool:
    if not _WORTH_REWRITING.isdisjoint(code.co_code[::2]):
        return True
    # Methods such as `x.max` are among its names too.
    steps = () if BUILTINS.isdisjoint(code.co_names) else dis.get_instructions(code)
    return any(step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in BUILTINS for step in steps)


_parsed = functools.lru_cache(maxsize=16)(ast.parse)


def _candidates(code: CodeType, lines: list[str]) -> Iterator[_Definition]:
    """The lines from one top-level definition to the next come first, as a long file is slow to parse.

    What looks like a definition may be inside a string, so the whole file has the last word.
    """
    first = code.co_firstlineno
    last = max((line or first for part in _nested(code) for *_, line in part.co_lines()), default=first)
    tops = (place for place, line in enumerate(lines) if line.startswith(("def ", "class ", "@")))
    cuts = [0, *tops, max(last, len(lines))]
    start, stop = cuts[bisect.bisect_left(cuts, first) - 1], cuts[bisect.bisect_left(cuts, last)]
    with contextlib.suppress(SyntaxError):
        yield from _definitions(_parsed("\n" * start + "".join(lines[start:stop])), first)
    yield from _definitions(_parsed("".join(lines)), first)


def _definitions(file: ast.AST, line: int) -> Iterator[_Definition]:
    """The functions that start on this line."""
    pending: list[tuple[ast.AST, str | None]] = [(file, None)]
    while pending:
        node, owner = pending.pop()
        first = min(getattr(part, "lineno", line) for part in (node, *getattr(node, "decorator_list", ())))
        if isinstance(node, ast.FunctionDef | ast.Lambda) and first == line:
            yield _Definition(node, owner)
        if first <= line <= getattr(node, "end_lineno", line):
            owner = node.name if isinstance(node, ast.ClassDef) else owner
            pending += ((child, owner) for child in ast.iter_child_nodes(node))


def _shows_its_variables(definition: _Definition) -> bool:
    names = trees.mentioned(definition.tree)
    is_mangled = definition.owner and any(name[:2] == "__" != name[-2:] for name in names)
    return not is_mangled and _INTROSPECTING.isdisjoint(names)


def _compiled(definition: _Definition, original: CodeType) -> CodeType:
    """Compiles one function, in surroundings that give it the original's free variables."""
    tree, owner = definition
    is_free = original.co_name in original.co_freevars or isinstance(tree, ast.Lambda)
    template = f"def _tw_scope({', '.join((FLOW, *original.co_freevars))}):\n DECLARATION\n FUNCTION"
    body = statements(
        template,
        tree,
        DECLARATION=[] if is_free else [ast.Global([original.co_name])],
        FUNCTION=[ast.Expr(tree) if isinstance(tree, ast.Lambda) else tree],
    )
    if owner:
        body = statements(f"class {owner}: BODY", tree, BODY=body)
    module = ast.fix_missing_locations(ast.Module(body, []))
    code: CodeType = compile(
        module, original.co_filename, "exec", original.co_flags & _FUTURE_ANNOTATIONS, True
    )
    for _ in range(3 if owner else 2):
        code = [constant for constant in code.co_consts if isinstance(constant, CodeType)][-1]
    return code.replace(co_qualname=original.co_qualname)


def _is_source_of(definition: _Definition, code: CodeType) -> bool:
    if getattr(definition.tree, "name", "<lambda>") != code.co_name:
        return False
    again, ignored = _compiled(definition, code), set()
    if any(name.startswith("@py") for part in _nested(code) for name in part.co_names):  # pytest's doing.
        asserts = (node for node in ast.walk(definition.tree) if isinstance(node, ast.Assert))
        ignored = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    return again == code or _fingerprint(again, ignored) == _fingerprint(code, ignored)


def _fingerprint(code: CodeType, ignored_lines: Collection[int]) -> set[object]:
    """What the code does, and where in the source."""
    marks: set[object] = {code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]}
    for step in dis.get_instructions(code):
        line = step.positions and step.positions.lineno
        if line is None or line in ignored_lines or _INCIDENTAL.match(step.opname):
            continue
        if isinstance(step.argval, CodeType):
            marks |= _fingerprint(step.argval, ignored_lines)
        else:
            argument = step.argval if isinstance(step.argval, frozenset) else repr(step.argval)
            is_relative = step.opcode in dis.hasjrel or ".<locals>." in argument
            marks.add((step.opname.replace("METHOD", "ATTR"), None if is_relative else argument, line))
    return marks
