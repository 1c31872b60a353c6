"""Repairs the Palisaden excerpt, prints the error and the speed, and plots the result."""

import sys
from pathlib import Path

import numpy as np
import numpy.typing as npt
from matplotlib import mlab
from matplotlib.figure import Figure

import shmfast
from shmfast.base.timing import timed

HERE = Path(__file__).parent
RATE = 20.0
# The excerpt's stretches of 1,024 samples take these kinds of loss in turn.
STRETCH = 1024
KINDS = ("2 of 6 sensors dead", "30% lost at random", "gaps of 5 s")

Samples = npt.NDArray[np.floating]


def plot(truth: Samples, repaired: Samples, lost: npt.NDArray[np.bool_], path: Path) -> None:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    waveform, spectrum = figure.subplots(1, 2, width_ratios=(3, 2))
    channel = lost[:STRETCH].all(axis=0).argmax()

    shown = slice(200, 500)
    seconds = np.arange(len(truth))[shown] / RATE
    waveform.plot(seconds, truth[shown, channel], color="0.6", linewidth=2.5, label="truth")
    waveform.plot(seconds, repaired[shown, channel], color="C3", linewidth=1, label="repaired")
    title = f"Sensor {channel + 1} of the Palisaden building, while it is dead"
    waveform.set(title=title, xlabel="time (s)", ylabel="acceleration")
    waveform.legend(loc="lower right", ncols=2)

    for label, samples, color, width in (
        ("truth", truth, "0.6", 2.5),
        ("lost samples as zeros", np.where(lost, 0, truth), "C0", 1),
        ("repaired", repaired, "C3", 1),
    ):
        power, hertz = np.asarray(mlab.psd(samples[:, channel], NFFT=512, Fs=RATE, noverlap=256))
        band = (hertz >= 0.5) & (hertz <= 8)
        spectrum.semilogy(hertz[band], power[band], label=label, color=color, linewidth=width)
    spectrum.set(
        title="Its spectrum over 18 minutes", xlabel="frequency (Hz)", ylabel="power density"
    )
    spectrum.legend(loc="upper right", bbox_to_anchor=(0.8, 1), fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


def main(picture: Path) -> None:
    engine = shmfast.load(HERE / "palisaden.safetensors")
    recording = shmfast.read(HERE / "palisaden_damaged.npy", rate=RATE)
    # The truth is at hand, so the error needs no estimate.
    fixed, seconds = timed(lambda: shmfast.repair(recording, engine, estimate_error=False))

    truth, lost = np.load(HERE / "palisaden_truth.npy"), np.isnan(recording.data)
    duration = len(truth) / RATE
    print(
        f"Filled {lost.sum():,} samples, {lost.mean():.0%} "
        f"of {duration / 60:.0f} minutes of 6 channels,"
    )
    print(f"in {seconds:.2f} s: {duration / seconds:,.0f} times real time.")
    print("Relative error over the lost samples (filling with zeros scores 1):")
    print(f"  {'':<22}{'network':<10}no model")
    alone, signal = shmfast.repair(recording, estimate_error=False), truth / truth.std(axis=0)
    errors = [(result.data - truth) / truth.std(axis=0) for result in (fixed, alone)]
    for n, kind in enumerate(KINDS):
        chosen = lost & (np.arange(len(truth)) // STRETCH % len(KINDS) == n)[:, None]
        network, linear = (
            np.linalg.norm(e[chosen]) / np.linalg.norm(signal[chosen]) for e in errors
        )
        print(f"  {kind:<22}{network:<10.3f}{linear:.3f}")
    plot(truth, fixed.data, lost, picture)
    print(f"Saved the waveform and spectrum as {picture}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo.png"))
