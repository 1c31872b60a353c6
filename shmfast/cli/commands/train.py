"""Train a model on recordings of one structure."""

from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace

from shmfast.base.arguments import whole_number
from shmfast.base.errors import needs_extra
from shmfast.cli import options
from shmfast.engines import api
from shmfast.training.settings import Settings
from shmfast.training.splits import Split, split_by_time

_LINEAR_WINDOW = 64  # the fewest samples to fit on, and to validate on
_SCALE = "over hidden samples, where filling with the mean scores 1"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output(parser)
    options.add_threads(parser)
    parser.add_argument(
        "--method",
        choices=list(_METHODS),
        default="tfgformer",
        help="tfgformer (the default) and linear repair; hat diagnoses",
    )
    parser.add_argument("--labels", metavar="FILE", help="HAT's: hours by channels, of 1 to 7")
    for field in dataclasses.fields(Settings):
        default = "" if field.default is None else f" (default: {field.default})"
        parser.add_argument(
            _flag(field.name), type=field.metadata["type"], help=field.metadata["help"] + default
        )


def run(args: Namespace) -> None:
    given = [f for f in dataclasses.fields(Settings) if getattr(args, f.name) is not None]
    for field in given:
        if args.method not in field.metadata["methods"]:
            raise ValueError(f"{_flag(field.name)} does not apply to --method {args.method}")
    if (args.method == "hat") != bool(args.labels):
        raise ValueError("--method hat and --labels FILE go together")
    settings = Settings(**{field.name: getattr(args, field.name) for field in given})
    options.check_output(args.output, [*args.inputs, *filter(None, [args.labels])])
    _METHODS[args.method](args, settings)


def _tfgformer(args: Namespace, settings: Settings) -> None:
    from shmfast.evaluation import validation_error

    split = split_by_time(options.read_each(args), settings.samples)
    _start_torch(args)
    from shmfast.training.tfgformer import train_tfgformer

    model, scaling = train_tfgformer(split, settings, args.output)
    first = split.used[0]
    api.save(model, args.output, first.channels, first.units, first.rate, scaling, split.used)
    _discard_checkpoints(args)

    network = validation_error(api.load(args.output, threads=args.threads), split.validation)
    linear = _linear_error(split)
    print(
        f"validation error {_SCALE}\n  network        {network:.3f}\n  linear method  {linear:.3f}"
    )
    if network < linear:
        print(f"Use the network: shmfast repair --model {args.output}")
    else:
        print("Use the linear method: shmfast train --method linear, or repair with no model")


def _linear(args: Namespace, settings: Settings) -> None:
    from shmfast.models.linear import fit_linear

    split = split_by_time(options.read_each(args), _LINEAR_WINDOW)
    api.save(fit_linear(split.used), args.output)
    print(f"validation error {_linear_error(split):.3f} {_SCALE}")


def _hat(args: Namespace, settings: Settings) -> None:
    _start_torch(args)
    from shmfast.training.labelled import train_hat

    model, error, shipped = train_hat(options.iter_each(args), args.labels, settings, args.output)
    api.save(model, args.output)
    _discard_checkpoints(args)
    print("validation error: the share of wrong verdicts in the last hours, averaged over classes")
    print(f"  this HAT     {error:.3f}\n  shipped HAT  {shipped:.3f}")
    if error < shipped:
        print(f"Use this HAT: shmfast diagnose --model {args.output}")
    else:
        print("Use the shipped HAT: shmfast diagnose with no model")


def _linear_error(split: Split) -> float:
    from shmfast.evaluation import validation_error
    from shmfast.models.linear import fit_linear

    return validation_error(fit_linear(split.training), split.validation)


def _start_torch(args: Namespace) -> None:
    with needs_extra("torch", "training a network"):
        import torch
        import tqdm  # noqa: F401

    torch.set_flush_denormal(True)
    if args.threads is not None:
        torch.set_num_threads(whole_number("threads", args.threads, 1, 1024))


def _discard_checkpoints(args: Namespace) -> None:
    from shmfast.training.checkpoint import discard_checkpoints

    discard_checkpoints(args.output)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


_METHODS = {"tfgformer": _tfgformer, "linear": _linear, "hat": _hat}
