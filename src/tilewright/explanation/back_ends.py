"""What the page needs to know of each back end: its limits, its code's functions and its cores' memories."""

import functools
import re
import statistics
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tilewright.cpu.runtime.threads import thread_count
from tilewright.explanation import memory
from tilewright.explanation.account import Account
from tilewright.explanation.memory import Map, Slab
from tilewright.explanation.roofline import Roofs
from tilewright.explanation.tiles import shape_text
from tilewright.ir.dtypes import F32
from tilewright.ir.levels import Block
from tilewright.ir.statements import walk
from tilewright.jitted import jit
from tilewright.machine import Machine

_MODELLED = "The limits are those of the cost model, at {:.3g} GHz."
PRODUCT_SIZE = 576
# A buffer this many times the size of the shared cache is read from memory.
BEYOND_CACHE = 4
MOST_PROBED_BYTES = 256 << 20


class Function(NamedTuple):
    name: str
    text: str
    launches: list[int]


class BackEnd(ABC):
    """`hertz` turns the cost model's cycles into time. `opening` finds the start and name of a function."""

    language: str
    opening: str
    hertz: float
    without_memories = "It keeps nothing in a core's own memory."

    def __init__(self, account: Account) -> None:
        self.account, self.machine = account, account.compiled.machine
        self.compiled: Any = account.compiled

    @abstractmethod
    def roofs(self, is_measured: bool) -> Roofs: ...

    def memories(self) -> Iterator[tuple[Block, list[Map]]]:
        """Of one core, while it runs each of the account's blocks."""
        own = {launch.call.block.name: launch.call.block for launch in self.compiled.tasks.launches}
        for block in self.account.blocks:
            yield block, [each for each in self._memories(own[block.name]) if each.slabs]

    def _memories(self, block: Block) -> list[Map]:
        return []

    def functions(self) -> Iterator[Function]:
        text, launches = self.compiled.source(), self._launches()
        found = list(re.finditer(self.opening, text, re.MULTILINE))
        starts = [*(match.start() for match in found), len(text)]
        if head := text[: starts[0]].strip():
            yield Function("declarations", head, [])
        for match, start, stop in zip(found, starts, starts[1:], strict=False):
            yield Function(match[1], text[start:stop].rstrip(), launches.get(match[1], []))

    def _launches(self) -> dict[str, list[int]]:
        """By the name of their function."""
        named = defaultdict(list)
        for number, launch in enumerate(self.compiled.tasks.launches):
            for suffix in ("", "_cube", "_vector"):
                named[launch.call.block.name + suffix].append(number)
        return named


class Cpu(BackEnd):
    language, opening, hertz = "LLVM IR", r"^define [^@\n]*@\"?([\w.]+)", 3e9

    def roofs(self, is_measured: bool) -> Roofs:
        if is_measured:
            return _measured_roofs(self.machine)
        machine, cycles = self.machine, self.machine.cores * self.hertz
        rate = 2 * machine.lanes(F32) * machine.vector_operations_per_cycle * cycles
        speeds = {each.name: each.bytes_per_cycle * cycles for each in machine.memories[-2:]}
        return Roofs({"float32": rate}, speeds, _MODELLED.format(self.hertz / 1e9))

    def _memories(self, block: Block) -> list[Map]:
        return memory.scratch(block)


