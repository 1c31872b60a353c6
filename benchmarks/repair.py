"""How well and how fast `repair` fills ambient vibration, and what loggers really produce.

python -m benchmarks.repair accuracy
python -m benchmarks.repair speed
python -m benchmarks.repair delay
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import signal

import shmfast
from benchmarks.results import save_result
from benchmarks.structures import earthquake, fatigue_damage, modal_damping, modes
from shmfast import Recording, Stream, fit_linear, repair
from shmfast.base.timing import timed
from shmfast.models.repair_model import RepairModel
from shmfast.recordings import loss_patterns
from shmfast.recordings.samples import Doubles, Mask, Samples, interpolated

EXAMPLES = Path(__file__).parent.parent / "examples"
RATE, HOUR, CHANNELS = 20.0, 72_000, 38
PALISADEN_MODES = np.array([1.90, 2.44, 2.69]) / RATE


class Case(NamedTuple):
    name: str
    truth: Doubles
    lost: Mask
    written: Doubles | float = np.nan  # what the logger put in the lost samples' place
    model: RepairModel | None = None
    vibration: Doubles | None = None  # what the error is relative to, if not all of the truth
    below: float | None = None  # only the error under this many cycles a sample counts


def palisaden() -> Doubles:
    data = np.load(EXAMPLES / "palisaden_truth.npy").astype(np.float64)
    return data / data.std(axis=0)


def ambient_cases(rng: np.random.Generator) -> Iterator[Case]:
    earlier, truth = np.split(palisaden(), 2)
    model, shape = fit_linear(Recording(earlier)), truth.shape
    scattered, gaps = (
        loss_patterns.scattered(rng, shape, 0.3),
        loss_patterns.gaps(rng, shape, 200, 1000),
    )
    dead = np.tile(np.arange(6) == 1, (len(truth), 1))
    yield Case("Palisaden, 30% at random", truth, scattered)
    yield Case("the same, with a model", truth, scattered, model=model)
    yield Case("Palisaden, a dead channel, with a model", truth, dead, model=model)
    yield Case(
        "Palisaden, 30% in blackouts of 10 s", truth, loss_patterns.blackouts(rng, shape, 200, 667)
    )
    yield Case("Palisaden, 20% in gaps of 10 s", truth, gaps)
    last = np.maximum.accumulate(np.where(gaps, 0, np.arange(len(truth))[:, None]))
    yield Case("the same, written as zeros", truth, gaps, 0)
    yield Case("the same, as the last value", truth, gaps, np.take_along_axis(truth, last, axis=0))
    yield Case("the same, as -9999", truth, gaps, -9999)
    yield Case("the same, as zeros on an offset of 981", truth + 981, gaps, 0)
    jumped, lost = truth.copy(), loss_patterns.scattered(rng, shape, 0.1) & dead
    jumped[3000:, 1] += 100
    jumped[7000:, 1] -= 300
    lost[2999:3001] = lost[6999:7001] = False  # no method can tell which side those are on
    yield Case("Palisaden, jumps of +100 and -300, 10% at random", jumped, lost, vibration=truth)


def simulated_cases(rng: np.random.Generator) -> Iterator[Case]:
    truth = modes(180_000, 16, np.linspace(0.05, 0.33, 6) / 100)
    lost = loss_patterns.gaps(rng, truth.shape, 2000, 40_000)
    yield Case("modes at 0.05 to 0.33 Hz, at 100 Hz, 5% in gaps of 20 s", truth, lost)
    yield Case("the same, at 20 Hz", truth[::5], lost[::5])
    truth = modes(60_000, 8, np.array([0.22, 0.5, 0.8]) / 250)
    truth += 3 * modes(60_000, 8, np.linspace(0.02, 0.44, 9), 0.05, noise=0.3, seed=1)
    lost = loss_patterns.gaps(rng, truth.shape, 1250, 12_500)
    yield Case("a tower at 250 Hz, gaps of 5 s, error under 1 Hz", truth, lost, below=1 / 250)

    event, rows = earthquake(3000), slice(12_000, 15_000)
    truth = 0.05 * rng.standard_normal((30_000, event.shape[1]))
    quiet = fit_linear(Recording(truth[:5000].copy()))
    truth[rows] += event
    lost = loss_patterns.scattered(rng, truth.shape, 0.1)
    yield Case("an earthquake in 10 quiet minutes, 10% at random", truth, lost)
    yield Case("the same, cut out", truth[rows], lost[rows])
    yield Case("the same, with a model of the quiet part", truth[rows], lost[rows], model=quiet)
    peak, column = np.unravel_index(np.abs(event).argmax(), event.shape)
    lost = np.zeros(event.shape, bool)
    lost[peak - 50 : peak + 50, column] = True
    yield Case("an earthquake, a gap of 2 s at its peak", event, lost)


def accuracy_row(case: Case) -> str:
    def size(values: Doubles) -> float:
        if case.below:
            low_pass = signal.butter(4, case.below, fs=1, output="sos")
            values = signal.sosfiltfilt(low_pass, values, axis=0)
        return float(np.linalg.norm(values[case.lost]))

    truth, vibration = case.truth, case.truth if case.vibration is None else case.vibration
    damaged = Recording(np.where(case.lost, case.written, truth))
    fixed = repair(damaged, case.model, np.inf)
    joined = np.nan_to_num(interpolated(np.where(case.lost, np.nan, truth)))
    errors = [size(x - truth) / size(vibration - vibration.mean(0)) for x in (joined, fixed.data)]
    filled = case.lost & (fixed.sigma > 0)
    ratio = np.sqrt(np.mean(((fixed.data - truth)[filled] / fixed.sigma[filled]) ** 2))
    return f"| {case.name} | {errors[0]:.3f} | {errors[1]:.3f} | {ratio:.2f} |"


def energy_rows() -> Iterator[str]:
    truth = palisaden()
    lost = loss_patterns.blackouts(np.random.default_rng(0), truth.shape, 200, 667)
    damaged = Recording(np.where(lost, np.nan, truth))
    fills = {
        "interpolation": interpolated(damaged.data),
        "mean": repair(damaged).data,
        "draw": repair(damaged, fill="draw").data,
    }
    for name, data in fills.items():
        damping = modal_damping(data, PALISADEN_MODES) / modal_damping(truth, PALISADEN_MODES)
        damage = fatigue_damage(data) / fatigue_damage(truth)
        yield f"| {name} | {data.std():.3f} | {damage:.3f} | {damping.mean():.3f} |"


def accuracy() -> list[str]:
    rng = np.random.default_rng(0)
    return [
        "The error is over the lost samples, relative to the vibration there: the mean scores 1.",
        "Interpolation is told which samples are lost. Repair has no model unless a case says so.",
        "Palisaden is the excerpt in examples/, and the rest is simulated.",
        "",
        "| case | interpolation | repair | RMS of the error over sigma |",
        "| --- | ---: | ---: | ---: |",
        *map(accuracy_row, [*ambient_cases(rng), *simulated_cases(rng)]),
        "",
        "Palisaden with 30% in blackouts of 10 s, as shares of the truth:",
        "",
        "| fill | RMS | rainflow damage, m = 3 | damping, mean of three modes |",
        "| --- | ---: | ---: | ---: |",
        *energy_rows(),
    ]


def speed() -> list[str]:
    rng, shape = np.random.default_rng(1), (HOUR, CHANNELS)
    earlier, truth = np.split(modes(2 * HOUR, CHANNELS, rng.uniform(0.01, 0.4, 24), 0.01, 0.1), 2)
    model, fitting = timed(fit_linear, Recording(earlier, RATE))
    losses = {
        "at random": loss_patterns.scattered(rng, shape, 0.1),
        "gaps of 5 s": loss_patterns.gaps(rng, shape, 100, 1000),
        "4 dead sensors": loss_patterns.dead_sensors(rng, shape, 4, HOUR // 3),
        "packets of 0.5 s": loss_patterns.blackouts(rng, shape, 10, 100),
    }
    lines = [
        f"An hour of {CHANNELS} simulated channels at 20 Hz, in seconds; each is the fastest of 3.",
        f"A fit takes {fitting:.2f} s. All but the first column use that model.",
        "The streams get one second of rows at a time.",
        "",
        "| 10% lost | no model | model | then `sigma` | a draw | `Stream` | with `delay=2` |",
        "| --- | ---: | ---: | ---: | ---: | ---: | ---: |",
    ]
    for name, lost in losses.items():
        damaged = Recording(np.where(lost, np.nan, truth).astype(np.float32), RATE)
        seconds = [
            fastest(repair, damaged),
            fastest(repair, damaged, model),
            min(timed(getattr, repair(damaged, model), "sigma")[1] for _ in range(3)),
            fastest(repair, damaged, model, None, "draw"),
            *(fastest(streamed, Stream(model, delay=d), damaged.data) for d in (None, 2)),
        ]
        lines.append(f"| {name} | {' | '.join(f'{s:.3f}' for s in seconds)} |")

    example = shmfast.read(EXAMPLES / "palisaden_damaged.npy", rate=RATE)
    network = fastest(repair, example, shmfast.load(EXAMPLES / "palisaden.safetensors"))
    return [*lines, "", f"The network in examples/ repairs its 18 minutes in {network:.2f} s."]


def fastest(function: Callable[..., object], *arguments: object) -> float:
    return min(timed(function, *arguments)[1] for _ in range(3))


def streamed(stream: Stream, data: Samples) -> Samples:
    blocks = [stream.push(data[top : top + int(RATE)]) for top in range(0, len(data), int(RATE))]
    return np.concatenate([block.data for block in [*blocks, stream.finish()]])


def delay() -> list[str]:
    rng, (earlier, truth) = (
        np.random.default_rng(0),
        np.split(np.load(EXAMPLES / "palisaden_truth.npy"), 2),
    )
    models = {
        "linear": fit_linear(Recording(earlier, RATE)),
        "TFGFormer": shmfast.load(EXAMPLES / "palisaden.safetensors"),
    }
    losses = {
        "30% at random": loss_patterns.scattered(rng, truth.shape, 0.3),
        "gaps of 5 s": loss_patterns.gaps(rng, truth.shape, 100, 1000),
        "a dead sensor": np.tile(np.arange(6) == 1, (len(truth), 1)),
        "blackouts of 0.5 s": loss_patterns.blackouts(rng, truth.shape, 10, 100),
    }
    delays = (0, 0.5, 1, 2, 5, 20)
    lines = [
        "The second half of the Palisaden excerpt in examples/, at 20 Hz. The linear model is",
        "fitted on the first half. A stream's error is a multiple of that of `repair`, which a",
        "stream with no `delay` equals. Its own is the most that it then holds back.",
        "",
        f"| model | loss | `repair` | {' | '.join(f'{d} s' for d in delays)} | its own delay |",
        "| --- | --- |" + " ---: |" * (len(delays) + 2),
    ]
    for (name, model), (loss, lost) in product(models.items(), losses.items()):
        damaged = np.where(lost, np.nan, truth)
        # Without a wait, a network would run once for each row.
        fills = [repair(Recording(damaged), model).data]
        fills += [
            streamed(Stream(model, delay=d), damaged) for d in delays if d > 1 or name == "linear"
        ]
        whole, *errors = (
            np.linalg.norm(((x - truth) / truth.std(0))[lost]) / lost.sum() ** 0.5 for x in fills
        )
        cells = [""] * (len(delays) - len(errors)) + [f"{error / whole:.3f}" for error in errors]
        own = Stream(model).delay / RATE
        lines.append(f"| {name} | {loss} | {whole:.3f} | {' | '.join(cells)} | {own:.0f} s |")
    return lines


TABLES = {
    "accuracy": ("The accuracy of repair", accuracy),
    "speed": ("The speed of repair", speed),
    "delay": ("A stream's error against its delay", delay),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure repair.")
    parser.add_argument("table", choices=TABLES)
    name = parser.parse_args().table
    title, table = TABLES[name]
    save_result(f"repair-{name}", title, f"python -m benchmarks.repair {name}", "\n".join(table()))


if __name__ == "__main__":
    main()
