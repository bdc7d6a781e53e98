"""A program's target, and the options that steer its back end, as a record."""

import dataclasses
import math
from typing import Any

from tilewright import targets
from tilewright.backend import Tuning
from tilewright.errors import check_tile_and_buffers
from tilewright.machine import Machine, Memory
from tilewright.saving import schema
from tilewright.saving.errors import SaveError, require
from tilewright.saving.records import Record

_CHIPS = {"a3": "ascend-910b", "a5": "ascend-950"}
# Of cores, registers, and bytes in a vector.
MOST_PARTS = 1 << 16


def described(machine: Machine, tuning: Tuning) -> Record:
    """A target that has a name is saved by it, and so stands for whichever computer loads the file."""
    name = _CHIPS.get(machine.processor, "ascend-910b") if machine.back_end == "npu" else machine.back_end
    is_own = machine != targets.machine_of(name)
    record = Record(name=name, machine=machine if is_own else None, costs=_costs(machine) if is_own else [])
    if machine_of(record) != machine:
        raise SaveError(f"the format can't describe its machine, {machine.name}. Compile it for {name!r}")
    record.tile, record.buffers, record.precision = tuning.tile, tuning.buffers, tuning.precision
    record.choices = [Record(kernel=kernel, numbers=choice) for kernel, choice in tuning.choices.items()]
    return record


def _costs(machine: Any) -> list[Record]:
    if machine.back_end != "npu":
        return []
    parts = (False, machine.costs.rates), (True, machine.costs.by_key)
    return [Record(name=a, is_instruction=kind, value=b) for kind, part in parts for a, b in part.items()]


def machine_of(target: Record) -> Machine:
    base: Any = targets.machine_of(target.name)
    if target.machine is None:
        return targets.machine_of(target.name)
    fields = {name: getattr(target.machine, name) for name in schema.RECORDS["machine"]}
    fields["memories"] = tuple(Memory(m.name, m.size, m.bytes_per_cycle) for m in fields["memories"])
    if target.costs:
        rates = {c.name: c.value for c in target.costs if not c.is_instruction and c.name in base.costs.rates}
        measured = tuple((c.name, c.value) for c in target.costs if c.is_instruction)
        fields["costs"] = dataclasses.replace(base.costs, **rates, measured=measured)
    machine: Machine = dataclasses.replace(base, **fields)
    counts = machine.cores, machine.vector_bytes, machine.vector_registers, machine.alignment
    speeds = machine.vector_operations_per_cycle, *(m.bytes_per_cycle for m in machine.memories)
    is_possible = all(0 < n <= MOST_PARTS for n in (*counts, *machine.matrix_tile))
    require(is_possible and all(0 < rate < math.inf for rate in speeds), "its machine is impossible")
    return machine


def tuning_of(target: Record) -> Tuning:
    check_tile_and_buffers(target.tile, target.buffers)
    choices = {choice.kernel: choice.numbers for choice in target.choices}
    return Tuning(target.tile, target.buffers, target.precision, choices)
