"""How threads share the compiler: they take turns, unless one waits for another while it is traced."""

import os
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

# Passes and back ends run under this lock. A user's function never does, as it may wait for other threads.
COMPILE_LOCK = threading.RLock()
# A thread that stays at one line for this long may be waiting for one that is behind it in the queue.
STALLED_SECONDS = 0.25

_queue: list[int] = []
_queue_moved = threading.Condition(COMPILE_LOCK)


@contextmanager
def turn() -> Iterator[None]:
    """Goes around tracing and compiling, so that threads which need one program don't each make it."""
    thread = threading.get_ident()
    if thread in _queue:
        yield
        return
    try:
        _queue.append(thread)
        _wait_in_line(thread)
        yield
    finally:
        _queue.remove(thread)
        with COMPILE_LOCK:
            _queue_moved.notify_all()


def _wait_in_line(thread: int) -> None:
    """Until each thread that is ahead has left or stalled."""
    before = None
    with COMPILE_LOCK:
        while (ahead := _queue[: _queue.index(thread)]) and (now := _stacks(ahead)) != before:
            before = None if _queue_moved.wait(STALLED_SECONDS) else now


def _stacks(threads: list[int]) -> list[object]:
    return [
        [(frame.f_code, line) for frame, line in traceback.walk_stack(innermost)]
        for thread, innermost in sys._current_frames().items()
        if thread in threads
    ]


def _before_fork() -> None:
    """A child must not inherit half-done work."""
    with turn():
        COMPILE_LOCK.acquire()


def _in_child() -> None:
    _queue[:] = {threading.get_ident()}.intersection(_queue)
    COMPILE_LOCK.release()


os.register_at_fork(before=_before_fork, after_in_parent=COMPILE_LOCK.release, after_in_child=_in_child)
