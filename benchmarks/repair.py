"""Times `repair` on an hour of 38 simulated channels at 20 Hz, with 10% lost.

python -m benchmarks.repair
"""

from __future__ import annotations

import tempfile
import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import signal

import shmfast
from shmfast.base.timing import timed
from shmfast.engines.api import load_network
from shmfast.models.linear import fit_linear
from shmfast.recordings.samples import Doubles, Mask

RATE, HOUR, CHANNELS, MODES = 20.0, 72_000, 38, 24
EXAMPLES = Path(__file__).parent.parent / "examples"


def structure(samples: int) -> Doubles:
    """Modes with 1% damping, and 10% noise."""
    rng, modes = np.random.default_rng(0), []
    shapes = rng.standard_normal((MODES, CHANNELS)) / np.sqrt(MODES)
    for angle in 2 * np.pi * rng.uniform(0.01, 0.4, MODES):
        radius = np.exp(-0.01 * angle)
        poles = [1, -2 * radius * np.cos(angle), radius**2]
        mode = signal.lfilter([1], poles, rng.standard_normal(samples))
        modes.append(mode / mode.std())
    return np.transpose(modes) @ shapes + 0.1 * rng.standard_normal((samples, CHANNELS))


def losses(samples: int) -> dict[str, Mask]:
    rng, rows = np.random.default_rng(1), np.arange(samples)[:, None]
    return {
        "at random": rng.random((samples, CHANNELS)) < 0.1,
        "gaps of 5 s": (rows + rng.integers(1000, size=CHANNELS)) % 1000 < 100,
        "6 sensors die": (rows > 0.367 * samples) & (np.arange(CHANNELS) < 6),
        "packets of 0.5 s": np.tile(rows % 100 >= 90, CHANNELS),
        "blackouts of 5 s": np.tile((rows + 500) % 1000 < 100, CHANNELS),
    }


def damaged(truth: Doubles, lost: Mask) -> shmfast.Recording:
    return shmfast.Recording(np.where(lost, np.nan, truth).astype(np.float32), RATE)


def each_loss() -> None:
    earlier, truth = np.split(structure(2 * HOUR), 2)
    model, seconds = timed(fit_linear, shmfast.Recording(earlier, RATE))
    print(f"fitting a linear model on a whole hour: {seconds:.2f} s")
    print(f"{'10% lost':<18}{'no model':>10}{'error':>8}{'expected':>10}{'linear model':>14}")
    for name, lost in losses(HOUR).items():
        fixed, alone = timed(shmfast.repair, damaged(truth, lost))
        _, stored = timed(shmfast.repair, damaged(truth, lost), model)
        error = np.linalg.norm((fixed.data - truth)[lost]) / np.linalg.norm(truth[lost])
        expected = np.mean([each.relative for each in fixed.expected_error.values()])
        print(f"{name:<18}{alone:>8.2f} s{error:>8.3f}{expected:>10.3f}{stored:>12.2f} s")


def growth() -> None:
    for hours in (1, 10):
        recording = damaged(structure(hours * HOUR), losses(hours * HOUR)["at random"])
        _, seconds = timed(shmfast.repair, recording)
        tracemalloc.start()
        fixed = shmfast.repair(recording)
        beyond = tracemalloc.get_traced_memory()[1] - fixed.data.nbytes - fixed.data.size
        tracemalloc.stop()
        print(
            f"{hours:>2} h: {seconds:.2f} s, {beyond / 1e6:.0f} MB beyond the recording and result"
        )


def engine_share(name: str, path: Path, recording: shmfast.Recording) -> None:
    engine, inside = load_network(path), []
    call = shmfast.Engine.__call__

    def counted(*arguments: object) -> object:
        result, seconds = timed(call, *arguments)
        inside.append(seconds)
        return result

    with mock.patch.object(shmfast.Engine, "__call__", counted):
        _, seconds = timed(shmfast.repair, recording, engine)
    print(f"{name}: {seconds:.2f} s, {sum(inside) / seconds:.0%} of it in the engine")


def main() -> None:
    each_loss()
    growth()
    example = shmfast.read(EXAMPLES / "palisaden_damaged.npy", rate=RATE)
    engine_share("the example", EXAMPLES / "palisaden.safetensors", example)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "untrained.safetensors"
        shmfast.save(shmfast.TFGFormer(CHANNELS, 256, blocks=1), path, scaling="window")
        hour = damaged(structure(HOUR), losses(HOUR)["at random"])
        engine_share("the hour, with a one-block TFGFormer", path, hour)


if __name__ == "__main__":
    main()
