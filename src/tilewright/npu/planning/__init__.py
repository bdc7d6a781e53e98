"""Tile sizes, fusion and tasks for Ascend chips."""

from tilewright.npu.planning.planner import NpuPlanner
from tilewright.npu.planning.tasks import NpuCutter

__all__ = ["NpuCutter", "NpuPlanner"]
