"""Chooses each assignment's loop order and vector variable, and merges neighbours into one pass.

Two kinds of assignment stay outside nests, for the shared routines: contractions, and plain
copies that transpose, whose last two axes are the source's contiguous one and then the target's.
"""

from collections.abc import Collection, Iterable, Iterator

from tilewright.cpu.routines import sorting
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Expr
from tilewright.ir.statements import Assign, Compound, Loop, Nest, Statement, assignments, buffers_of, depends
from tilewright.ir.symbolic import Int, Var
from tilewright.machine import Machine
from tilewright.passes import access, matrix, staging
from tilewright.passes.costs.arithmetic import HORIZONTAL_OVERHEAD, TRANSPOSE

LARGEST_NEST = 6
FARTHEST_MERGE = 4
# A transposition moves at least this many rows and columns at once.
SHORTEST_TURNED = 4
# A last axis up to this long is written out, and vectors run along the axis before it.
MOST_CHANNELS = 4


def form_nests(body: Iterable[Statement], machine: Machine) -> tuple[Statement, ...]:
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Compound):
            result.append(statement.replace(body=form_nests(statement.body, machine)))
        elif isinstance(statement, Assign) and statement.kind == "sort":
            result.append(_sort_rows(statement, machine))
        elif isinstance(statement, Assign) and statement.kind != "contract":
            for step in _steps(statement, machine):
                _place(step, result)
        else:
            result.append(statement)
    return tuple(result)


def _place(step: Statement, earlier: list[Statement]) -> None:
    """Adds the step to the latest nest that it can join, passing over what it doesn't depend on."""
    for place in reversed(range(max(0, len(earlier) - FARTHEST_MERGE), len(earlier))):
        other = earlier[place]
        if both := _merged(other, step):
            shares = not set(buffers_of([other])).isdisjoint(buffers_of([step]))
            if shares or place == len(earlier) - 1:
                earlier[place] = both
                return
        pairs = ((later, before) for later in assignments([step]) for before in assignments([other]))
        if not isinstance(other, Assign | Nest) or any(depends(*pair) for pair in pairs):
            break
    earlier.append(step)


def _steps(stage: Assign, machine: Machine) -> Iterator[Statement]:
    if not stage.variables:
        yield Nest((), (stage,))
        return
    if channels := _channels(stage, machine):
        yield from (step for channel in channels for step in _steps(channel, machine))
        return
    order, vector = access.memory_order(stage), vector_variable(stage, machine)
    crossing = [load for load in stage.loads if _is_worth_turning(load, stage, vector, machine)]
    if (
        stage.kind == "map"
        and crossing == [stage.value]
        and len(_run(crossing[0], stage, vector)) == 1
        and (direct := _transposition(stage, vector, machine))
    ):
        yield direct
        return
    staged: dict[Expr, Expr] = {}
    for load in crossing:
        staged[load], copy = _turned(load, stage, vector)
        yield _transposition(copy, vector, machine) or stage
    if staged:
        stage = stage.replace(value=ex.Rewriter(rule=lambda expr: staged.get(expr, expr))(stage.value))
    if stage.kind == "scatter" or vector in stage.over:
        order = (
            *(v for v in order if v in stage.axes),
            *(stage.over if stage.kind == "scatter" else (v for v in order if v in stage.over)),
        )
    elif stage.reduces and any(
        vector in load.free and _has_far_rows(load, stage, machine) for load in stage.loads
    ):
        # Down the columns of a wide matrix, a few rows at a time.
        step, part = staging.in_chunks(stage, matrix.STREAMED_ROWS)
        if step is not None:
            renamed = [part.over[0] if variable is stage.over[0] else variable for variable in order]
            yield Loop(step, 0, step.size, (Nest(tuple(staging.innermost(renamed, vector)), (part,)),))
            return
    yield Nest(tuple(staging.innermost(order, vector)), (stage,))


def _has_far_rows(load: Element, reduction: Assign, machine: Machine) -> bool:
    """Rows that an index picks are prefetched, which is enough while a cache holds them."""
    is_near = bool(load.children) and load.buffer.typical_bytes <= access.bypassing_bytes(machine)
    return load.buffer.space != "local" and not is_near and matrix.is_scattered(load, reduction)


