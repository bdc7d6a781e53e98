"""The collectives. Each is NumPy around one exchange, which runs at once or becomes a node of the trace."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilewright.composites import checks, sizes
from tilewright.frontend.diagnostics import compile_error, perform
from tilewright.frontend.flow.session import current_session
from tilewright.frontend.integers import unwrap, wrap
from tilewright.frontend.operands import as_array, supported
from tilewright.frontend.trace import current_trace
from tilewright.frontend.tracer import Tracer
from tilewright.ir import dtypes
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.collectives import Collective
from tilewright.ir.symbolic import Int
from tilewright.ir.tensor import Input, Shape
from tilewright.transport import network
from tilewright.transport.flights import Flights
from tilewright.transport.messages import Exchange, Message

REDUCERS = {"sum": "add", "mean": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
# Both gloo and NCCL reduce these.
_REDUCIBLE = (dtypes.I8, dtypes.U8, dtypes.I32, dtypes.I64, dtypes.F32, dtypes.F64)
BAD_SPLITS = "the splits of all_to_all can't be negative, and must add up to the length of the array"


def all_reduce(x: Any, op: str = "sum", group: Any = None) -> Any:
    """The element-wise "sum", "mean", "prod", "max" or "min" of every rank's `x`, in the dtype of `x`.

    `group` is a process group of torch.distributed, and by default holds all ranks.
    """
    return _run(lambda array, among: _reduced(array, op, among, scatters=False), x, group)


def all_gather(x: Any, axis: int = 0, group: Any = None) -> Any:
    """Every rank's `x`, concatenated along `axis` in the order of the ranks."""

    def gather(array: Any, among: tuple[str, int]) -> Any:
        place = normalize_axis_index(operator.index(axis), array.ndim)
        return joined(exchanged(array, Exchange("all_gather", *among)), place)

    return _run(gather, x, group)


def reduce_scatter(x: Any, op: str = "sum", axis: int = 0, group: Any = None) -> Any:
    """This rank's share of `all_reduce(x, op)`, which is split evenly along `axis`."""

    def scatter(array: Any, among: tuple[str, int]) -> Any:
        place = normalize_axis_index(operator.index(axis), array.ndim)
        return _reduced(in_blocks(array, place, among[1]), op, among, scatters=True)

    return _run(scatter, x, group)