@functools.cache
def _measured_roofs(machine: Machine) -> Roofs:
    def seconds(function: Callable[..., Any], *arrays: Any) -> float:
        """As if each task took the median time, so that other processes can't lower a limit."""
        threads = jit(function, target=machine).compile(*arrays).profile(*arrays).timeline.values()
        tasks = [end - start for spans in threads for _, start, end in spans]
        return statistics.median(tasks) / 1e9 * len(tasks) / min(thread_count(), machine.cores, len(tasks))

    def speed(nbytes: int) -> float:
        rows = np.ones((max(1, nbytes >> 14), 1 << 12), np.float32)
        return rows.nbytes / seconds(lambda x: x.sum(1), rows)

    square, cache = np.ones((PRODUCT_SIZE, PRODUCT_SIZE), np.float32), machine.shared
    sizes = {cache.name: cache.size // 4, "memory": min(BEYOND_CACHE * cache.size, MOST_PROBED_BYTES)}
    return Roofs(
        {"float32": 2 * PRODUCT_SIZE**3 / seconds(lambda a, b: a @ b, square, square)},
        {name: speed(nbytes) for name, nbytes in sizes.items()},
        "The limits were measured along with the program, by a matrix product and by sums of rows.",
    )


class Gpu(BackEnd):
    language, opening, hertz = "Triton", r"^(?:@triton.*\n)?def (\w+)", 1.755e9
    without_memories = "Triton places its tiles in registers and shared memory."

    def roofs(self, is_measured: bool) -> Roofs:
        from tilewright.cuda.costs.arithmetic import OPERATIONS, PRODUCTS
        from tilewright.cuda.costs.estimate import DRAM_BYTES

        cycles = self.machine.cores * self.hertz
        return Roofs(
            {"tensor cores, 16 bits": 2 * PRODUCTS * cycles, "float32": 2 * OPERATIONS * cycles},
            {"L2": self.machine.shared.bytes_per_cycle * cycles, "DRAM": DRAM_BYTES * self.hertz},
            _MODELLED.format(self.hertz / 1e9) + " Its rates are an H100's.",
        )

    def _launches(self) -> dict[str, list[int]]:
        numbers = {launch.call: number for number, launch in enumerate(self.compiled.tasks.launches)}
        names = re.findall(r"^ +gpu\.launch\((\w+)", self.compiled.source(), re.MULTILINE)
        named = defaultdict[str, list[int]](list)
        for name, calls in zip(names, self.compiled.module.sites, strict=True):
            named[name] += (numbers[call] for call in calls if call in numbers)
        return named


class Npu(BackEnd):
    language, opening = "PTO assembly", r"^(?:  //.*\n)*  func\.func @(\w+)"

    def __init__(self, account: Account) -> None:
        super().__init__(account)
        self.hertz = self.compiled.machine.hertz

    def roofs(self, is_measured: bool) -> Roofs:
        from tilewright.npu.isa.operands import FRACTAL

        chip = self.compiled.machine
        cube, cycles = 2 * FRACTAL**3 * chip.cube_cores * chip.hertz, chip.cores * chip.hertz
        vector = chip.lanes(F32) * chip.vector_operations_per_cycle * cycles
        return Roofs(
            {"cube, 16 bits": cube, "cube, float32": cube / 4, "vector, float32": vector},
            {"L2": chip.shared.bytes_per_cycle * cycles, "DRAM": chip.dram_bytes_per_second},
            _MODELLED.format(self.hertz / 1e9),
        )

    def _memories(self, block: Block) -> list[Map]:
        from tilewright.npu.isa import Instruction, Window

        slabs = defaultdict(list)
        routine = self.compiled.routines.get(block)
        for body in routine.bodies.values() if routine else ():
            steps = [(*s.reads, *s.writes) for s in walk(body) if isinstance(s, Instruction)]
            tiles = {
                (w.tile.serial, w.tile.address): w.tile for s in steps for w in s if isinstance(w, Window)
            }
            keys = ([(w.tile.serial, w.tile.address) for w in s if isinstance(w, Window)] for s in steps)
            for key, used in memory.lives(keys).items():
                tile = tiles[key]
                detail = f"{tile.dtype} {shape_text((tile.rows, tile.columns))}"
                slabs[tile.memory].append(
                    Slab(tile.name, detail, tile.address or 0, tile.nbytes, used[0], used[-1])
                )
        capacity = self.compiled.machine.capacity
        return [
            Map(name, "instructions", slabs[name], size) for name, size in capacity.items() if name in slabs
        ]


BACK_ENDS: dict[str, type[BackEnd]] = {"cpu": Cpu, "cuda": Gpu, "npu": Npu}
