"""NumPy's broadcasting, for sizes that may turn out to be 0 or 1 only when the program runs."""

from tilewright.composites import guards, sizes
from tilewright.composites.checks import require
from tilewright.ir import symbolic as sym
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import IndexMap, Map, Shape


def broadcast_shape(*shapes: Shape, error: type[Exception] = ValueError) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    message = f"operands could not be broadcast together with shapes {' '.join(map(guards.shown, shapes))}"
    result: list[Int] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            result[axis] = broadcast_size(result[axis], size, message, error)
    return tuple(result)


def _may_be_one(size: Int) -> bool:
    """Whether only the run can tell if a size is 1."""
    return guards.decide_equal(size, 1) is None


def broadcast_size(left: Int, right: Int, message: str, error: type[Exception] = ValueError) -> Int:
    if 1 in (left, right):
        return right if left == 1 else left
    if guards.presume_equal(left, right):
        return sizes.simpler(left, right)
    for size, other in ((left, right), (right, left)):
        if guards.presume_equal(size, 1):
            return other
    if not _may_be_one(left) and not _may_be_one(right):
        return sizes.same_size(left, right, message, error)
    if _may_be_one(left) and _may_be_one(right):
        chosen = Map("where", (sizes.compare("equal", left, 1), sizes.as_node(right), sizes.as_node(left)))
        result = sizes.read(chosen, 0, sym.maximum(left, right) + 1, sym.typical(left))
    else:
        result = right if _may_be_one(left) else left
    for size in filter(_may_be_one, (left, right)):
        _require_stretchable(size, result, message, error)
    return result


def _require_stretchable(size: Int, wanted: Int, message: str, error: type[Exception]) -> None:
    fits = Map("bitwise_or", (sizes.compare("equal", size, wanted), sizes.compare("equal", size, 1)))
    require(fits, error, message)


def broadcasting(shape: Shape, target: Shape) -> IndexMap:
    message = (
        f"could not broadcast an array from shape {guards.shown(shape)} into shape {guards.shown(target)}"
    )
    added = len(target) - len(shape)
    if added < 0:
        raise ValueError(message)
    axes = sym.axes_for(target)
    places = zip(shape, target[added:], axes[added:], strict=True)
    return IndexMap(axes, tuple(_source_place(size, wanted, i, message) for size, wanted, i in places))


def _source_place(size: Int, wanted: Int, place: Int, message: str) -> Int:
    if size == 1:
        return 0
    if size == wanted or guards.presume_equal(size, wanted):
        return place
    if guards.presume_equal(size, 1):
        return 0
    if _may_be_one(size):
        _require_stretchable(size, wanted, message, ValueError)
    else:
        sizes.same_size(size, wanted, message)
    if guards.proved(size - wanted):
        return place
    last = size - 1 if guards.proved(size - 1) else sizes.after_checks(sym.maximum(size - 1, 0), 0, size - 1)
    return sym.minimum(place, last)
