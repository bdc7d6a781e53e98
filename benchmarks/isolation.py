"""Runs measurements in a child process, so that libraries share no threads and a crash costs one case."""

import multiprocessing
import os
import textwrap
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar
from unittest.mock import patch

import psutil

T = TypeVar("T")
TIMEOUT_SECONDS = 300
LONGEST_REASON = 400


@dataclass(frozen=True)
class Failure:
    reason: str


def attempt(function: Callable[..., T], *args) -> T | Failure:
    try:
        return function(*args)
    except Exception as error:
        return Failure(textwrap.shorten(f"{type(error).__name__}: {error}", LONGEST_REASON))


class Worker(AbstractContextManager):
    """One child process with extra environment variables, replaced when it dies or hangs."""

    def __init__(self, environment: Mapping[str, str], timeout: float = TIMEOUT_SECONDS):
        self.environment = environment
        self.timeout = timeout
        self.pool = None

    def run(self, function: Callable[..., T], *args) -> T | Failure:
        if self.pool is None:
            self.start()
        try:
            return self.pool.submit(attempt, function, *args).result(self.timeout)
        except BrokenProcessPool:
            reason = "the process crashed"
        except TimeoutError:
            self.process.kill()
            reason = f"no answer in {self.timeout:g} s"
        self.stop()
        return Failure(reason)

    def start(self) -> None:
        # The C allocator reads its settings at start-up, too early for a pool initializer.
        with patch.dict(os.environ, self.environment):
            self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self.process = psutil.Process(self.pool.submit(os.getpid).result())

    def stop(self) -> None:
        if self.pool is not None:
            self.pool.shutdown()
            self.pool = None

    def __exit__(self, *exception) -> None:
        self.stop()
