"""Where the words that vary from call to call lie in a frame."""

from tilewright.ir.buffers import Buffer
from tilewright.ir.levels import TaskGraph, Wave, allocated_by
from tilewright.ir.symbolic import Int


class Frame:
    """The layout of main's frame: arguments, results, the workspace, the sizes, and the integers reported.

    A wave's frame starts with the same pointers, and goes on with whatever else only a run can tell.
    """

    def __init__(self, graph: TaskGraph) -> None:
        signature = graph.signature
        passed = (*signature.arguments, *signature.results)
        self.workspace = len(passed)
        self.pointers = self.workspace + 1
        self.buffers = {buffer: slot for slot, buffer in enumerate(passed)}
        self.integers = {v: self.pointers + n for n, v in enumerate((*signature.sizes, *signature.reported))}
        self.late = list(filter(signature.is_late, signature.results))
        self.allocated = {b for b in allocated_by(graph.body) if b.space != "result"}.union(self.late)

    def extras(self, wave: Wave) -> dict[Buffer | Int, int]:
        """The slots that the control program fills before it starts the wave."""
        buffers = [b for launch in wave.body for b in launch.call.arguments if b in self.allocated]
        integers = [n for part in (wave, *wave.body) for n in part.integers if not isinstance(n, int)]
        words: list[Buffer | Int] = [*buffers, *integers]
        return {word: self.pointers + n for n, word in enumerate(dict.fromkeys(words))}
