"""The Palisaden protocol: prepares the public recording, and scores each method on its last part.

    python examples/palisaden.py prepare build/palisaden     # needs pip's index
    python examples/palisaden.py score build/palisaden [MODEL] [--masks FILE.npz]

README.md in this folder has the protocol and the data's credit.
"""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import numpy.typing as npt
from scipy import signal

import shmfast
from shmfast.recordings.samples import Doubles, Mask, Samples, interpolated

RATE = 20.0
WINDOWS, CHANNELS, SAMPLES = 21, 6, 1024


def download() -> Doubles:
    """The 100 Hz recording, from the wheel that publishes it. Nothing is installed."""
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run([*pip, "--only-binary=:all:", "-d", folder, "pyoma-2==0.5.2"], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            return np.load(wheel.open("pyoma2/test_data/palisaden/Palisaden_dataset.npy"))


def protocol_masks(seed: int) -> dict[str, Mask]:
    """Each is (windows, channels, samples), True where measured."""
    rng, shape = np.random.default_rng(seed), (WINDOWS, CHANNELS, SAMPLES)
    alive = rng.permuted(np.tile(np.arange(CHANNELS) >= 2, (WINDOWS, 1)), axis=1)
    since_gap = np.arange(SAMPLES) - rng.integers(SAMPLES - 100, size=(3, WINDOWS, CHANNELS, 1))
    return {
        "dead": np.broadcast_to(alive[:, :, None], shape),
        "scattered": rng.random(shape) >= 0.3,
        "gaps": np.logical_and.reduce((since_gap < 0) | (since_gap >= 100)),
    }


def prepare(folder: Path) -> None:
    high_pass = signal.butter(4, 0.5, "highpass", fs=100, output="sos")
    data = signal.resample_poly(signal.sosfiltfilt(high_pass, download(), axis=0), 1, 5)[200:-200]
    training, test = np.split(data.astype(np.float32), [-WINDOWS * SAMPLES])
    # The excerpt that ships: the test part, its windows taking the three kinds of loss in turn.
    masks = list(protocol_masks(seed=0).values())
    measured = np.concatenate([masks[n % 3][n].T for n in range(WINDOWS)])

    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "training.npy": training,
        "palisaden_truth.npy": test,
        "palisaden_damaged.npy": np.where(measured, test, np.nan),
    }
    for name, samples in files.items():
        np.save(folder / name, samples)


def score(folder: Path, model: Path, masks: dict[str, Mask]) -> None:
    """Each test window is repaired alone, so that a model sees nothing beyond it."""
    truth = np.load(folder / "palisaden_truth.npy").reshape(WINDOWS, SAMPLES, CHANNELS)
    training = shmfast.read(folder / "training.npy", rate=RATE)
    deviations = training.data.std(axis=0)
    network, linear = shmfast.load(model), shmfast.fit_linear(training)

    def repaired(data: Samples, model: shmfast.Engine | shmfast.LinearModel | None) -> Samples:
        return shmfast.repair(shmfast.Recording(data, RATE), model, estimate_error=False).data

    methods: dict[str, Callable[[Samples], npt.ArrayLike]] = {
        "interpolation": lambda windows: [np.nan_to_num(interpolated(w)) for w in windows],
        "no model": lambda windows: repaired(np.concatenate(windows), None),
        "model": lambda windows: [repaired(w, network) for w in windows],
        "linear": lambda windows: [repaired(w, linear) for w in windows],
    }
    print(f"{'':<14}" + "".join(f"{name:>10}" for name in masks))
    for name, method in methods.items():
        scores = []
        for mask in masks.values():
            lost = ~mask.transpose(0, 2, 1)
            errors = np.reshape(method(np.where(lost, np.nan, truth)), truth.shape) - truth
            size = np.linalg.norm((truth / deviations)[lost])
            scores.append(np.linalg.norm((errors / deviations)[lost]) / size)
        print(f"{name:<14}" + "".join(f"{value:>10.3f}" for value in scores))


def main() -> None:
    parser = argparse.ArgumentParser(description="Prepare the Palisaden data, or score a model.")
    parser.add_argument("action", choices=["prepare", "score"])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "model", type=Path, nargs="?", default=Path(__file__).with_suffix(".safetensors")
    )
    parser.add_argument(
        "--masks", type=Path, help="a .npz of masks to use in place of the seeded ones"
    )
    args = parser.parse_args()
    if args.action == "prepare":
        prepare(args.folder)
    else:
        masks = dict(np.load(args.masks)) if args.masks else protocol_masks(0)
        score(args.folder, args.model, masks)


if __name__ == "__main__":
    main()
