"""How each kernel cuts up its work. `python -m benchmarks.gpu.tune` searches for these values.

Little work wants small tiles, to reach every multiprocessor, and much work wants large ones, to
reuse weights. With little work, the articles' TFGFormer gives each of an RTX 4090's 128
multiprocessors a program in every launch, and all of a launch's programs fit on it at once.
"""

from typing import NamedTuple

import torch

# From this many values in a launch's main tensor, large tiles fill a GPU too.
MUCH_WORK = 900_000
SHORTEST_SIDE = 16  # of a matmul on tensor cores
MOST_SHARED_MEMORY = 99 * 1024  # an RTX 4090's, for one program


class Tiles(NamedTuple):
    size: int  # what one program takes: tokens, positions or values
    step: int  # what one turn of its loop takes
    warps: int
    stages: int  # turns whose loads are in flight at once


# float16 with little work and with much, then float32 likewise.
TILES: dict[str, list[tuple[int, int, int, int]]] = {
    "stem": [(128, 0, 4, 1), (128, 0, 4, 1), (128, 0, 4, 1), (128, 0, 4, 1)],
    "patch_in": [(16, 128, 4, 2), (64, 64, 4, 3), (16, 64, 4, 2), (16, 64, 4, 2)],
    "position_qkv": [(16, 128, 4, 2), (64, 64, 4, 2), (16, 32, 4, 2), (16, 32, 4, 2)],
    "attention_mlp": [(16, 64, 4, 2), (64, 32, 4, 3), (16, 32, 4, 2), (16, 32, 4, 2)],
    "time_dft": [(4096, 0, 4, 1), (8192, 0, 8, 1), (2048, 0, 4, 1), (4096, 0, 8, 1)],
    "gate_bins": [(2048, 32, 4, 1), (2048, 32, 4, 1), (1024, 16, 4, 1), (1024, 16, 4, 1)],
    "inverse_time_dft": [(4096, 0, 8, 1), (8192, 0, 8, 1), (2048, 0, 4, 1), (4096, 0, 8, 1)],
    "dense_layer": [(64, 3, 4, 1), (128, 3, 4, 1), (64, 1, 4, 1), (64, 1, 4, 1)],
    "gate": [(64, 64, 4, 1), (64, 64, 4, 1), (64, 16, 4, 1), (64, 16, 4, 1)],
    "head": [(64, 0, 8, 1), (64, 0, 8, 1), (64, 0, 8, 1), (64, 0, 8, 1)],
    "embed": [(32, 0, 4, 1), (32, 0, 4, 1), (32, 0, 4, 1), (32, 0, 4, 1)],
    "flash_attention": [(64, 64, 4, 2), (128, 64, 4, 3), (64, 64, 4, 2), (128, 64, 8, 2)],
    "encoder_layer": [(16, 64, 4, 3), (64, 64, 4, 2), (16, 32, 4, 2), (32, 32, 4, 2)],
}


def column(dtype: torch.dtype, values: int) -> int:
    return 2 * (dtype == torch.float32) + (values >= MUCH_WORK)


def tiles_for(kernel: str, main: torch.Tensor) -> Tiles:
    return Tiles(*TILES[kernel][column(main.dtype, main.numel())])
