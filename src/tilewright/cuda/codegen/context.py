"""What is known while one kernel is written."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tilewright.cuda.codegen.placement import Placement
from tilewright.cuda.codegen.writer import Writer
from tilewright.ir.buffers import Buffer
from tilewright.ir.expressions import Element, Failure
from tilewright.ir.symbolic import Var


@dataclass
class Context:
    """`names` has each variable, each buffer's address, and each register that has been written.

    Buffers that are `by_value` are named by their one element. Once the kernel `may_have_failed`, it
    touches memory only if `ok`. `describe` names a tensor descriptor for an element and a box, if it can,
    and tells which dimensions it has.
    """

    writer: Writer
    number_of: Callable[[Failure], int]
    describe: Callable[[Element, tuple[int, ...]], tuple[str, tuple[int, ...]] | None]
    is_fast: bool
    placement: Placement = field(default_factory=lambda: Placement(set(), {}))
    names: dict[Var | Buffer, str] = field(default_factory=dict)
    by_value: set[Buffer] = field(default_factory=set)
    may_have_failed: bool = False
    # Since the last barrier.
    read: set[Buffer] = field(default_factory=set)
    written: set[Buffer] = field(default_factory=set)

    def lanes(self, count: int) -> str:
        key = "lanes", count
        if key not in self.writer.known:
            self.writer.known[key] = self.writer.define(f"lanes{count}", f"tl.arange(0, {count})")
        return str(self.writer.known[key])

    def touch(self, buffer: Buffer, writes: bool) -> None:
        """Triton may give an element to any thread, so accesses that conflict need a barrier between them."""
        if buffer in self.written or (writes and buffer in self.read):
            self.barrier()
        (self.written if writes else self.read).add(buffer)

    def barrier(self) -> None:
        self.writer.line("tl.debug_barrier()")
        self.read, self.written = set(), set()

    def fail_if(self, condition: str, failure: Failure) -> None:
        failed = self.writer.define("failed", f"ok & {condition}")
        with self.writer.block(f"if {failed}"):
            self.writer.line(f"fail(state, report, {self.number_of(failure)})")
        self.writer.line(f"ok = ok & ~{failed}")
        self.may_have_failed = True
