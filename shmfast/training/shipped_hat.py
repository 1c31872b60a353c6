"""Train the HAT that ships with shmfast, on simulated structures and faults alone."""

from __future__ import annotations

import argparse

import torch

from shmfast.base.files import check_writable
from shmfast.engines import api
from shmfast.training.hat import untrained_hat
from shmfast.training.hat_stages import train_in_stages
from shmfast.training.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", required=True, help="the model file to write")
    parser.add_argument("--minutes", type=float, default=40, help="training time (default: 40)")
    args = parser.parse_args()
    check_writable(args.output)
    Settings(minutes=args.minutes)  # checks the number

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    model = untrained_hat()
    error = train_in_stages(model, args.minutes, seed=1)
    api.save(model, args.output)
    print(f"validation error {error:.3f} on simulated channels")


if __name__ == "__main__":
    main()
