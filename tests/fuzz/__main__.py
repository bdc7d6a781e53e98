"""The long mode. Scripts run in a child process, so that a crash or a hang is one more failure."""

import collections
import faulthandler
import gc
import os
import re
import signal
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import typer

from tests.fuzz import checking
from tests.fuzz.scripts import script_for
from tests.fuzz.shrinking import shrunk

FOLDER = Path("fuzzed")
MOST_SECONDS, MOST_CPU_SECONDS = 300, 40
SCRIPTS_PER_CHILD = 1000
PASSES = ("ran", "refused", "unsound")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


def _verdict(script):
    """One of `PASSES` or a kind of failure, and its details."""
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
    try:
        checking.check(script)
    except checking.RefusedError:
        return "refused", ""
    except checking.UnsoundError:
        return "unsound", ""
    except Exception as error:
        words = re.findall(r"\b[a-z]{2,}\b", re.sub(r"^\S*\.py:\d+:", "", str(error)))
        return " ".join([type(error).__name__, *words[:2]]), traceback.format_exc(limit=-3)
    finally:
        faulthandler.cancel_dump_traceback_later()
    return "ran", ""


class _Child:
    def __init__(self):
        self._pool, self._left = None, 0

    def verdict(self, script):
        if not self._left:
            self._pool, self._left = ProcessPoolExecutor(1), SCRIPTS_PER_CHILD
        self._left -= 1
        try:
            return self._pool.submit(_verdict, script).result()
        except BrokenProcessPool:
            self._left = 0
            return "crash or hang", ""


@app.command()
def run(target: str, first: int, stop: int, shrink: bool = True):
    """Tries the seeds from FIRST up to STOP on cpu, npu or cuda, and saves the scripts that fail."""
    child, counts = _Child(), collections.Counter(dict.fromkeys([*PASSES, "failed"], 0))
    for seed in range(first, stop):
        kind, details = child.verdict(script := script_for(target, seed))
        counts[kind if kind in PASSES else "failed"] += 1
        if kind not in PASSES:
            FOLDER.mkdir(exist_ok=True)
            (path := FOLDER / f"{target}_{seed}.py").write_text(script)
            print(f"{path}: {kind}\n{details}", flush=True)
            if shrink:
                minimise(path)
        if (seed + 1 - first) % 100 == 0 or seed + 1 == stop:
            print(
                f"{target} {first} to {seed + 1}:",
                ", ".join(f"{n} {k}" for k, n in counts.items()),
                flush=True,
            )
    raise typer.Exit(counts["failed"] > 0)


@app.command("shrink")
def minimise(path: Path):
    """Rewrites a script that fails as a smaller one that fails alike."""
    child = _Child()
    kind, _ = child.verdict(script := path.read_text())

    def still_fails(smaller):
        return child.verdict(smaller)[0] == kind and path.write_text(smaller + "\n") > 0

    if kind not in PASSES:
        shrunk(script, still_fails)
    print(f"{path}: {kind}\n{path.read_text()}", flush=True)


@app.command()
def replay(path: Path):
    """Runs one script in this process, where a debugger can follow it."""
    checking.check(path.read_text())


if __name__ == "__main__":
    os.environ.setdefault("TILEWRIGHT_VERIFY", "1")
    gc.freeze()
    gc.set_threshold(200_000)
    app()
