"""What a user can choose about training. The command line's options and help come from here."""

from dataclasses import dataclass, field

from shmfast.architecture import Gate, whole_number


@dataclass(frozen=True)
class Settings:
    samples: int = field(default=256, metadata={"help": "samples in a window, a power of two"})
    blocks: int = field(default=1, metadata={"help": "the network's depth"})
    gate: Gate = field(default="time", metadata={"help": "the gate's layout, time or channel"})
    steps: int = field(default=4000, metadata={"help": "optimiser steps"})
    batch: int = field(default=4, metadata={"help": "windows in a step"})
    seed: int = field(default=0, metadata={"help": "seed of the weights and the examples"})

    def __post_init__(self) -> None:
        whole_number("steps", self.steps, 1, 10**9)
        whole_number("batch", self.batch, 1, 4096)
        whole_number("seed", self.seed, 0, 2**32 - 1)
