"""A case's arguments and NumPy's outputs, computed once and handed to every contender in files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.cases import Case
from benchmarks.work import Work, least_work


@dataclass(frozen=True)
class Sample:
    case: Case
    work: Work
    argument_files: list[Path]
    output_files: list[Path]

    def arguments(self) -> list[np.ndarray]:
        """In memory that NumPy allocated, as a user's are: a mapped file would have smaller pages."""
        return [np.load(path) for path in self.argument_files]

    def expected(self) -> list[np.ndarray]:
        return [np.asarray(np.load(path, mmap_mode="r")) for path in self.output_files]


@contextmanager
def sample_of(case: Case) -> Iterator[Sample]:
    with tempfile.TemporaryDirectory() as folder:
        yield write_sample(case, Path(folder))


def write_sample(case: Case, folder: Path) -> Sample:
    args = case.arguments()
    expected = case.expected(args)
    arrays = [*args, *expected]
    paths = [folder / f"{index}.npy" for index in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return Sample(case, least_work(case, args, expected), paths[: len(args)], paths[len(args) :])
