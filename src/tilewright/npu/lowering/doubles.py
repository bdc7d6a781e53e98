"""No core has float64. Single numbers, such as Python's floats, are left to the control processor."""

from collections.abc import Iterable

from tilewright.errors import CompileError, Location
from tilewright.ir import expressions as ex
from tilewright.ir.buffers import Buffer
from tilewright.ir.dtypes import F64
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Statement, walk
from tilewright.ir.tensor import Full, Graph, Input, Map, Node, View
from tilewright.passes.graph.simplify import simplify

_WAY_OUT = "which Ascend NPUs can't compute with. Use float32, as in astype(np.float32) or dtype=np.float32"


def refuse_arrays(graph: Graph) -> None:
    """Names the first line that has an array of float64."""
    if not any(node.dtype == F64 and node.ndim for node in graph.nodes()):
        return
    nodes, numbers = simplify(graph).nodes(), set[Node]()
    for node in (node for node in nodes if node.dtype == F64):
        spread = isinstance(node, Map | View) and all(x in numbers or not x.ndim for x in node.operands)
        if not node.ndim or isinstance(node, Full) or spread:
            numbers.add(node)
        elif isinstance(node, Input):
            user = next((other for other in nodes if node in other.operands and other.location), node)
            raise _refusal(user.location, f"{node.buffer.name} is an array of float64")
        else:
            raise _refusal(node.location, "this promotes an array to float64")


def _refusal(location: Location | None, cause: str) -> CompileError:
    message = f"{cause}, {_WAY_OUT}."
    return CompileError(location.describe(message) if location else message)


def has_doubles(statements: Iterable[Statement]) -> bool:
    return any(expr.dtype == F64 for statement in walk(statements) for expr in statement.expressions)


def with_numbers_apart(stage: Assign) -> list[Assign]:
    """A stage for each number that is made from float64, and then the stage that reads those."""
    if not stage.variables or not has_doubles([stage]):
        return [stage]
    numbers: list[Assign] = []

    def stored(expr: Expr) -> Expr:
        if expr.dtype == F64 or not expr.free.isdisjoint(stage.variables):
            return expr
        if not any(operand.dtype == F64 for operand in expr.children):
            return expr
        number = Element(Buffer("number", "workspace", expr.dtype, (), ()), ())
        numbers.append(Assign(number, expr, (), location=stage.location))
        return number

    stage = stage.rewritten(ex.Rewriter(rule=stored))
    if has_doubles([stage]):
        raise _refusal(stage.location, "this makes an array of float64")
    return [*numbers, stage]
