"""NumPy's .npz: named arrays."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.libraries import refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.variables import recordings_in, variables_of


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    variables = {}
    with refusing_damage(".npz file"), np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for name in archive.files:
            try:
                variables[name] = np.asarray(archive[name])
            except ValueError as error:
                if "pickle" not in str(error):  # Python objects are passed over, never unpickled
                    raise
    yield from recordings_in(variables, reading)


def write(recording: Contents, path: Path) -> None:
    with path.open("wb") as file:
        np.savez(file, **variables_of(recording))  # type: ignore[arg-type]
