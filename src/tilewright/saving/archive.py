"""The zip file around a program. Its manifest has the format's version and every other member's checksum.

A zip's own checksums show damage. The manifest's also show a member that was edited or swapped.
"""

import errno
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import tilewright
from tilewright.ir.dtypes import U8, Array
from tilewright.saving.errors import LoadError, SaveError, require

FORMAT, VERSION = "tilewright program", 1
MANIFEST = "manifest.json"

MOST_JSON_BYTES = 256 << 20
# Members are written as they are. If a tool compresses them, they may unpack to this many times the file.
MOST_EXPANSION = 100
_ALIGNMENT, _CHUNK = 64, 1 << 20
_COMPRESSIONS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED


def write(path: Path, members: Mapping[str, bytes | Array]) -> None:
    """Arrays are flat bytes. The file appears whole or not at all, and equal members give equal files."""
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        raise SaveError(f"{path} isn't a regular file")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    for place in (path.parent, path):  # Renaming would replace even a read-only file.
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(place))
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            _pack(file, members)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _pack(file: BinaryIO, members: Mapping[str, Any]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), memoryview(contents))
        checksums = {name: archive.getinfo(name).CRC for name in members}
        about = {"format": FORMAT, "version": VERSION, "release": tilewright.__version__}
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(about | {"members": checksums}))


def read(file: BinaryIO) -> dict[str, Array]:
    """The bytes of each member, aligned for any use. A LoadError's message continues the file's name."""
    size = file.seek(0, os.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            if MANIFEST not in archive.namelist():
                raise LoadError("isn't a Tilewright program: it is a zip file of something else")
            unpacked = sum(member.file_size for member in archive.infolist())
            require(unpacked <= size * MOST_EXPANSION, f"it would unpack to {unpacked:,} bytes")
            checksums = _checksums(parsed(_contents(archive, [archive.getinfo(MANIFEST)])[MANIFEST]))
            listed = {member.filename: member for member in archive.infolist()}
            for name, checksum in checksums.items():
                require(name in listed, f"it lacks {name!r}")
                require(checksum == listed[name].CRC, f"{name!r} has changed since it was saved")
            return _contents(archive, [listed[name] for name in checksums])
    except LoadError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        OverflowError,
        RuntimeError,
        ValueError,
    ) as error:
        raise LoadError(f"isn't a Tilewright program, or is damaged or cut: {error}") from None


def _checksums(manifest: Any) -> dict[str, Any]:
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise LoadError("isn't a Tilewright program: its manifest is of something else")
    version, members = manifest.get("version"), manifest.get("members")
    require(type(version) is int and version >= 1, "its manifest has no version")
    if version > VERSION:  # type: ignore[operator]
        raise LoadError(f"is in format {version}, and this release reads up to {VERSION}. Upgrade Tilewright")
    require(isinstance(members, dict), "its manifest lists no members")
    return members  # type: ignore[return-value]


def _contents(archive: zipfile.ZipFile, members: Sequence[zipfile.ZipInfo]) -> dict[str, Array]:
    """They share one block of memory, which NumPy backs with huge pages, as it does packed weights."""
    room = np.empty(sum(member.file_size + _ALIGNMENT for member in members), U8)
    found = {}
    for member in members:
        name, room = member.filename, room[-room.ctypes.data % _ALIGNMENT :]
        found[name], room = room[: member.file_size], room[member.file_size :]
        require(member.compress_type in _COMPRESSIONS, "its compression is unknown")
        with archive.open(member) as source:
            for start in range(0, member.file_size, _CHUNK):
                part, chunk = found[name][start : start + _CHUNK], source.read(_CHUNK)
                require(len(chunk) == part.size, f"{name!r} is cut")
                part[:] = np.frombuffer(chunk, U8)
    return found


def parsed(contents: bytes | Array) -> Any:
    require(len(contents) <= MOST_JSON_BYTES, f"it has more than {MOST_JSON_BYTES >> 20} MiB of JSON")
    return json.loads(bytes(contents))
