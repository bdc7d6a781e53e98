"""Takes saved files apart, and puts them together again."""

import json
import zipfile
import zlib


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(path, members):
    """A valid zip file, whatever its members say."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)
    return path


def sealed(path, members, **about):
    """With a manifest that agrees with the members, as a forger's would."""
    checksums = {name: zlib.crc32(contents) for name, contents in members.items() if name != "manifest.json"}
    manifest = json.loads(members["manifest.json"]) | {"members": checksums} | about
    return zipped(path, members | {"manifest.json": json.dumps(manifest).encode()})


def without_code(members):
    return {name: contents for name, contents in members.items() if not name.startswith("code/")}


def parts_of(value):
    """Every (container, key) in a JSON document."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from parts_of(value[key])
