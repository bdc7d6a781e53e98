"""Rewrites the expressions that ask for a truth value, an identity or a plain number."""

import ast
from collections.abc import Callable
from typing import Any

from tilewright.frontend.syntax import trees
from tilewright.frontend.syntax.templates import expression
from tilewright.frontend.syntax.trees import Names

# Calls of these go through `flow.builtin`, and those of `ITERATORS` too where a `for` loops over them.
BUILTINS = frozenset({"bool", "float", "int", "len", "max", "min", "range"})
ITERATORS = frozenset({"enumerate", "range", "reversed", "zip"})


class Expressions(ast.NodeTransformer):
    """`unsure` names the variables that only some paths bind. `nested` rewrites a `def` or a `class`."""

    def __init__(self, unsure: Names, nested: Callable[[Any, Names], ast.AST]) -> None:
        self.unsure, self._nested = unsure, nested

    def value(self, node: ast.expr) -> ast.expr:
        rewritten: ast.expr = self.visit(node)
        return rewritten

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters, so its operands needn't be alike."""
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node, self.test)
        return expression("flow.truth(X)", node, X=self.value(node))

    def iterable(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Call(ast.Name(name) as function, arguments, keywords) if name in ITERATORS:
                node.func = expression("flow.iterator(F)", node, F=self.value(function))
                node.args, node.keywords = (
                    list(map(self.iterable, arguments)),
                    list(map(self.visit, keywords)),
                )
                return node
        return self.value(node)

    def message(self, node: ast.expr) -> ast.expr:
        """An exception or its text, which can't show values that arrive when the program runs."""
        for field in list(trees.within_scope(node)):
            if isinstance(field, ast.FormattedValue):
                field.value = expression(
                    "flow.shown(X, TEXT)", node, X=field.value, TEXT=ast.unparse(field.value)
                )
        return self.value(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.unsure and isinstance(node.ctx, ast.Load):
            return expression("flow.bound(X, NAME)", node, X=node, NAME=node.id)
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        is_builtin = isinstance(node.func, ast.Name) and node.func.id in BUILTINS
        self.generic_visit(node)
        if is_builtin:
            node.func = expression("flow.builtin(F)", node, F=node.func)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return expression("flow.negation(X)", node, X=self.test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not trees.can_be_deferred(node.body, node.orelse):
            return self.generic_visit(node)
        parts = {"TEST": self.test(node.test), "A": self.value(node.body), "B": self.value(node.orelse)}
        return expression("flow.choose(TEST, lambda: A, lambda: B)", node, **parts)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self._short_circuit(node, self.value)

    def _short_circuit(self, node: ast.BoolOp, operand: Callable[[ast.expr], ast.expr]) -> ast.expr:
        can_be_deferred = trees.can_be_deferred(*node.values[1:])
        *earlier, result = node.values = list(map(operand, node.values))
        if not can_be_deferred:
            return node
        function = "both" if isinstance(node.op, ast.And) else "either"
        for first in reversed(earlier):
            result = expression(f"flow.{function}(A, lambda: B)", node, A=first, B=result)
        return result

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 and not trees.can_be_deferred(*node.comparators):
            return self.generic_visit(node)
        return self._chain(node, self.value(node.left), 0)

    def _chain(self, node: ast.Compare, left: ast.expr, place: int) -> ast.expr:
        """`a < b < c` is `a < b and b < c`, with `b` computed once."""
        right = self.value(node.comparators[place])
        if place == len(node.ops) - 1:
            return _comparison(node, left, node.ops[place], right)
        own_left, own_right = (
            ast.copy_location(ast.Name(name, ast.Load()), node) for name in ("_tw_a", "_tw_b")
        )
        return expression(
            "(lambda _tw_a, _tw_b: flow.both(FIRST, lambda: REST))(A, B)",
            node,
            FIRST=_comparison(node, own_left, node.ops[place], own_right),
            REST=self._chain(node, own_right, place + 1),
            A=left,
            B=right,
        )

    def visit_FunctionDef(self, node: ast.stmt) -> ast.AST:
        return self._nested(node, self.unsure)

    def visit_AsyncFunctionDef(self, node: ast.stmt) -> ast.AST:
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        # A lambda can't see a class's variables, so only methods are rewritten.
        node.body = [self.visit(part) if isinstance(part, trees.SCOPES) else part for part in node.body]
        return node


def _comparison(at: ast.expr, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
    is_plain = any(isinstance(side, ast.Constant) and side.value in (None, ...) for side in (left, right))
    if is_plain or not isinstance(operator, ast.Is | ast.IsNot):
        return ast.copy_location(ast.Compare(left, [operator], [right]), at)
    same = expression("flow.identical(A, B)", at, A=left, B=right)
    return same if isinstance(operator, ast.Is) else expression("flow.negation(X)", at, X=same)
