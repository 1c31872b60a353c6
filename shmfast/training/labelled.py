"""Trains a HAT further, on a user's labelled hours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, cast

import numpy as np
import numpy.typing as npt
import torch

from shmfast.base.files import PathLike
from shmfast.diagnosis.hours import prepared
from shmfast.diagnosis.labels import UNLABELLED, Classes, classes_in, labelled_hours, read_labels
from shmfast.diagnosis.simulation.randomness import Rng
from shmfast.diagnosis.verdicts import SHIPPED_HAT
from shmfast.models.metadata import Seen
from shmfast.models.model_file import read_model
from shmfast.models.provenance import seen
from shmfast.networks.architecture import FAULTS, SEGMENT, HATArchitecture
from shmfast.networks.reference import reference
from shmfast.networks.reference.hat import HAT
from shmfast.networks.weights import Network
from shmfast.recordings.recording import Recording
from shmfast.training.checkpoint import checkpoint_path
from shmfast.training.hat import hat_task
from shmfast.training.loop import Budget, chosen_device, fit
from shmfast.training.settings import Settings
from shmfast.training.simulated import Labelled, simulated_batch

DEFAULT_STEPS = 300
VALIDATION_SHARE = 0.2
_REGRESSED, _START_LOGIT = 64, 4.0


class Example(NamedTuple):
    x: npt.NDArray[np.float16]  # prepared; a month of 38 channels takes 2 GB
    label: int


class TrainedHAT(NamedTuple):
    model: HAT
    validation_error: float
    start_error: float | None  # on the same hours, if the starting HAT has these classes
    trained_on: list[Seen]


def train_hat(
    recordings: Iterable[Recording],
    labels: PathLike,
    settings: Settings,
    output: PathLike | None = None,
    start: Network | None = None,
) -> TrainedHAT:
    """Train on the first hours, and keep the weights that do best on the last fifth.

    It starts from `start`, or else from the shipped HAT.
    """
    start = start or read_model(SHIPPED_HAT).trainable()
    start_names = cast(HATArchitecture, start.architecture).classes
    names = _classes(labels, start_names)
    device, budget = chosen_device(settings.device), Budget.of(settings, DEFAULT_STEPS)
    training, held_out, hours = _split(labelled_hours(recordings, labels, names))
    classes = np.array([example.label for example in training])
    # Rare classes are drawn more often than they occur, but not as often as common ones.
    chances = np.bincount(classes)[classes] ** -0.5
    chances /= chances.sum()

    def draw(rng: Rng) -> Iterator[Labelled]:
        """An hour at a time, which bounds the memory."""
        for index in rng.choice(len(training), settings.batch, p=chances):
            yield _as_batch(training[index])
        # A few simulated cases keep alive the classes that the labels lack.
        if names == FAULTS:
            seed = settings.seed, int(rng.integers(2**62))
            yield simulated_batch(seed, len(training[0].x) // SEGMENT)

    model = _with_classes(start, names, training)
    checks = _of_each_class(held_out, budget.validation_examples(settings.batch))
    task = hat_task(model.to(device), draw, list(map(_as_batch, checks)), learning_rate=5e-4)
    start_error = task.validate() if names == start_names else None
    data = [classes, *(example.x for example in training + held_out), *start.weights.values()]
    error = fit(task, budget, settings.seed, checkpoint_path(output, settings, data))
    return TrainedHAT(model.cpu(), error, start_error, hours)


def _classes(labels: PathLike, known: tuple[str, ...]) -> tuple[str, ...]:
    """The starting HAT's classes if they cover the labels, and otherwise the labels' own."""
    try:
        read_labels(labels, known)
    except ValueError:
        return classes_in(labels)
    return known


@torch.no_grad()
def _with_classes(start: Network, names: tuple[str, ...], examples: list[Example]) -> HAT:
    """For other classes the classifier starts from a ridge regression; gradients are too slow."""
    weights = {name: torch.from_numpy(array) for name, array in start.weights.items()}
    if names != cast(HATArchitecture, start.architecture).classes:
        some, encoder = _of_each_class(examples, _REGRESSED), reference(start)
        encoder.add_module("classifier", torch.nn.Identity())
        features = torch.cat([encoder(torch.from_numpy(_as_batch(e).x)) for e in some])
        logits = _START_LOGIT * torch.eye(len(names))[[example.label for example in some]]
        centred = features - features.mean(0)
        products = centred.T @ centred
        ridge = (0.01 * products.trace() + 1e-6) * torch.eye(len(products))
        weight = torch.linalg.solve(products + ridge, centred.T @ logits)
        bias = logits.mean(0) - features.mean(0) @ weight
        weights |= {"classifier.weight": weight.T, "classifier.bias": bias}
    model = HAT(names, dropout=0, attention_dropout=0)
    model.load_state_dict(model.state_dict() | weights)
    return model


def _split(
    hours: Iterable[tuple[Recording, Classes]],
) -> tuple[list[Example], list[Example], list[Seen]]:
    """The examples to train on and to validate on, and the hours that they came from."""
    by_hour, used = [], []
    for hour, classes in hours:
        if examples := [
            Example(prepared(x, hour.rate or 0).astype(np.float16), int(label))
            for x, label in zip(hour.data.T, classes, strict=True)
            if label != UNLABELLED
        ]:
            by_hour.append(examples)
            used.append(seen(hour))
    if len(by_hour) < 2:
        raise ValueError("training HAT needs labels in at least two hours, to validate on the last")
    cut = len(by_hour) - max(1, round(VALIDATION_SHARE * len(by_hour)))
    training, held_out = ([e for hour in p for e in hour] for p in (by_hour[:cut], by_hour[cut:]))
    return training, held_out, used


def _of_each_class(examples: list[Example], count: int) -> list[Example]:
    """About `count` examples, shared equally among the classes, and spread over time."""
    by_class = [
        [e for e in examples if e.label == label] for label in sorted({e.label for e in examples})
    ]
    each = max(2, count // len(by_class))
    return [e for some in by_class for e in some[:: max(1, len(some) // each)][:each]]


def _as_batch(example: Example) -> Labelled:
    return Labelled(example.x[None].astype(np.float32), np.array([example.label]))
