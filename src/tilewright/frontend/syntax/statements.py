"""Rewrites loops, branches and jumps.

Statements stay in the user's own function, so that tracebacks and `super()` work as before. Each body
moves into a `with`, which lets the function's `flow.Frame` run it once, several times or not at all.
A jump that depends on a traced value only sets the frame's flag, and guards then skip what follows.
"""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from tilewright.frontend.syntax import trees
from tilewright.frontend.syntax.expressions import Expressions
from tilewright.frontend.syntax.liveness import Live, Liveness
from tilewright.frontend.syntax.templates import expression, statements
from tilewright.frontend.syntax.trees import Names

Block = list[ast.stmt]


def rewrite(function: ast.FunctionDef | ast.Lambda, unsure: Names = frozenset()) -> ast.AST:
    """Changes the function in place. `unsure` comes from the function around it: see `Expressions`."""
    if isinstance(function, ast.Lambda):
        return Expressions(unsure, rewrite).generic_visit(function)
    documentation = function.body[:1] if ast.get_docstring(function) else []
    body = function.body[len(documentation) :]
    steers = any(isinstance(node, (ast.If, ast.Assert, *trees.LOOPS)) for node in trees.within_scope(*body))
    # A generator would pause in the middle of a traced body.
    rewriter = _Steering if steers and not trees.pauses(*body) else _Straight
    function.body = documentation + rewriter(function, body, unsure).result()
    return function


class _Straight:
    """Rewrites a function's expressions, and reports its exceptions and side effects."""

    def __init__(self, function: ast.FunctionDef, body: Block, unsure: Names) -> None:
        self._function, self._body = function, body
        self._outside = trees.declared_outside(body)
        self._expressions = Expressions(unsure, rewrite)

    def result(self) -> Block:
        return self._block(self._body)

    def _block(self, block: Sequence[ast.stmt]) -> Block:
        return [new for old in block for new in (*self._preamble(old), *self._statement(old))]

    def _preamble(self, statement: ast.stmt) -> Iterator[ast.stmt]:
        header = (
            part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr | ast.withitem)
        )
        for name in sorted(trees.assigned(*header) & self._outside):
            yield from statements("flow.side_effect(WHAT)", statement, WHAT=f"assigning to {name}")
        match statement:
            case ast.AugAssign(ast.Name(name)) if name in self._expressions.unsure - self._outside:
                yield from statements(f"{name} = flow.bound({name}, NAME)", statement, NAME=name)

    def _statement(self, statement: ast.stmt) -> Block:
        match statement:
            case ast.Raise(ast.expr() as exception):
                statement.exc = expression(
                    "flow.raised(X)", statement, X=self._expressions.message(exception)
                )
            case ast.Try(handlers=[_, *_]):
                self._parts(statement)
                statement.body = statements("with flow.trying(): BODY", statement, BODY=statement.body)
                (refusing,) = statements("try: pass\nexcept flow.uncatchable(): raise", statement)
                statement.handlers[:0] = vars(refusing)["handlers"]
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._expressions.visit(statement)
            case _:
                self._parts(statement)
        return [statement]

    def _parts(self, node: ast.AST) -> None:
        def rewritten(part: Any) -> Any:
            if isinstance(part, ast.ExceptHandler | ast.match_case):
                self._parts(part)
            elif isinstance(part, ast.expr | ast.withitem):
                return self._expressions.visit(part)
            return part

        for name, value in ast.iter_fields(node):
            if not isinstance(value, list):
                setattr(node, name, rewritten(value))
            elif value and isinstance(value[0], ast.stmt):
                setattr(node, name, self._block(value))
            else:
                setattr(node, name, list(map(rewritten, value)))


class _DeferrableTests(ast.NodeTransformer):
    """Moves the test of a `while` into its body, if it can't go in a lambda."""

    def visit_While(self, loop: ast.While) -> ast.AST | Block:
        self.generic_visit(loop)
        if trees.can_be_deferred(loop.test):
            return loop
        ended = f"_tw_ended{loop.col_offset}"
        template = f"""
            {ended} = False
            while True:
                if not TEST:
                    {ended} = True
                    break
                BODY
            if {ended}: ELSE
        """
        return statements(template, loop, TEST=loop.test, BODY=loop.body, ELSE=loop.orelse)


