"""How large and how deep a program may be, and the errors for one that goes further."""

import gc
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from tilewright.errors import CompileError, Location
from tilewright.frontend.capture.libraries import is_library_namespace
from tilewright.frontend.diagnostics import OutOfOperations, allowance
from tilewright.ir import interning

MOST_OPERATIONS = 100_000
OBJECTS_PER_COLLECTION = 200_000


@contextmanager
def within_limits() -> Iterator[None]:
    """Goes around a compilation."""
    token = allowance.set(iter(range(MOST_OPERATIONS, 0, -1)))
    try:
        with _tidied_afterwards():
            yield
    except OutOfOperations as error:
        raise _refusal(
            f"tracing has taken {MOST_OPERATIONS:,} operations, which is the limit. If a loop is unrolled "
            "here, make it a `range` loop that uses its counter only on arrays. Or compile smaller parts",
            error,
        ) from None
    except RecursionError as error:
        raise _refusal(
            f"this function nests too deeply to compile within Python's recursion limit of "
            f"{sys.getrecursionlimit()}. Write recursion and long chains of conditions as loops",
            error,
        ) from None
    finally:
        allowance.reset(token)


@contextmanager
def _tidied_afterwards() -> Iterator[None]:
    """Most of what a compilation makes lives to its end, so collecting garbage often would only cost time."""
    young, *older = gc.get_threshold()
    is_frequent = 0 < young < OBJECTS_PER_COLLECTION  # Not so if another compilation is under way.
    if is_frequent:
        gc.set_threshold(OBJECTS_PER_COLLECTION, *older)
    try:
        yield
    finally:
        interning.forget()
        if is_frequent:
            gc.set_threshold(young, *older)


def _refusal(message: str, error: BaseException) -> CompileError:
    """An error at the last of the user's lines that `error` passed, or else at the call."""
    frames = [*reversed(list(traceback.walk_tb(error.__traceback__))), *traceback.walk_stack(sys._getframe())]
    own = ((frame, line) for frame, line in frames if not is_library_namespace(frame.f_globals))
    place = next((Location(frame.f_code.co_filename, line) for frame, line in own), None)
    return CompileError(place.describe(message) if place else message)
