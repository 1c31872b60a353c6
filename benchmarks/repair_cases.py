"""Times one `repair` at a time, for `benchmarks.linear`, with the shmfast in the current folder.

It uses only what every release has, since it also runs in the checkout that is compared with. Each
line of standard input is a folder and "model" or "none", and is answered with seconds and error.
"""

from __future__ import annotations

import sys
import time
from pathlib import Path

import numpy as np

import shmfast


def main() -> None:
    for line in sys.stdin:
        name, method = line.rsplit(maxsplit=1)
        folder = Path(name)
        earlier, truth, lost, rate = (
            np.load(folder / f"{part}.npy") for part in ("earlier", "truth", "lost", "rate")
        )
        model, path = None, folder / "model.safetensors"
        if method == "model":
            if not path.exists():
                shmfast.save(shmfast.fit_linear(shmfast.Recording(earlier, float(rate))), path)
            model = shmfast.load(path)  # afresh, so that no call profits from the last
        recording = shmfast.Recording(np.where(lost, np.nan, truth), float(rate))
        began = time.perf_counter()
        fixed = shmfast.repair(recording, model)
        seconds = time.perf_counter() - began
        # What stays lost counts as filled with the mean.
        errors = np.nan_to_num(fixed.data) - truth
        missed, power = (np.square(x[lost], dtype=float).sum() for x in (errors, truth))
        print(seconds, (missed / power) ** 0.5, flush=True)


if __name__ == "__main__":
    main()
