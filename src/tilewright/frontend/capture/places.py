"""Finds the line of the user's code that capture is working for."""

import contextvars
import sys
from types import FrameType

from tilewright.errors import CompileError, Location
from tilewright.frontend.capture.libraries import is_library_namespace

# The frame that started the trace in progress, and where the traced function is defined.
origin: contextvars.ContextVar[tuple[FrameType, Location | None]] = contextvars.ContextVar("origin")


def refusal(message: str) -> CompileError:
    """An error at the user's line that is running, or else at the function's definition."""
    start, location = origin.get((None, None))
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame is not start:
        if not is_library_namespace(frame.f_globals):
            location = Location(frame.f_code.co_filename, frame.f_lineno)
            break
        frame = frame.f_back
    return CompileError(location.describe(message) if location else message)
