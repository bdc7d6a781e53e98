"""The disk cache of compiled objects. Any number of processes share it, and none ever waits for another.

An entry is one file: a checksum, and then the object. It appears by an atomic rename, and its
modification time says when it was last used. A folder that can't be used just means no caching.
"""

import contextlib
import contextvars
import functools
import hashlib
import os
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import llvmlite
import platformdirs

from tilewright.cpu.llvm import engine
from tilewright.cpu.llvm.builder import Module
from tilewright.machine import Machine

MOST_BYTES = 128 << 20
# The folder is scanned about once for each such share of MOST_BYTES that is written to it.
SWEEP_SHARE = 1 / 16

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Entries, and the drafts that killed processes leave. Nothing else is ever deleted.
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.(tile|[0-9a-f]{32}\.draft)")
_at_hand: contextvars.ContextVar[dict[str, bytes] | None] = contextvars.ContextVar("objects", default=None)


def folder() -> Path:
    return Path(os.environ.get("TILEWRIGHT_CACHE_DIR") or platformdirs.user_cache_dir("tilewright"))


def cached_object(key: str, machine: Machine, write: Callable[[], Module]) -> bytes:
    """The object code of `write()`, which `key` must determine."""
    at_hand, name = _at_hand.get(), _name((key, machine.traits))
    code = (at_hand or {}).get(name) or recall((key, machine.traits))
    if code is None:
        code = engine.object_code(str(write()), machine)
        with contextlib.suppress(OSError):
            remember((key, machine.traits), code)
    if at_hand is not None:
        at_hand[name] = code
    return code


@contextlib.contextmanager
def supplied(objects: dict[str, bytes]) -> Iterator[dict[str, bytes]]:
    """In this block, these objects come before the folder's. They gain all others that are asked for."""
    token = _at_hand.set(objects)
    try:
        yield objects
    finally:
        _at_hand.reset(token)


def recall(key: tuple[str, ...]) -> bytes | None:
    """What this version of the compiler stored, if it is still there and whole."""
    return _read(_entry(key))


def remember(key: tuple[str, ...], contents: bytes) -> None:
    _write(_entry(key), contents)


def _entry(key: tuple[str, ...]) -> Path:
    return folder() / f"{_name(key)}.tile"


def _name(key: tuple[str, ...]) -> str:
    return hashlib.sha256(repr((*key, compiler_version())).encode()).hexdigest()


@functools.cache
def compiler_version() -> str:
    digest = hashlib.sha256(f"{llvmlite.__version__} {sys.version}".encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _checksum(entry: Path, code: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + code).digest()


def _read(entry: Path) -> bytes | None:
    try:
        contents = entry.read_bytes()
    except OSError:
        return None
    checksum, code = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    if checksum != _checksum(entry, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(entry)
    return code


def _write(entry: Path, code: bytes) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # An entry's name is a fair lottery ticket, so processes share the sweeping without keeping count.
    if int(entry.stem, 16) / 16 ** len(entry.stem) < len(code) / (MOST_BYTES * SWEEP_SHARE):
        _sweep(entry.parent)
    draft = entry.with_suffix(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(_checksum(entry, code) + code)
        draft.replace(entry)
    finally:
        draft.unlink(missing_ok=True)


def own_files(directory: Path) -> dict[Path, os.stat_result]:
    files = {}
    for path in directory.glob("*"):
        if _OWN_FILE.fullmatch(path.name) and path.is_file():
            with contextlib.suppress(FileNotFoundError):
                files[path] = path.stat()
    return files


def _sweep(directory: Path) -> None:
    """Deletes the least recently used entries, leaving room for what comes before the next sweep."""
    files = own_files(directory)
    room = MOST_BYTES * (1 - 4 * SWEEP_SHARE)
    for path in sorted(files, key=lambda path: files[path].st_mtime, reverse=True):
        room -= files[path].st_size
        if room < 0:
            path.unlink(missing_ok=True)
