"""Each kind of assignment in Triton."""

from collections.abc import Callable

from tilewright.cuda.codegen import operators
from tilewright.cuda.codegen.context import Context
from tilewright.cuda.codegen.contractions import dot
from tilewright.cuda.codegen.frame import Frame
from tilewright.cuda.codegen.tensors import Tensor
from tilewright.cuda.lowering.scatters import ATOMIC_REDUCERS, is_atomic
from tilewright.ir import dtypes
from tilewright.ir import expressions as ex
from tilewright.ir import symbolic as sym
from tilewright.ir.statements import Assign
from tilewright.ir.symbolic import Var


class Assignment(Frame):
    """With `keeps_rest`, a register's lanes past the statement's edge keep what they held."""

    def __init__(self, context: Context, stage: Assign, keeps_rest: bool) -> None:
        super().__init__(context, stage)
        self._stage, self._keeps_rest = stage, keeps_rest

    def write(self) -> None:
        stage, context = self._stage, self.context
        kinds: dict[str, Callable[[], None]] = {
            "map": self._map,
            "reduce": self._reduce,
            "contract": self._contract if self.context.placement.shapes[stage].is_dot else self._reduce,
            "scan": self._scan,
            "scatter": self._scatter_atomically if is_atomic(stage) else self._scatter_in_order,
        }
        # A barrier for earlier statements goes ahead of any loop, which may not run.
        if stage.target.buffer in context.read or any(e.buffer in context.written for e in stage.accesses):
            context.barrier()
        read, written = set(context.read), set(context.written)
        with self.opened([variable for variable in self.lanes if variable in stage.axes]) as self._starts:
            kinds[stage.kind]()
        if self.is_chunked(stage.variables):
            context.read, context.written = context.read | read, context.written | written

    def _put(self, value: Tensor) -> None:
        target, names = self._stage.target, self.context.names
        if target.buffer not in self.context.placement.registers:
            self.store(target, value)
            return
        if self._keeps_rest and (inside := self.within(target.free)):
            value = self.combined("tl.where({}, {}, {})", inside, value, self.load(target))
        axes = [entry for entry in target.index if isinstance(entry, Var) and self.lanes[entry] > 1]
        name = names.get(target.buffer) or self.writer.name(target.buffer.name)
        self.writer.code(f"{name} = {self.spread(value, axes).text}")
        names[target.buffer] = name

    def _map(self) -> None:
        value, axes = self._stage.value, self.axes(self._stage.axes)
        match value, self._stage.target.buffer in self.context.placement.registers:
            case ex.Constant() as constant, True:
                self._put(Tensor(operators.literal(constant, shape=self.shape(axes)), axes))
            case ex.Element() as element, True:
                self._put(self.unnamed_load(element))
            case _:
                self._put(self.value(value))

    def _identity(self, axes: tuple[Var, ...] = (), operator: str = "") -> Tensor:
        return Tensor(operators.literal(self._stage.neutral, operator, self.shape(axes)), axes)

    def _combine(self, left: Tensor, right: Tensor) -> Tensor:
        """A scatter's values may be 16-bit floats, which compute in float32."""
        wide = dtypes.computed_as(dtype := self._stage.value.dtype)
        operands = (operators.cast(place, dtype, wide) for place in ("{0}", "{1}"))
        total = operators.template(self._stage.reducer or "", wide, 2).format(*operands)
        return self.combined(operators.cast(total, wide, dtype), left, right)

    @property
    def _combiner(self) -> str:
        return operators.combiner(self._stage.reducer or "", self._stage.value.dtype)

    def _terms(self) -> Tensor:
        """The value in every lane of what is reduced, with nothing from those past the edge."""
        value = self.value(self._stage.value)
        if inside := self.within(self._stage.over):
            value = self.combined("tl.where({}, {}, {})", inside, value, self._identity(operator="where"))
        return self.spread(value, self.axes(value.axes + self._stage.over))

    def _resumed(self, total: Tensor) -> Tensor:
        stage = self._stage
        if sym.at_most(stage.resume, 0):
            return total
        both = self._combine(self.load(stage.target), total)
        if sym.at_most(1, stage.resume):
            return both
        return self.combined("tl.where({} > 0, {}, {})", self.integer(stage.resume), both, total)

    def _reduce(self) -> None:
        stage = self._stage
        over = [variable for variable in self.lanes if variable in stage.over]
        is_chunked = self.is_chunked(over)
        if is_chunked:  # Each lane keeps its own total, and they are combined once.
            totals = self.named("totals", self._identity(self.axes(stage.value.free | set(over))))
        with self.opened(over):
            if is_chunked:
                self.writer.code(f"{totals.text} = {self._combine(totals, self._terms()).text}")
            else:
                totals = self._terms()
        self._put(self._resumed(self.reduced(totals, over, self._combiner)))

    def _contract(self) -> None:
        stage = self._stage
        if sym.at_most(1, stage.resume):
            self._put(dot(self, stage, self._starts, self.load(stage.target)))
        else:
            self._put(self._resumed(dot(self, stage, self._starts, None)))

    def _scan(self) -> None:
        stage = self._stage
        (along,) = stage.over
        carry = None
        if self.is_chunked(stage.over):
            carry = self.named("carry", self._identity(self.axes(stage.value.free - {along})))
        with self.opened(stage.over):
            running = self._terms()
            if along in running.axes:
                place = running.axes.index(along)
                running = running._replace(
                    text=f"tl.associative_scan({running.text}, {place}, {self._combiner})"
                )
            if carry:
                running, count = self.named("running", self._combine(carry, running)), self.lanes[along]
                last = running
                if count > 1:
                    is_last = Tensor(f"({self.context.lanes(count)} == {count - 1})", (along,))
                    last = self.combined("tl.where({}, {}, {})", is_last, running, self._identity())
                total = self.spread(self.reduced(last, stage.over, self._combiner), carry.axes)
                self.writer.code(f"{carry.text} = {total.text}")
            self._put(running)

    def _scatter_atomically(self) -> None:
        stage = self._stage
        with self.opened(stage.over):
            value = self.spread(self.value(stage.value), self.axes(stage.variables))
            function = f"atomic_{ATOMIC_REDUCERS[stage.reducer or '']}"
            self.store(stage.target, value, self.within(stage.variables), function)

    def _scatter_in_order(self) -> None:
        """The points of a chunk that hit one element are told apart by comparing them all in pairs."""
        stage, writer = self._stage, self.writer
        with self.opened(stage.over):
            value, inside = self.value(stage.value), self.within(stage.variables)
            rivals = self._rivals(">" if stage.reducer is None else "<")
            if stage.reducer is None:
                self.store(stage.target, value, self.all_of([inside, self.combined("({} == 0)", rivals)]))
            else:
                value, turn = self.named("value", value), writer.name("turn")
                last = self.reduced(rivals, rivals.axes, "maximum").text
                with writer.block(f"for {turn} in range({last} + 1)"):
                    is_due = self.combined(f"({{}} == {turn})", rivals)
                    total = self._combine(self.load(stage.target), value)
                    self.store(stage.target, total, self.all_of([inside, is_due]))
                    self.context.barrier()
            if self.is_chunked(stage.over):
                self.context.barrier()

    def _rivals(self, comparison: str) -> Tensor:
        """For each point, how many earlier or later ones of its chunk hit the same element."""
        stage, point = self._stage, self._stage.over[-1]
        if (count := self.lanes[point]) == 1:
            return Tensor("tl.full((), 0, tl.int32)")
        key = sym.split(stage.target.address, [point])[1]
        address = self.sized(key, True) if key == 0 else self.integer(key)
        keys, lanes = self.named("keys", self.spread(address, [point])).text, self.context.lanes(count)
        same = f"({keys}[None, :] == {keys}[:, None]) & ({lanes}[None, :] {comparison} {lanes}[:, None])"
        if inside := self.within([point]):
            same += f" & {inside.text}[None, :] & {inside.text}[:, None]"
        return self.named("rivals", Tensor(f"tl.reduce(({same}).to(tl.int32), 1, add)", (point,)))
