"""What reports call a node's operation."""

from tilewright.ir import control, tensor

_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_KINDS: dict[type, str] = {
    tensor.Contract: "matmul",
    tensor.Checked: "check",
    tensor.Iota: "arange",
    tensor.Sort: "argsort",
    control.Branch: "if",
}


def reduction_name(reducer: str) -> str:
    return _REDUCTIONS.get(reducer, reducer)


def operation_of(node: tensor.Node) -> str:
    match node:
        case tensor.Input(buffer):
            return buffer.name
        case tensor.Map(operator):
            return operator
        case tensor.Reduce(reducer):
            return reduction_name(reducer)
        case tensor.Scan(reducer):
            return f"running {reduction_name(reducer)}"
        case control.Result(inner):
            return f"result of {operation_of(inner)}"
    return _KINDS.get(type(node), type(node).__name__.lower())
