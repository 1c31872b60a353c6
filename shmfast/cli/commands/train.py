"""Train a model on recordings of one structure."""

from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from shmfast.base.errors import needs_extra
from shmfast.cli import options
from shmfast.engines import api
from shmfast.evaluation import validation_error
from shmfast.models.linear import fit_linear
from shmfast.models.metadata import Metadata
from shmfast.models.model import Model
from shmfast.models.model_file import read_model, write_model
from shmfast.models.provenance import seen
from shmfast.networks.architecture import TFGFormerArchitecture
from shmfast.training.settings import Settings
from shmfast.training.splits import Split, split_by_time

if TYPE_CHECKING:
    from torch import nn

_LINEAR_WINDOW = 64  # the fewest samples to fit on, and to validate on
_SCALE = "over hidden samples, where filling with the mean scores 1"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output(parser)
    options.add_threads(parser)
    parser.add_argument(
        "--method",
        choices=list(_METHODS),
        help="linear and tfgformer repair, and hat diagnoses "
        "(default: linear, unless another option is a network's)",
    )
    parser.add_argument("--from", dest="start", metavar="FILE", help="a network to fine-tune")
    parser.add_argument("--labels", metavar="FILE", help="HAT's classes, as hours by channels")
    for field in dataclasses.fields(Settings):
        default = "" if field.default is None else f" (default: {field.default})"
        parser.add_argument(
            _flag(field.name), type=field.metadata["type"], help=field.metadata["help"] + default
        )


def run(args: Namespace) -> None:
    fields = [f for f in dataclasses.fields(Settings) if getattr(args, f.name) is not None]
    given = {field.name: getattr(args, field.name) for field in fields}
    start = None if args.start is None else read_model(args.start)
    implied = start.kind if start else "hat" if args.labels else "tfgformer" if given else "linear"
    method = args.method or implied
    if start and method != start.kind:
        raise ValueError(f"{args.start} is for --method {start.kind}, not {method}")
    for field in fields:
        if method not in field.metadata["methods"]:
            raise ValueError(f"{_flag(field.name)} does not apply to --method {method}")
    if (method == "hat") != bool(args.labels):
        raise ValueError("--method hat and --labels FILE go together")
    if start and isinstance(sizes := start.network.architecture, TFGFormerArchitecture):
        if fixed := {"blocks", "gate"} & given.keys():
            raise ValueError(f"{_flag(min(fixed))} cannot change with --from")
        given.setdefault("samples", sizes.samples)
    options.check_output(args.output, [*args.inputs, *filter(None, [args.labels, args.start])])
    settings = Settings(**given)
    with nullcontext() if method == "linear" else _torch_set_up(args.threads):
        _METHODS[method](args, settings, start)


def _tfgformer(args: Namespace, settings: Settings, start: Model | None) -> None:
    split = split_by_time(options.read_each(args), settings.samples, args.keep_flat)
    from shmfast.training.tfgformer import train_tfgformer

    network = start.trainable() if start else None
    model, scaling = train_tfgformer(split, settings, args.output, network)
    first = split.used[0]
    channels = first.channels, first.units, first.rate
    known = Metadata().updated(first.data.shape[1], *channels, scaling, map(seen, split.used))
    _save(model, known.with_spectra_of(split.used, first.data.shape[1]), start, args.output)

    error = validation_error(api.load(args.output, threads=args.threads), split.validation)
    linear = _linear_error(split)
    print(f"validation error {_SCALE}\n  network        {error:.3f}\n  linear method  {linear:.3f}")
    if error < linear:
        print(f"Use the network: shmfast repair --model {args.output}")
    else:
        print("Use the linear method: shmfast train --method linear, or repair with no model")


def _linear(args: Namespace, settings: Settings, start: Model | None) -> None:
    split = split_by_time(options.read_each(args), _LINEAR_WINDOW, args.keep_flat)
    api.save(fit_linear(split.used, keep_flat=True), args.output)
    print(f"validation error {_linear_error(split):.3f} {_SCALE}")


def _hat(args: Namespace, settings: Settings, start: Model | None) -> None:
    from shmfast.training.labelled import train_hat

    network = start.trainable() if start else None
    model, error, before, hours = train_hat(
        options.iter_each(args), args.labels, settings, args.output, network
    )
    _save(model, Metadata(trained_on=tuple(hours)), start, args.output)
    print("validation error: the share of wrong verdicts in the last hours, averaged over classes")
    print(f"  this HAT     {error:.3f}")
    if before is not None:
        print(f"  {args.start or 'shipped HAT':<11}  {before:.3f}")
    if before is None or error < before:
        print(f"Use this HAT: shmfast diagnose --model {args.output}")
    elif start:
        print(f"Keep the HAT that you had: shmfast diagnose --model {args.start}")
    else:
        print("Use the shipped HAT: shmfast diagnose with no model")


def _save(model: nn.Module, known: Metadata, start: Model | None, output: str) -> None:
    """A fine-tuned network has also seen the rows that its first training did."""
    from shmfast.engines.modules.snapshot import take_snapshot
    from shmfast.training.checkpoint import discard_checkpoints

    earlier = (start and start.metadata.trained_on) or ()
    known = dataclasses.replace(known, trained_on=(*earlier, *(known.trained_on or ())))
    write_model(dataclasses.replace(take_snapshot(model), metadata=known), output)
    discard_checkpoints(output)


def _linear_error(split: Split) -> float:
    return validation_error(fit_linear(split.training, keep_flat=True), split.validation)


@contextmanager
def _torch_set_up(threads: int | None) -> Iterator[None]:
    with needs_extra("torch", "training a network"):
        import torch
        import tqdm  # noqa: F401

    if threads is not None:
        torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


_METHODS = {"linear": _linear, "tfgformer": _tfgformer, "hat": _hat}
