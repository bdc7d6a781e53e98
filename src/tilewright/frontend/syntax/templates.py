"""Makes new syntax from source text with holes in it."""

import ast
import textwrap
from typing import Any

# The variables that rewritten code adds.
FLOW, FRAME, TAKEN = "_tw_flow", "_tw_frame", "_tw_taken"
_NAMES = {"flow": FLOW, "frame": FRAME, "taken": TAKEN}


class _Filler(ast.NodeTransformer):
    def __init__(self, parts: dict[str, Any]) -> None:
        self._parts = parts

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self._parts:
            node.id = _NAMES.get(node.id, node.id)
            return node
        part = self._parts[node.id]
        return part if isinstance(part, ast.AST) else ast.copy_location(ast.Constant(part), node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        if isinstance(node.value, ast.Name):
            return self._parts[node.value.id] or ast.copy_location(ast.Pass(), node)
        return self.generic_visit(node)


def statements(template: str, at: ast.stmt | ast.expr, **parts: Any) -> list[ast.stmt]:
    """The template, on the user's line `at`. Each of `parts` is an expression, a block or a constant."""
    tree = ast.parse(textwrap.dedent(template))
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            end = at.end_col_offset if at.end_lineno == at.lineno else at.col_offset
            vars(node).update(
                lineno=at.lineno, end_lineno=at.lineno, col_offset=at.col_offset, end_col_offset=end
            )
    _Filler(parts).visit(tree)
    return tree.body


def expression(template: str, at: ast.stmt | ast.expr, **parts: Any) -> ast.expr:
    (statement,) = statements(template, at, **parts)
    assert isinstance(statement, ast.Expr)
    return statement.value
