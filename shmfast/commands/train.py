"""Train a model on recordings of one structure."""

from __future__ import annotations

import dataclasses
from argparse import ArgumentParser, Namespace

from shmfast import api
from shmfast.architecture import whole_number
from shmfast.commands import options
from shmfast.errors import require
from shmfast.training.settings import Settings


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output(parser)
    options.add_threads(parser)
    parser.add_argument("--method", choices=["tfgformer"], default="tfgformer")
    for field in dataclasses.fields(Settings):
        text = f"{field.metadata['help']} (default: {field.default})"
        parser.add_argument(
            f"--{field.name}", type=type(field.default), default=field.default, help=text
        )


def run(args: Namespace) -> None:
    settings = Settings(**{f.name: getattr(args, f.name) for f in dataclasses.fields(Settings)})
    options.check_output(args.output, args.inputs)
    recordings = options.read_each(args)
    training = require("shmfast.training.tfgformer", "training", extra="torch")
    import torch

    torch.set_flush_denormal(True)
    if args.threads is not None:
        torch.set_num_threads(whole_number("threads", args.threads, 1, 1024))
    model, scaling, error = training.train(recordings, settings)
    first = recordings[0]
    api.save(model, args.output, first.channels, first.units, first.rate, scaling)
    print(f"validation error {error:.3f} over hidden samples, where filling with the mean scores 1")
