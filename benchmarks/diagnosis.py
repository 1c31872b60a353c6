"""Diagnosis' accuracy on real recordings, and its time.

    python -m benchmarks.diagnosis liars --palisaden RAW.npy --turbine FILE.tdms
    python -m benchmarks.diagnosis healthy --palisaden RAW.npy --turbine FILE.tdms --painter F.npz
    python -m benchmarks.diagnosis injected --palisaden RAW.npy --turbine FILE.tdms
    python -m benchmarks.diagnosis time

docs/diagnosis.md says where the recordings come from.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import signal

import shmfast
from benchmarks.results import save_result
from benchmarks.structures import modes
from shmfast import LinearModel, Recording
from shmfast.base.timing import timed
from shmfast.diagnosis.comparison import Comparison, Fault
from shmfast.diagnosis.hours import SHORTEST
from shmfast.diagnosis.simulation.randomness import Rng
from shmfast.diagnosis.verdicts import hat_engine
from shmfast.evaluation.hat_scores import score_injected
from shmfast.models.cross_spectra import CrossSpectra
from shmfast.recordings.samples import Doubles

EXAMPLES = Path(__file__).parent.parent / "examples"
CASE_ROWS = 6144
_FEWEST_TURNS = 5
LIES = {
    "reversed": Fault("reversed", 0, -1),
    "gain 2": Fault("gain", 0, 2),
    "gain 0.5": Fault("gain", 0, 0.5),
    "2 samples late": Fault("clock", 0, 1, 2),
    "25 samples early": Fault("clock", 0, 1, -25),
    "swapped": Fault("swapped", 0),
    "its own resonance": Fault("detached", 0, 0),
    "coloured noise": Fault("detached", 0, 0),
}


def structures(args: argparse.Namespace) -> Iterator[tuple[str, LinearModel, Recording]]:
    """Each with a model of its first part, and the rest."""
    palisaden = shmfast.read(args.palisaden, rate=100, highpass=0.5, resample=20)
    for name, whole, cut in (
        ("Palisaden", palisaden, 36000),
        ("turbine", shmfast.read(args.turbine), 9000),
    ):
        yield name, shmfast.fit_linear(whole.rows(slice(cut))), whole.rows(slice(cut, None))


def lie(
    x: Doubles, name: str, channel: int, start: int, free: Sequence[int], rng: Rng
) -> dict[int, Fault]:
    """Changes `x` from row `start` on, and returns the faults. A partner is drawn from `free`."""
    fault, own = LIES[name]._replace(source=channel), x[:, channel].copy()
    if fault.label == "swapped":
        partner = int(rng.choice([c for c in free if c != channel]))
        x[start:, [channel, partner]] = x[start:, [partner, channel]]
        return {channel: fault._replace(source=partner), partner: fault}
    new = fault.gain * np.roll(own, int(fault.lag))
    if fault.label == "detached":
        taps = (
            signal.iirpeak(rng.uniform(0.1, 0.6), 10) if "resonance" in name else ([1], [1, -0.8])
        )
        new = signal.lfilter(*taps, rng.standard_normal(len(x)))
        new *= own.std() / new.std()
    x[start:, channel] = new[start:]
    return {channel: fault}


def blamed(recording: Recording, model: LinearModel | None) -> dict[int, Fault]:
    """What `diagnose` adds to the verdicts on single channels, without the time that HAT takes."""
    comparison = Comparison(recording, recording.data, model)
    refused = {-1: Fault("mismatch", 0)} if comparison.mismatch else {}
    return {found.column: found.fault for found in comparison.disagreements} | refused


def is_right(found: dict[int, Fault], truth: dict[int, Fault]) -> bool:
    return found.keys() == truth.keys() and all(
        found[c][:2] == fault[:2]
        and abs(found[c].gain - fault.gain) <= 0.1 * abs(fault.gain)
        and abs(found[c].lag - fault.lag) <= 1
        for c, fault in truth.items()
    )


def fill_error(
    recording: Recording, model: LinearModel, dead: int, also: Iterable[int] = ()
) -> float:
    x = recording.data.copy()
    x[:, [dead, *also]] = np.nan
    fixed = shmfast.repair(replace(recording, data=x), model, estimate_error=False)
    return float(np.std(fixed.data[:, dead] - recording.data[:, dead]))


def liars(args: argparse.Namespace) -> None:
    """Each fault on each channel: once from the first row, and once from a row at random."""
    rows, pairs, rng = [], [], np.random.default_rng(args.seed)
    for name, model, rest in structures(args):
        channels, stride = range(model.sensors), 4 if args.short else 1
        likeness = np.abs(np.corrcoef(rest.data.T))

        def piece(rest: Recording = rest) -> Recording:
            top = int(rng.integers(len(rest.data) - CASE_ROWS))
            return replace(rest, data=rest.data[top : top + CASE_ROWS].astype(np.float64))

        for kind in LIES:
            right, ratios = [], []
            for channel, late in ((c, late) for c in channels[::stride] for late in (False, True)):
                case, start = piece(), late * int(rng.integers(1024, CASE_ROWS // 2))
                truth = lie(case.data, kind, channel, start, channels, rng)
                right.append(is_right(blamed(case, model), truth))
                # The neighbour that is most like the liar is the one that it misleads most.
                dead = max(set(channels) - set(truth), key=likeness[channel].__getitem__)
                lost = replace(case, data=case.data.copy())
                lost.data[start:, list(truth)] = np.nan
                ratios.append(fill_error(case, model, dead) / fill_error(lost, model, dead))
            rows.append(
                f"| {name} | {kind} | {sum(right)} of {len(right)} | {np.median(ratios):.2f} | "
                f"{max(ratios):.2f} | {sum(r <= 1.25 for r in ratios)} |"
            )
        counts = Counter[str]()
        for one, other in ([*combinations(channels, 2)] * 2)[::stride]:
            case, (first, second) = piece(), rng.choice(list(LIES), 2).tolist()
            truth = lie(case.data, first, one, 0, [c for c in channels if c != other], rng)
            truth |= lie(case.data, second, other, 0, [c for c in channels if c not in truth], rng)
            found = blamed(case, model)
            wrong = bool(found.keys() - truth - {-1})
            counts.update(cases=1, right=is_right(found, truth), wrong=wrong, refused=-1 in found)
        pairs.append(f"| {name} | {' | '.join(map(str, counts.values()))} |")
    tables = [
        "The fill's error is a dead neighbour's, over its error with the liar given as lost.\n",
        "| structure | fault | named and sized rightly | error, median | worst | within 1.25 |",
        "| --- | --- | ---: | ---: | ---: | ---: |",
        *rows,
        "\n| two faults at once | cases | both right | a healthy channel blamed | refused |",
        "| --- | ---: | ---: | ---: | ---: |",
        *pairs,
    ]
    _save("liars", "Sensors that lie", tables)


def healthy(args: argparse.Namespace) -> None:
    rows = []

    def count(name: str, recordings: Sequence[Recording], model: LinearModel | None) -> None:
        verdicts = [v for one in recordings for v in shmfast.diagnose(one, reference=model)]
        repairs = [shmfast.repair(one, model) for one in recordings] if model else []
        alarms = sum(verdict.faulty for verdict in verdicts)
        left_out = sum(len(fixed.distrusted) for fixed in repairs) if model else ""
        rows.append(f"| {name} | {len(verdicts)} | {alarms} | {left_out} |")

    def pieces(whole: Recording) -> list[Recording]:
        length = min(round(SHORTEST * (whole.rate or 0)), len(whole.data))
        ends = range(length, len(whole.data) + 1, length)
        return [whole.rows(slice(end - length, end)) for end in ends]

    for name, model, rest in structures(args):
        count(f"{name}, with a model", pieces(rest), model)
        count(f"{name}, 50 times as large", pieces(replace(rest, data=50 * rest.data)), model)
        for change, length in (("higher", 97), ("lower", 103)):
            moved = replace(
                rest, data=signal.resample_poly(rest.data, length, 100), other_columns=()
            )
            count(f"{name}, frequencies 3% {change}", pieces(moved), model)
    raw = shmfast.read(args.palisaden, rate=100)
    count("Palisaden, raw at 100 Hz, no model", pieces(raw), None)
    count("turbine, no model", [shmfast.read(args.turbine)], None)
    with np.load(args.painter) as file:
        events = [Recording(x, 50) for x in sorted(file.values(), key=lambda x: np.abs(x).max())]
    count(
        "Painter Street, 6 large events by 14 small", events[14:], shmfast.fit_linear(events[:14])
    )
    count("Painter Street, every event, no model", events, None)
    head = [
        "| recording | verdicts | alarms | distrusted in `repair` |",
        "| --- | ---: | ---: | ---: |",
    ]
    _save("healthy", "False alarms, on stretches of up to 10 minutes", head + rows)


def injected(args: argparse.Namespace) -> None:
    palisaden = shmfast.read(args.palisaden, rate=100, highpass=0.5)
    recordings = [palisaden.rows(slice(120000, 180000)), shmfast.read(args.turbine)]
    scores = score_injected(recordings, hat_engine(args.model), args.seeds)
    _save(
        "injected", "Faults injected into 10 minutes of each recording", ["```", str(scores), "```"]
    )


def timing(args: argparse.Namespace) -> None:
    palisaden, rows = np.load(EXAMPLES / "palisaden_truth.npy"), []
    linear = shmfast.fit_linear(Recording(palisaden, 20))
    network = shmfast.load(EXAMPLES / "palisaden.safetensors")
    earlier, hour = np.split(modes(96_000, 38, np.linspace(0.3, 8, 12) / 20), [24_000])
    wide = shmfast.fit_linear(Recording(earlier, 20))
    for name, model, truth, spectra in (
        ("18 minutes of Palisaden | linear", linear, palisaden, linear.metadata.spectra),
        ("18 minutes of Palisaden | network", network, palisaden, linear.metadata.spectra),
        ("an hour of 38 channels | linear", wide, hour, wide.metadata.spectra),
    ):
        rng, (length, width) = np.random.default_rng(0), truth.shape
        losses = {
            "none": np.zeros(truth.shape, bool),
            "0.1% at random": rng.random(truth.shape) < 0.001,
            "10% at random": rng.random(truth.shape) < 0.1,
            "a dead channel": np.broadcast_to(np.arange(width) == 0, truth.shape),
            "5% in gaps of 5 s": (rng.random((length // 100 + 1, width)) < 0.05).repeat(100, 0),
        }
        for loss, lost in losses.items():
            damaged = Recording(np.where(lost[:length], np.nan, truth), 20)
            plain, checked = _least_times(damaged, model, [None, spectra], args.seconds) * 1000
            rows.append(
                f"| {name} | {loss} | {plain:.2f} | {checked:.2f} | {checked / plain:.2f} |"
            )
    head = [
        "The least time on the clock of many turns. The 38 channels are simulated.\n",
        "| recording | model | loss | unchecked, ms | checked, ms | ratio |",
        "| --- | --- | --- |" + " ---: |" * 3,
    ]
    _save("time", "What the check adds to a repair", head + rows)


def _least_times(
    recording: Recording,
    model: shmfast.Engine | LinearModel,
    choices: Sequence[CrossSpectra | None],
    seconds: float,
) -> Doubles:
    """Of a repair with each of those spectra. They take turns, so a disturbance hits all alike."""
    least, turns, end = np.full(len(choices), np.inf), 0, time.perf_counter() + seconds
    while turns < _FEWEST_TURNS or time.perf_counter() < end:
        for index, spectra in enumerate(choices):
            vars(model)["metadata"] = replace(model.metadata, spectra=spectra)
            least[index] = min(least[index], timed(shmfast.repair, recording, model)[1])
        turns += 1
    return least


def _save(action: str, title: str, lines: list[str]) -> None:
    save_result(
        f"diagnosis-{action}", title, f"python -m benchmarks.diagnosis {action}", "\n".join(lines)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Score or time diagnosis.")
    actions = parser.add_subparsers(required=True)
    (sub := actions.add_parser("time")).set_defaults(action=timing)
    sub.add_argument("--seconds", type=float, default=2, help="for each row")
    for action in (liars, healthy, injected):
        add = (sub := actions.add_parser(action.__name__)).add_argument
        sub.set_defaults(action=action)
        add("--palisaden", required=True, help="the raw .npy, at 100 Hz")
        add("--turbine", required=True, help="the wind turbine's .tdms")
        if action is liars:
            add("--seed", type=int, default=0)
            add("--short", action="store_true", help="a quarter of the cases, in under a minute")
        elif action is healthy:
            add("--painter", required=True, help="an .npz of Painter Street's events at 50 Hz")
        else:
            add("--model", help="default: the shipped HAT")
            add("--seeds", type=int, default=3)
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
