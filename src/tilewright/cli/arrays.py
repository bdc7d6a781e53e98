"""Arrays in .npy and .npz files."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np

from tilewright.ir.dtypes import BF16, F32, Array


def read(path: Path) -> Array | dict[str, Array]:
    """The array of an .npy file, or those of an .npz file by name."""
    with path.open("rb") as file:
        try:
            contents = np.load(file)
            return (
                contents
                if isinstance(contents, np.ndarray)
                else {name: np.asarray(contents[name]) for name in contents}
            )
        except (EOFError, TokenError, ValueError, zipfile.BadZipFile, zlib.error):
            raise ValueError(f"{path} isn't an .npy or .npz file of numbers, or is damaged or cut") from None


def require_writable(path: Path, count: int) -> None:
    """Call this before the work whose `count` results go there."""
    if path.suffix != ".npz" and (path.suffix, count) != (".npy", 1):
        raise ValueError(f"{path} must end in .npz, or in .npy if there is only one output")
    require_folder(path)


def require_folder(path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")


def write(path: Path, arrays: Mapping[str, Array]) -> None:
    """The formats lack bfloat16, so that is saved as float32."""
    arrays = {name: array.astype(F32) if array.dtype == BF16 else array for name, array in arrays.items()}
    if path.suffix == ".npy":
        (array,) = arrays.values()
        np.save(path, array)
        return
    # np.savez takes the names as keywords, and so fails on "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
