"""Where the time of one call goes, on any target.

A back end times its tasks. `blocks` shares the time out among the launches of the execute level, `work`
counts their arithmetic and bytes, and `profile` holds, prints and saves the result.
"""

from tilewright.profiles.blocks import BlockTime, Tally, block_times, shared_out, titles
from tilewright.profiles.profile import CUT_SHORT, MOST_SPANS, TASKS, Profile, Span, Timing, Track
from tilewright.profiles.work import Work, work_of

__all__ = [
    "CUT_SHORT",
    "MOST_SPANS",
    "TASKS",
    "BlockTime",
    "Profile",
    "Span",
    "Tally",
    "Timing",
    "Track",
    "Work",
    "block_times",
    "shared_out",
    "titles",
    "work_of",
]
