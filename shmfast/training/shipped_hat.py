"""Train the HAT that ships with shmfast, on simulated structures and faults alone."""

from __future__ import annotations

import argparse

from shmfast import _native
from shmfast.files import check_writable
from shmfast.model_file import write_model
from shmfast.training.simulated import simulated_batch, simulated_batches

_TRAINING, _VALIDATION = 1, 2  # seeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", required=True, help="the model file to write")
    parser.add_argument("--minutes", type=float, default=2, help="training time (default: 2)")
    args = parser.parse_args()
    check_writable(args.output)

    # Imported here, because each worker imports this module.
    import torch

    from shmfast.snapshot import take_snapshot
    from shmfast.training.hat import hat_task, untrained_hat
    from shmfast.training.hat_stages import train_in_stages
    from shmfast.training.loop import Budget, chosen_device, fit

    device = chosen_device("auto")
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    model = untrained_hat().to(device)
    if device.type == "cpu":
        error = train_in_stages(model, args.minutes, _TRAINING)
    else:
        # A GPU's step is bound by launches until the batch is large, and needs workers to feed it.
        with simulated_batches(_TRAINING, 1024, min(10, _native.available_cpus())) as draw:
            validation = [simulated_batch((_VALIDATION, n), 512) for n in range(16)]
            task = hat_task(model, lambda rng: [draw(rng)], validation, learning_rate=5e-3)
            error = fit(task, Budget(None, args.minutes), _TRAINING)
    write_model(take_snapshot(model.cpu()).model, args.output)
    print(f"validation error {error:.3f} on simulated channels, trained on {device.type}")


if __name__ == "__main__":
    main()
