"""A model of an Ascend chip that runs scheduled instructions, for their values, faults and time."""

from tilewright.npu.simulator.faults import SimulationError
from tilewright.npu.simulator.runs import SimulatedProfile, profile, run, run_routine

__all__ = ["SimulatedProfile", "SimulationError", "profile", "run", "run_routine"]
