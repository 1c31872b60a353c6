"""Diagnosis' accuracy on real recordings, and its time beside HAT's engine.

    python -m benchmarks.diagnosis score --palisaden Palisaden_dataset.npy --turbine FILE.tdms
    python -m benchmarks.diagnosis time

docs/diagnosis.md says where the recordings come from.
"""

from __future__ import annotations

import argparse
import statistics
from collections import Counter

import numpy as np

import shmfast
from shmfast.base.timing import timed
from shmfast.diagnosis import diagnose
from shmfast.diagnosis.hours import HOUR, SHORTEST
from shmfast.diagnosis.simulation.structures import healthy
from shmfast.diagnosis.verdicts import hat_engine
from shmfast.evaluation.hat_scores import score_injected


def score(args: argparse.Namespace) -> None:
    engine = hat_engine(args.model)
    recordings = {
        "Palisaden": shmfast.read(args.palisaden, rate=100, highpass=0.5),
        "turbine": shmfast.read(args.turbine),
    }
    for name, whole in recordings.items():
        assert whole.rate
        length = round(SHORTEST * whole.rate)
        ends = range(length, len(whole.data) + 1, length)
        pieces = [whole.rows(slice(end - length, end)) for end in ends]
        for cut, parts in (("as it is", [whole]), ("in pieces of 10 minutes", pieces)):
            labels = Counter(verdict.label for part in parts for verdict in diagnose(part, engine))
            print(f"{name}, {cut}: {dict(labels)}")
    print(score_injected(recordings.values(), engine, args.seeds))


def timing(args: argparse.Namespace) -> None:
    engine, rng = hat_engine(args.model), np.random.default_rng(0)
    for rate in (20, 100):
        data = np.stack([healthy(rng, HOUR * rate, rate) for _ in range(38)], axis=1)
        recording = shmfast.Recording(np.where(rng.random(data.shape) < 0.1, np.nan, data), rate)
        inputs = shmfast.prepare_for_hat(recording.data.T, rate)
        rounds = [(timed(engine, inputs)[1], timed(diagnose, recording, engine)[1]) for _ in "123"]
        alone, whole = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"an hour of 38 channels at {rate} Hz, 10% lost: engine {alone:.2f} s, "
            f"diagnose {whole:.2f} s, ratio {whole / alone:.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Score or time diagnosis.")
    parser.add_argument("--model", help="default: the shipped HAT")
    actions = parser.add_subparsers(required=True)
    actions.add_parser("time").set_defaults(action=timing)
    scoring = actions.add_parser("score")
    scoring.set_defaults(action=score)
    scoring.add_argument("--palisaden", required=True, help="the raw .npy, at 100 Hz")
    scoring.add_argument("--turbine", required=True, help="the wind turbine's .tdms")
    scoring.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
