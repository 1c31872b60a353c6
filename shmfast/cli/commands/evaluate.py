"""Score a model on known samples, beside the linear method and interpolation; or score a HAT."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from shmfast.cli import options
from shmfast.diagnosis.verdicts import hat_engine
from shmfast.engines import api
from shmfast.engines.engine import Engine
from shmfast.evaluation import Evaluation, evaluate

if TYPE_CHECKING:
    from shmfast.evaluation.hat_scores import HatScores

_FOR_REPAIR = ("dead", "dead_channels", "scattered", "gaps", "noise")


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_threads(parser)
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="FILE",
        help="repeat it to compare several; default: score the linear method alone",
    )
    parser.add_argument("--seeds", type=int, default=5, help="how many draws (default: 5)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")

    loss = parser.add_argument_group("what to hide (default: dead sensors, scattered loss, gaps)")
    dead = loss.add_mutually_exclusive_group()
    dead.add_argument("--dead", type=int, metavar="N", help="this many sensors, drawn at random")
    dead.add_argument("--dead-channels", type=options.names, metavar="A,B", help="these sensors")
    loss.add_argument("--scattered", type=float, metavar="SHARE", help="as in 0.3, at random")
    loss.add_argument("--gaps", type=float, metavar="SECONDS", help="gaps of this length")
    loss.add_argument(
        "--noise", type=float, metavar="SHARE", help="also add noise of this many deviations"
    )

    hat = parser.add_argument_group("HAT (the shipped one, unless --model is another)")
    truth = hat.add_mutually_exclusive_group()
    truth.add_argument("--labels", metavar="FILE", help="the true class of each hour and channel")
    truth.add_argument(
        "--inject", action="store_true", help="take the channels as healthy, and inject faults"
    )


def run(args: Namespace) -> None:
    models = {path: api.load(path, threads=args.threads) for path in args.model}
    hats = [path for path, model in models.items() if model.kind == "hat"]
    result: Evaluation | HatScores
    if hats or args.labels or args.inject:
        if others := [path for path in models if path not in hats]:
            raise ValueError(f"--labels and --inject score a HAT, and {others[0]} is not one")
        if len(hats) > 1:
            raise ValueError("HATs are scored one at a time; give one --model")
        result = _score_hat(args, hat_engine(hats[0] if hats else None, args.threads))
    else:
        result = evaluate(
            options.read_each(args),
            models if len(models) > 1 else next(iter(models.values()), None),
            dead=args.dead_channels or args.dead,
            scattered=args.scattered,
            gaps=args.gaps,
            noise=args.noise or 0.0,
            seeds=args.seeds,
            keep_flat=args.keep_flat,
        )
    print(json.dumps(result.as_json(), indent=2) if args.json else result)


def _score_hat(args: Namespace, hat: Engine) -> HatScores:
    from shmfast.evaluation.hat_scores import score_injected, score_labelled

    for name in _FOR_REPAIR:
        if getattr(args, name) is not None:
            raise ValueError(f"--{name.replace('_', '-')} is for scoring a repair, not a HAT")
    if args.labels:
        return score_labelled(options.iter_each(args), args.labels, hat)
    return score_injected(options.iter_each(args), hat, args.seeds)
