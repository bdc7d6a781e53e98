"""Flags, barriers and signals, as steps of a core."""

from collections.abc import Callable, Generator, Iterator
from typing import TypeAlias

from tilewright.npu.isa import PIPES, Await, Barrier, Flag, SetFlag, Signal
from tilewright.npu.machines import Ascend
from tilewright.npu.simulator.cores import Core, Notice, S
from tilewright.npu.simulator.faults import SimulationError

Step: TypeAlias = Callable[[Core], None]
# A core that yields True can go on when its turn comes, and one that yields False is waiting for another.
Progress: TypeAlias = Generator[bool, None, None]


def flag_step(flag: Flag, machine: Ascend) -> Step:
    if flag.source == flag.target or not 0 <= flag.number < machine.flag_ids:
        raise SimulationError(
            "illegal instruction", f"flags join two pipes, with ids below {machine.flag_ids}"
        )
    source, target = PIPES.index(flag.source), PIPES.index(flag.target)
    key = (flag.number * len(PIPES) + source) * len(PIPES) + target

    def set_flag(core: Core) -> None:
        if key in core.flags:
            raise SimulationError("doubled flag", "it is already set")
        free, clocks, clock = core.free, core.task.clocks, None
        if clocks:
            clock, wait = clocks.after(core.lanes[source]), core.flag_waits.get(key)
            if wait and wait.stamp > clock[wait.lane]:
                raise SimulationError("doubled flag", f"{flag.target} may not yet have taken the last one")
        core.flags[key] = max(free[S], free[source], core.done[source]), clock, flag

    def wait_flag(core: Core) -> None:
        if key not in core.flags:
            raise SimulationError("deadlock", "nothing has set the flag")
        time, clock, _ = core.flags.pop(key)
        if time > core.free[target]:
            core.free[target] = time
        if clock and (clocks := core.task.clocks):
            wait = core.flag_waits[key] = clocks.tick(core.lanes[target], flag)
            if target == S:
                # Nothing more is issued until the wait is over.
                clocks.learn(core.lanes, clock)
                del core.flag_waits[key]
            else:
                clocks.learn(range(wait.lane, wait.lane + 1), clock)

    return set_flag if isinstance(flag, SetFlag) else wait_flag


def barrier_step(barrier: Barrier) -> Step:
    pipe = PIPES.index(barrier.pipe or "S")

    def one_pipe(core: Core) -> None:
        core.free[pipe] = max(core.free[pipe], core.done[pipe])
        if clocks := core.task.clocks:
            lane = core.lanes[pipe]
            clocks.known[lane][lane] = clocks.counts[lane]

    def all_pipes(core: Core) -> None:
        core.free[S] = core.end
        if clocks := core.task.clocks:
            clocks.learn(core.lanes, list(map(max, *map(clocks.after, core.lanes))))

    return one_pipe if barrier.pipe else all_pipes


def signal_step(signal: Signal) -> Step:
    pipe = PIPES.index(signal.pipe)

    def step(core: Core) -> None:
        clock = core.task.clocks.after(core.lanes[pipe]) if core.task.clocks else None
        time = max(core.issue(pipe), core.done[pipe]) + core.chip.machine.costs.signal_cycles
        core.task.signals_sent += 1
        for other in core.other_side:
            other.signals[signal.channel, core].append((time, clock, signal))

    return step


def awaiting(statement: Await, core: Core) -> Progress:
    for sender in core.other_side:
        while not (signals := core.signals[statement.channel, sender]):
            yield False
        time, clock, _ = signals.popleft()
        core.reached = core.free[S] = max(core.free[S], time)
        if clock and core.task.clocks:
            core.task.clocks.learn(core.lanes, clock)


def left_over(core: Core) -> Iterator[Notice]:
    """The flags and signals that a finished task would leave to mislead the next."""
    yield from core.flags.values()
    for signals in core.signals.values():
        yield from signals