def _channels(stage: Assign, machine: Machine) -> list[Assign]:
    """A map to interleaved data as one stage for each channel, unless its arrays are all one run anyway."""
    short = access.contiguous_variable(stage.target, stage.axes)
    if stage.kind != "map" or short is None or short.size not in range(2, MOST_CHANNELS + 1):
        return []
    long = next((v for v in stage.axes if stage.target.step(v) == short.size), None)
    if long is None or access.points([long]) < 2 * access.lanes(stage, machine):
        return []
    steps = [(load.step(long), load.step(short)) for load in stage.loads]
    is_dense = all(along in range(-MOST_CHANNELS, MOST_CHANNELS + 1) for along, _ in steps)
    is_one_run = all(pair in ((short.size, 1), (0, 0)) for pair in steps)
    if is_one_run or not is_dense or any(load.children for load in stage.accesses):
        return []
    return [stage.reindexed({short: place}, {short: ()}) for place in range(sym.static(short.size))]


def _sort_rows(stage: Assign, machine: Machine) -> Statement:
    """One row at a time, from keys in a local that also has room for the routine's own work."""
    place, term = stage.over
    dtype, location = stage.value.dtype, stage.location
    room = (size := access.padded(term.size)) + 1 + sorting.scratch_elements(size) * (8 // dtype.itemsize)
    keys = Element(Buffer("keys", "local", dtype, (room,), (1,)), (term,))
    found = stage.target
    if found.step(place) != 1:
        found = staging.local("positions", found.dtype, [place], stage)
    body: tuple[Statement, ...] = (
        *_steps(Assign(keys, stage.value, (term,), location=location), machine),
        stage.replace(target=found, value=keys, axes=()),
        *(
            _steps(Assign(stage.target, found, (place,), location=location), machine)
            if found is not stage.target
            else ()
        ),
    )
    for variable in reversed(stage.axes or [Var("once", 1)]):
        body = (Loop(variable, 0, variable.size, body),)
    return body[0]


def vector_variable(stage: Assign, machine: Machine, movable: Collection[Element] = ()) -> Var:
    """What the stage's vectors are best run along, if the `movable` loads can have any layout."""
    order = reversed(access.memory_order(stage))
    return min(order, key=lambda variable: _cycles_per_point(stage, variable, machine, movable))


def _cycles_per_point(stage: Assign, variable: Var, machine: Machine, movable: Collection[Element]) -> float:
    """A rough price for running the stage's vectors along `variable`."""
    lanes = access.lanes(stage, machine)
    if stage.kind in ("scan", "scatter") and variable in stage.over:
        if variable is not stage.over[-1]:
            return float("inf")
        lanes = 1
    extent = access.points([variable])
    cycles = ex.cost([stage.value], variable) / machine.vector_operations_per_cycle
    for element in stage.accesses:
        step = _stride_within(element, variable, lanes)
        if step <= 1 or element in movable:
            cycles += min(step, 1) / 2
        elif element is not stage.target and _is_worth_turning(element, stage, variable, machine):
            cycles += TRANSPOSE
        else:
            cycles += min(lanes, extent) * (2 if element is stage.target else 1) / (2 if step <= 4 else 1)
    row = HORIZONTAL_OVERHEAD if stage.reduces and variable in stage.over else 1
    return (-(-extent // lanes) * (cycles + 0.5) + row) / extent


def _stride_within(element: Element, variable: Var, lanes: int) -> float:
    """The stride between the lanes of one vector, which may be regular even if that between vectors isn't."""
    if (step := access.stride(element, variable)) < float("inf"):
        return step
    lane = Var("lane", lanes)
    return access.stride(element.substituted({variable: Var("vector", variable.size) * lanes + lane}), lane)


def _is_worth_turning(load: Element, stage: Assign, vector: Var, machine: Machine) -> bool:
    """Whether to transpose the load's tile, so that it is contiguous along `vector`."""
    if (
        not 4 < access.stride(load, vector) < float("inf")
        or load.children
        or not staging.is_linear(load, stage.variables)
    ):
        return False
    run = _run(load, stage, vector)
    if (
        min(access.points(run), access.points([vector])) < SHORTEST_TURNED
        or load.buffer is stage.target.buffer
    ):
        return False
    size = access.points(load.free.intersection(stage.variables)) * load.dtype.itemsize
    return (load is stage.value and len(run) == 1) or size <= 8 * machine.largest_private.size


def _run(load: Element, stage: Assign, vector: Var) -> list[Var]:
    """The contiguous variable. If it is short, as a filter's taps are, those that continue it come first."""
    run: list[Var] = []
    while isinstance(length := sym.product(v.size for v in run), int) and length < SHORTEST_TURNED**2:
        outer = [v for v in stage.variables if v is not vector and v not in run and load.step(v) == length]
        if not outer or (len(run) == 1 and length % SHORTEST_TURNED == 0):
            break
        run.insert(0, outer[0])
    return run


def _turned(load: Element, stage: Assign, vector: Var) -> tuple[Element, Assign]:
    """The load's place in a local that is contiguous along `vector`, and the copy that fills that."""
    run = _run(load, stage, vector)
    others = (v for v in access.memory_order(stage) if v in load.free and v not in (*run, vector))
    turned = staging.local("turned", load.dtype, [*others, *run, vector], stage)
    whole = Var(run[-1].name, sym.product(v.size for v in run))
    places: dict[Var, Int] = {}
    rest: Int = whole
    for variable in reversed(run[1:]):
        rest, places[variable] = rest // variable.size, rest % variable.size
    flat = {run[0]: (whole,)} | dict.fromkeys(run[1:], ())
    return turned, staging.copy(turned, load, stage).reindexed(places | {run[0]: rest}, flat)


def _transposition(copy: Assign, vector: Var, machine: Machine) -> Statement | None:
    assert isinstance(copy.value, Element)
    across = access.contiguous_variable(copy.value, copy.axes)
    assert across is not None
    if staging.is_linear(copy.target, copy.axes) and copy.target.step(vector) == 1:
        return copy.replace(axes=tuple(staging.innermost(staging.innermost(copy.axes, across), vector)))
    # Into packed panels, one at a time.
    width = machine.panel(copy.value.dtype)
    panel = Var("p", sym.ceil_divide(vector.size, width))
    column = Var(
        vector.name,
        width
        if sym.known_divisor(vector.size) % width == 0
        else sym.minimum(width, vector.size - panel * width),
    )
    part = copy.reindexed({vector: panel * width + column}, {vector: (column,)})
    if (
        copy.target.buffer.space == "local"
        and staging.is_linear(part.target, part.axes)
        and part.target.step(column) == 1
    ):
        return Loop(
            panel,
            0,
            panel.size,
            (part.replace(axes=tuple(staging.innermost(staging.innermost(part.axes, across), column))),),
        )
    return None


def _merged(first: Statement, second: Statement) -> Nest | None:
    """One nest, if the two cover the same points and pass values on only within a point."""
    if not isinstance(first, Nest) or not isinstance(second, Nest):
        return None
    if [variable.size for variable in first.order] != [variable.size for variable in second.order]:
        return None
    renaming = dict(zip(second.order, first.order, strict=True))
    (stage,) = second.body
    stage = stage.reindexed(renaming, {old: (new,) for old, new in renaming.items()})
    is_next_channel = _are_other_channels(first.body[-1].target, stage.target)
    if len(first.body) >= LARGEST_NEST + (MOST_CHANNELS - 1) * is_next_channel:
        return None
    for earlier in first.body:
        # A scan along the vector would take the others down to one lane.
        if not _scatters_as_it_scans(first, stage) and any(
            s.kind == "scatter" or (s.kind == "scan" and first.order[-1] in s.over) for s in (earlier, stage)
        ):
            return None
        # A walk down columns would spoil the other's walk along the rows of a large array.
        for walker, other in ((earlier, stage), (stage, earlier)):
            is_large = other.target.buffer.space != "local" and other.kind == "map"
            if is_large and walker.over and first.order[-1] not in walker.over:
                return None
        if earlier.over and stage.over and set(earlier.over) != set(stage.over):
            return None
        for writer, other in ((earlier, stage), (stage, earlier)):
            shared = [element for element in other.accesses if element.buffer is writer.target.buffer]
            shared = [element for element in shared if not _are_other_channels(element, writer.target)]
            if shared and (writer.reduces or any(element is not writer.target for element in shared)):
                return None
    return Nest(first.order, (*first.body, stage))


def _are_other_channels(left: Element, right: Element) -> bool:
    """Whether the two differ at any two points, as `x[2 * i]` and `x[2 * j + 1]` do."""
    for a, b in zip(left.index, right.index, strict=True) if left.buffer is right.buffer else ():
        if isinstance(apart := a - b, int) and apart:
            moving = a - sym.terms(a).get((), 0)
            if moving == 0 or apart % sym.known_divisor(moving):
                return True
    return False


def _scatters_as_it_scans(nest: Nest, stage: Assign) -> bool:
    """Both take a point at a time anyway, and in one pass the running results need no memory."""
    scan = nest.body[-1]
    is_pair = len(nest.body) == 1 and (scan.kind, stage.kind) == ("scan", "scatter") and scan.resume == 0
    return is_pair and scan.over == stage.over == nest.order and stage.target.buffer not in buffers_of([nest])
