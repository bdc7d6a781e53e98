"""Gives a local to each tile of global memory that a block uses more than once.

It is then loaded or stored once, and threads need no barrier to see each other's values.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tilewright.cuda.lowering.windows import Window, starts_afresh, window_of
from tilewright.cuda.sizes import LARGEST_FACTOR, LARGEST_TILE, padded_points
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element
from tilewright.ir.statements import Assign, Compound, Loop, Statement, transform, walk, written_by


def promote(body: Sequence[Statement], is_only_tile: bool) -> tuple[Statement, ...]:
    """Tiles of the whole body come first, and then those of the bodies inside it."""
    places: dict[Window, list[int]] = defaultdict(list)
    gains = Counter[Window]()
    windows: dict[Buffer, set[Window | None]] = defaultdict(set)
    for place, outer in enumerate(body):
        for window, buffer, gain in _uses(outer):
            windows[buffer].add(window)
            if window:
                places[window].append(place)
                gains[window] += gain

    written, bound = written_by(body), [{v for s in walk([outer]) for v in s.binds} for outer in body]
    before: dict[int, list[Statement]] = defaultdict(list)
    after: dict[int, list[Statement]] = defaultdict(list)
    locals: dict[Window, Buffer] = {}
    for window, used in places.items():
        buffer = window.buffer
        if gains[window] < 2 or padded_points(window.sizes) > LARGEST_TILE:
            continue
        first, last = used[0], used[-1]
        is_settled = all(window.free.isdisjoint(variables) for variables in bound[first:])
        is_alone = buffer not in written or len(windows[buffer]) == 1
        # Storing what the block might not have written could undo another tile's write.
        is_alone &= (
            buffer not in written or is_only_tile or buffer in written_by(filter(_surely_touches, body))
        )
        if not (is_settled and is_alone and (window.is_inside or _surely_touches(body[first]))):
            continue
        shape = tuple(max(0, sym.most(size)) for size in window.sizes)
        local = locals[window] = Buffer(
            f"{buffer.name}_tile", "local", buffer.dtype, shape, is_split=buffer.is_split
        )
        if not (buffer in written and starts_afresh(buffer, body)):
            before[_run_end(body, first, -1) if window.is_inside else first].append(
                _copy(window, local, True)
            )
        if buffer in written:
            after[_run_end(body, last, 1)].append(_copy(window, local, False))

    def onto_locals(statement: Statement) -> list[Statement]:
        def move(element: Element) -> Element:
            if (window := window_of(element, statement)) is None or window not in locals:
                return element
            index = (entry - start for entry, start in zip(element.index, window.starts, strict=True))
            return Element(locals[window], tuple(index))

        return [statement.relocated(move)]

    result: list[Statement] = []
    for place, outer in enumerate(transform(body, onto_locals) if locals else body):
        inside_done = (
            outer.replace(body=promote(outer.body, is_only_tile)) if isinstance(outer, Compound) else outer
        )
        result += *before[place], inside_done, *after[place]
    return tuple(result)


def _uses(outer: Statement) -> Iterator[tuple[Window | None, Buffer, int]]:
    """Each access to a parameter, and how many uses of a local it would count as."""
    in_loop = {s for loop in walk([outer]) if isinstance(loop, Loop) for s in walk(loop.body)}
    for statement in walk([outer]):
        for element in (element for element in statement.accesses if element.buffer.space == "parameter"):
            window, gain = window_of(element, statement), 1 + (statement in in_loop)
            match statement:
                case Assign(target, kind="scatter") if element is target:
                    window = None
                case Assign(target, kind="contract") if window and element is not target:
                    # A factor is best left to the tensor cores' pipeline, unless a loop keeps it.
                    gain *= statement in in_loop and padded_points(window.sizes) <= LARGEST_FACTOR
            yield window, element.buffer, gain


def _surely_touches(statement: Statement) -> bool:
    """Whether it makes every access that it holds."""
    return isinstance(statement, Assign) and all(sym.at_most(1, v.size) for v in statement.variables)


def _run_end(body: Sequence[Statement], place: int, step: int) -> int:
    """The end of the plain assignments next to this one. Loads that start together wait together."""
    while 0 <= place + step < len(body):
        if not isinstance(other := body[place + step], Assign) or other.kind == "contract":
            break
        place += step
    return place


def _copy(window: Window, local: Buffer, is_load: bool) -> Assign:
    index = sym.axes_for(window.sizes)
    far = Element(window.buffer, tuple(start + i for start, i in zip(window.starts, index, strict=True)))
    ends = (Element(local, index), far)
    return Assign(*(ends if is_load else ends[::-1]), sym.variables(index))
