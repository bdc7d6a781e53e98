"""Which variables matter after each statement. Loops and branches carry only those."""

import ast
import functools
from collections.abc import Sequence
from typing import NamedTuple

from tilewright.frontend.syntax import trees
from tilewright.frontend.syntax.trees import Names, assigned, read

NONE: Names = frozenset()


class Live(NamedTuple):
    """The variables that are read before they are assigned, for each way out of a statement."""

    onward: Names = NONE
    at_continue: Names = NONE
    at_break: Names = NONE
    at_return: Names = NONE

    def including(self, names: Names) -> "Live":
        return Live(*(own | names for own in self))


def _effects(statement: ast.stmt) -> tuple[Names, Names]:
    """What a simple statement surely assigns, and what it may read. A walrus may be skipped."""
    walruses = (node for node in trees.within_scope(statement) if isinstance(node, ast.NamedExpr))
    return assigned(statement) - assigned(*walruses), read(statement)


class Liveness:
    """The analysis of one function's body.

    `after` has every statement. `in_loop` has the ways out of a loop's body, where `onward` stands for the
    loop running out; `at_trip` is what a trip needs at its start, and `at_start` what the function does.
    """

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Live] = {}
        self.in_loop: dict[ast.stmt, Live] = {}
        self.at_trip: dict[ast.stmt, Names] = {}
        self._closures = {closure: read(closure) for closure in trees.closures(*body)}
        self._if_raised, self._is_rehearsal = NONE, False
        self._effects = functools.cache(_effects)  # Each loop around a statement passes over it again.
        self.at_start = self._block(body, Live())

    def captured(self, outside: Sequence[ast.stmt] = ()) -> Names:
        """What closures may read at any time. Those made in a traced statement can't outlive it."""
        inner = trees.closures(*outside) if self._closures else ()
        return NONE.union(*(names for closure, names in self._closures.items() if closure not in inner))

    def _block(self, block: Sequence[ast.stmt], live: Live) -> Names:
        for statement in reversed(block):
            live = self.after[statement] = live.including(self._if_raised)
            live = live._replace(onward=self._before(statement, live))
        return live.onward | self._if_raised

    def _before(self, statement: ast.stmt, live: Live) -> Names:
        match statement:
            case ast.Continue():
                return live.at_continue
            case ast.Break():
                return live.at_break
            case ast.Return() | ast.Raise():
                return live.at_return | read(statement)
            case ast.If(test, body, orelse):
                return read(test) | self._block(body, live) | self._block(orelse, live)
            case ast.For() | ast.While():
                return self._loop(statement, live)
            case ast.With(items, body):
                return (self._block(body, live) - assigned(*items)).union(*map(read, items))
            case ast.Try() | ast.TryStar():
                return self._try(statement, live)
            case ast.Match(_, cases):
                return live.onward.union(read(statement), *(self._block(case.body, live) for case in cases))
            case ast.AnnAssign(value=None):
                return live.onward
        overwritten, used = self._effects(statement)
        return (live.onward - overwritten) | used

    def _loop(self, loop: ast.For | ast.While, live: Live) -> Names:
        exhausted = self._block(loop.orelse, live)
        header = loop.target if isinstance(loop, ast.For) else loop.test
        is_endless = isinstance(header, ast.Constant) and header.value
        head = read(header) | (NONE if is_endless else exhausted)
        # What a trip needs of the one before it shows in a rehearsal, and a second pass records it.
        # Inside another loop's rehearsal nothing is recorded for good, which keeps deep nests quick.
        for is_rehearsal in (True,) if self._is_rehearsal else (True, False):
            self._is_rehearsal = is_rehearsal
            needed = self._block(loop.body, Live(head, head, live.onward, live.at_return))
            self.at_trip[loop] = (
                needed - assigned(header) | read(header) if isinstance(loop, ast.For) else needed
            )
            head |= self.at_trip[loop]
        self.in_loop[loop] = Live(exhausted, head, live.onward, live.at_return)
        return head | read(loop.iter if isinstance(loop, ast.For) else None)

    def _try(self, statement: ast.Try | ast.TryStar, live: Live) -> Names:
        """An exception may come at any point, so what the handlers need is needed throughout."""
        outer = self._if_raised
        self._if_raised |= self._block(statement.finalbody, Live())
        self._block(statement.finalbody, live)
        completed = self._block(statement.orelse, live)
        handling = [self._block(each.body, live) | read(each.type) for each in statement.handlers]
        self._if_raised = self._if_raised.union(*handling)
        needed = self._block(statement.body, live._replace(onward=completed))
        self._if_raised = outer
        return needed