def all_to_all(x: Any, splits: Any = None, group: Any = None) -> Any:
    """Sends a run of the rows of `x` to each rank, and concatenates the runs that arrive.

    `splits` has the length of each run, and may be computed. Without it, they are all as long.
    """

    def trade(array: Any, among: tuple[str, int]) -> Any:
        exchange = Exchange("all_to_all", *among)
        normalize_axis_index(0, array.ndim)
        if splits is None:
            return joined(exchanged(in_blocks(array, 0, exchange.ranks), exchange), 0)
        counts = _checked_splits(_array(splits), array.shape[0], exchange.ranks)
        arriving, rows = exchanged(counts, exchange), unwrap(array.shape[0])
        sent = tuple(_size(count, rows, rows // exchange.ranks) for count in counts)
        received = tuple(_size(count, sym.LARGEST_SIZE - 1, rows // exchange.ranks) for count in arriving)
        return exchanged(array, exchange, sent, received, _size(arriving.sum(), sym.LARGEST_SIZE - 1, rows))

    return _run(trade, x, group)


def _run(collective: Callable[[Any, tuple[str, int]], Any], x: Any, group: Any) -> Any:
    if current_trace.get() is None:
        return collective(_array(x), network.identify(group))
    if (session := current_session()).open_tunable_trips:
        raise compile_error(
            "ranks that are tuned differently would repeat this collective differently. Give tw.tiles a size"
        )
    among = perform(session.boundary.watched, network.identify, group, "the process group")
    return perform(lambda: collective(_array(x), among))


def _array(x: Any) -> Any:
    """In a trace even a constant is traced, as the other ranks' values arrive only when the program runs."""
    if current_trace.get() is not None:
        return as_array(x)
    array = np.asarray(x)
    return array.astype(supported(array.dtype.newbyteorder("=")), copy=False)


def _size(count: Any, most: Int, hint: Int) -> Int:
    return sizes.read(count.node, 0, most + 1, sym.typical(hint)) if isinstance(count, Tracer) else int(count)


def _checked_splits(splits: Any, rows: Any, ranks: int) -> Any:
    if splits.dtype.kind not in "iu":
        raise TypeError(f"the splits of all_to_all must be integers, not {splits.dtype}")
    message = f"all_to_all needs one split for each of the {ranks} ranks"
    sizes.same_shape([tuple(map(unwrap, splits.shape)), (ranks,)], message)
    counts = splits.astype(np.int64).reshape(ranks)
    valid = ((counts >= 0) & (counts <= rows)).all() & (counts.sum() == rows)
    if isinstance(valid, Tracer):
        checks.require(valid.node, ValueError, BAD_SPLITS)
    elif not valid:
        raise ValueError(BAD_SPLITS)
    return counts


def in_blocks(x: Any, axis: int, ranks: int) -> Any:
    """`x` split evenly along `axis`, with a first dimension that counts the parts."""
    length = unwrap(x.shape[axis])
    message = f"the size of axis {axis} must be a multiple of the number of ranks, {ranks}"
    sizes.same_size(length, length // ranks * ranks, message)
    parts = x.reshape(*x.shape[:axis], ranks, wrap(length // ranks), *x.shape[axis + 1 :])
    return np.moveaxis(parts, axis, 0)


def joined(blocks: Any, axis: int) -> Any:
    """The inverse of `in_blocks`."""
    ranks, *shape = blocks.shape
    shape[axis] *= ranks
    return np.moveaxis(blocks, 0, axis).reshape(shape)


def _reduced(x: Any, op: str, among: tuple[str, int], scatters: bool) -> Any:
    if not isinstance(op, str) or op not in REDUCERS:
        raise ValueError(f"op must be one of {', '.join(map(repr, REDUCERS))}, not {op!r}")
    is_float, reducer, wide = dtypes.is_float(x.dtype), REDUCERS[op], dtypes.computed_as(x.dtype)
    if op == "mean" and not is_float:
        raise TypeError(f"a mean across ranks needs floats, not {x.dtype}. Convert them with astype")
    with np.errstate(all="ignore"):
        # The networks' own maxima and minima lose NaN.
        if wide in _REDUCIBLE and not (is_float and op in ("max", "min")):
            exchange = Exchange("reduce_scatter" if scatters else "all_reduce", *among, reducer)
            total = exchanged(x.astype(wide, copy=False), exchange)
        else:
            blocks = exchanged(x, Exchange("all_to_all" if scatters else "all_gather", *among))
            total = getattr(np, reducer).reduce(blocks, 0, wide)
        return (total / among[1] if op == "mean" else total).astype(x.dtype, copy=False)[()]


def exchanged(x: Any, exchange: Exchange, sent: Shape = (), received: Shape = (), length: Int = 0) -> Any:
    """The value of a `Collective`."""
    if isinstance(x, Tracer):
        checks.record(node := Collective(x.node, exchange, sent, received, length))
        return Tracer.fresh(node)
    node = Collective(Input(Buffer("x", "argument", x.dtype, x.shape)), exchange, sent, received, length)
    message = Message.of(exchange, x.dtype, tuple(map(sym.static, node.counts)))
    given = np.array(x, order="C", copy=exchange.is_in_place or None)
    result = given if exchange.is_in_place else np.empty(tuple(map(sym.static, node.shape)), x.dtype)
    with Flights() as flights:
        flights.start(None, message, given.ctypes.data, result.ctypes.data)
        flights.finish(None)
    return result
