"""The arithmetic in each op of the networks as their articles define them, in FLOP.

A multiply-add counts as two. Activations, norms and softmax are not counted. An engine may do
less, by algebra such as Winograd's convolution, so an op can exceed 100% of the machine's peak.
"""

import math

from shmfast.networks.architecture import (
    DENSE_LAYERS,
    GROWTH,
    HAT_WIDTH,
    SEGMENT,
    TOKEN_WIDTH,
    WIDTH,
    Part,
    TFGFormerArchitecture,
)


def tfgformer_flops(sizes: TFGFormerArchitecture) -> dict[str, float]:
    """For one window."""
    positions, (height, width) = sizes.rows * sizes.samples, sizes.window
    token_layers = sizes.layers * positions / 8
    # A window that lies flush with an edge is transformed whole.
    windows = math.ceil(sizes.rows / height) * math.ceil(sizes.samples / width)
    # A real FFT counts 2.5 n log2(n) FLOP. A block has two gates, each there and back.
    fft = 4 * 1.25 * windows * height * width * WIDTH
    dense_inputs = sum(WIDTH + GROWTH * n for n in range(DENSE_LAYERS))
    by_part: dict[Part, dict[str, float]] = {
        "transformer": {
            "patch in": positions * WIDTH * TOKEN_WIDTH,
            "position": token_layers * 9 * TOKEN_WIDTH,
            "qkv": token_layers * 3 * TOKEN_WIDTH**2,
            "attention": token_layers * 2 * 9 * TOKEN_WIDTH,
            "projection": token_layers * TOKEN_WIDTH**2,
            "mlp": token_layers * 8 * TOKEN_WIDTH**2,
            "patch out": positions * WIDTH * TOKEN_WIDTH,
        },
        "spectral": {
            "time fft": fft * math.log2(width),
            "sensor dft": fft * math.log2(height),
            "spectral mlp": 2 * windows * height * (width / 2 + 1) * 2 * 4 * WIDTH**2,
        },
        "gate": {
            "dense block": positions * (WIDTH**2 + 9 * dense_inputs * GROWTH),
            "gate": positions * 7 * WIDTH**2,
        },
    }
    in_block = {op: n for part, ops in by_part.items() if sizes.has(part) for op, n in ops.items()}
    if not (sizes.has("spectral") and sizes.has("transformer")):
        # They need a pass of their own only where a part that would carry them is left out.
        in_block["skips"] = 2 * positions * WIDTH
    ends = 2 * positions * 9 * WIDTH
    return (
        {"stem": ends} | {op: 2 * sizes.blocks * n for op, n in in_block.items()} | {"head": ends}
    )


def hat_flops(segments: int) -> dict[str, float]:
    """For one channel. The first layer's q, k and v count with its attention."""
    samples = segments * SEGMENT
    one_matrix, local_attention = 2 * HAT_WIDTH**2, 4 * samples * SEGMENT * HAT_WIDTH
    return {
        "first attention": local_attention + samples * 3 * one_matrix,
        "qkv": (samples + 2 * segments) * 3 * one_matrix,
        "attention": local_attention + 2 * 4 * segments**2 * HAT_WIDTH,
        "projection": 2 * (samples + segments) * one_matrix,
        "mlp": 2 * (samples + segments) * 8 * one_matrix,
    }
