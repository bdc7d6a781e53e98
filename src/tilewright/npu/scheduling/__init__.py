"""From instructions on virtual tiles, in program order, to an order with addresses, spills and flags."""

from tilewright.npu.scheduling.buffers import LEVELS, buffers_needed
from tilewright.npu.scheduling.scheduler import DoesNotFit, Plan, plan_buffers, schedule

__all__ = ["LEVELS", "DoesNotFit", "Plan", "buffers_needed", "plan_buffers", "schedule"]