class _Steering(_Straight):
    """Also hands loops, branches and jumps to a frame."""

    def __init__(self, function: ast.FunctionDef, body: Block, unsure: Names) -> None:
        body = _DeferrableTests().visit(ast.Module(body, [])).body + statements("return", body[-1])
        self._liveness = liveness = Liveness(body)
        own = trees.assigned(*body) - trees.declared_outside(body)
        nodes = list(trees.within_scope(*body))
        deleted = trees.assigned(
            *(node for node in nodes if isinstance(node, ast.Delete | ast.ExceptHandler))
        )
        unbound = (liveness.at_start | liveness.captured()) - trees.parameters(function)
        super().__init__(function, body, unsure | (own & (unbound | deleted)))
        self._variables = own | trees.mentioned(*body)

    def result(self) -> Block:
        # The lambda is never called. Its closure gives the frame the variables themselves.
        names: list[ast.expr] = [ast.Name(name, ast.Load()) for name in sorted(self._variables)]
        template = "frame = flow.Frame(lambda: VARIABLES)\nBODY\nreturn frame.returned"
        return statements(
            template, self._function, VARIABLES=ast.List(names, ast.Load()), BODY=super().result()
        )

    def _site(self, code: Sequence[ast.stmt], live: Live) -> tuple[Names, ...]:
        """The fields of a `flow.Site`. Take them before `code` is rewritten."""
        return *live.including(self._liveness.captured(code)), trees.mentioned(*code)

    def _block(self, block: Sequence[ast.stmt]) -> Block:
        groups: list[Block] = [[]]
        for statement in block:
            groups[-1].append(statement)
            groups += [[]] * trees.may_jump(statement)
        return super()._block(groups[0]) + [
            new for group in groups[1:] if group for new in self._guarded(group)
        ]

    def _guarded(self, group: Block) -> Block:
        """Statements that run unless an earlier one has jumped."""
        site = self._site(group, self._liveness.after[group[-1]])
        template = "with flow.guard(frame, SITE) as taken:\n if taken: BODY"
        return statements(template, group[0], SITE=site, BODY=self._block(group))

    def _statement(self, statement: ast.stmt) -> Block:
        match statement:
            case ast.If():
                return self._branches(statement)
            case ast.For() | ast.While():
                return self._loop(statement)
            case ast.Assert():
                return self._assertion(statement)
            case ast.Break():
                return statements("if frame.breaks(): break", statement)
            case ast.Continue():
                return statements("if frame.continues(): continue", statement)
            case ast.Return(value):
                value = value and self._expressions.value(value)
                return statements("if frame.returns(X): return frame.returned", statement, X=value)
            case ast.Try() | ast.TryStar():
                return self._try(statement)
        return super()._statement(statement)

    def _branches(self, statement: ast.If) -> Block:
        """An `elif` isn't nested, because Python allows only twenty levels of blocks."""
        choice, live = f"_tw_choice{statement.col_offset}", self._liveness.after[statement]
        site = self._site([statement], live)
        result, test = statements(f"{choice} = flow.Choice(frame, SITE)", statement, SITE=site), "TEST"
        while True:
            template = f"with {choice}.when({test}) as taken:\n if taken: BODY"
            parts = {"TEST": self._expressions.test(statement.test), "BODY": self._block(statement.body)}
            result += statements(template, statement, **parts)
            match statement.orelse:
                case [ast.If() as following] if trees.can_be_deferred(following.test):
                    statement, test = following, f"{choice}.ask(lambda: TEST)"
                case rest:
                    template = f"with {choice}.otherwise() as taken:\n if taken: BODY"
                    return result + statements(template, result[0], BODY=self._block(rest))

    def _assertion(self, statement: ast.Assert) -> Block:
        template = """
            if __debug__:
                _tw_check = flow.Choice(frame, SITE)
                with _tw_check.when(TEST): pass
                with _tw_check.otherwise() as taken:
                    if taken: raise flow.raised(AssertionError(*MESSAGE))
        """
        site = self._site([statement], self._liveness.after[statement])
        message = (
            expression("[X]", statement, X=self._expressions.message(statement.msg)) if statement.msg else ()
        )
        return statements(
            template, statement, SITE=site, TEST=self._expressions.test(statement.test), MESSAGE=message
        )

    def _loop(self, loop: ast.For | ast.While) -> Block:
        liveness = self._liveness
        header = loop.target if isinstance(loop, ast.For) else loop.test
        repeated = [*loop.body, ast.Expr(header)]
        parts: dict[str, Any] = {
            "SITE": self._site(repeated, liveness.in_loop[loop]),
            "PLAN": (
                liveness.at_trip[loop] | liveness.captured(repeated),
                any(isinstance(node, trees.LOOPS) for node in trees.within_scope(*loop.body)),
                bool(loop.orelse),
            ),
            "AFTER": self._site(loop.orelse, liveness.after[loop]),
        }
        parts["BODY"], parts["ELSE"] = (
            [*self._preamble(loop), *self._block(loop.body)],
            self._block(loop.orelse),
        )
        if isinstance(loop, ast.For):
            trips, target = "over(X)", "as TARGET"
            parts.update(X=self._expressions.iterable(loop.iter), TARGET=self._expressions.value(loop.target))
        else:
            trips, target = "as_long_as(lambda: X)", ""
            parts.update(X=self._expressions.test(loop.test))
        ending = "with flow.guard(frame, AFTER, ends_loop=True) as taken:\n if taken: ELSE"
        parts["ELSE"] = statements(ending if loop.orelse else "frame.leave_loop()", loop, **parts)
        template = f"""
            for _tw_trip in flow.Looping(frame, SITE, *PLAN).{trips}:
                with _tw_trip {target}: BODY
            else: ELSE
        """
        return statements(template, loop, **parts)

    def _try(self, statement: ast.Try | ast.TryStar) -> Block:
        completed, statement.orelse = statement.orelse, []
        result = super()._statement(statement)
        if completed:
            statement.orelse = self._guarded(completed)
        if statement.finalbody:
            statement.finalbody[:0] = statements("frame.finalising()", statement)
        return result
