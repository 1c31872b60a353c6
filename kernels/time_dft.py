"""The real DFT along time and its inverse, each as two matmuls with twiddles between them.

Time is factored as t = FINE * i + j, with FINE even, and frequency as k = p + COARSE * q. A real
signal needs only q < FINE / 2, and the Nyquist bin, which is an alternating sum. A spectrum is
(rows of windows, FINE * COARSE / 2 + 1, real and imaginary, channels). Each stage is scaled by its
length to the power -3/4 going forward and -1/4 coming back, which keeps float16 in range.
"""

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, dot
from shmfast.kernels.tiles import SHORTEST_SIDE
from shmfast.kernels.windows import in_map, store_gated


@triton.jit
def complex_tile(
    table: tl.tensor, at: tl.tensor, PART: tl.constexpr
) -> "tuple[tl.tensor, tl.tensor]":
    return tl.load(table + at), tl.load(table + PART + at)


@triton.jit
def complex_dot(
    a_re: tl.tensor, a_im: tl.tensor, b_re: tl.tensor, b_im: tl.tensor, DTYPE: tl.constexpr
) -> "tuple[tl.tensor, tl.tensor]":
    # In this order, only one part of `a` needs to be in registers at a time.
    re, im = dot(a_im, b_im, None, DTYPE), dot(a_im, b_re, None, DTYPE)
    return dot(a_re, b_re, -re, DTYPE), dot(a_re, b_im, im, DTYPE)


@triton.jit
def signal_and_channel(
    CHANNELS: tl.constexpr, GROUP: tl.constexpr
) -> "tuple[tl.tensor, tl.tensor]":
    """Programs that share cache lines are neighbours, so that they run at the same time."""
    GROUPS: tl.constexpr = CHANNELS // GROUP
    return tl.program_id(0) // GROUPS, tl.program_id(0) % GROUPS * GROUP


@triton.jit
def samples_at(
    first: tl.tensor,
    CHANNELS: tl.constexpr,
    GROUP: tl.constexpr,
    FINE: tl.constexpr,
    COARSE: tl.constexpr,
    J: tl.constexpr,
    P: tl.constexpr,
) -> "tuple[tl.tensor, tl.tensor, tl.tensor]":
    """This program's samples as ((j from `first`, channel), i): their places among the windows,
    which exist, and their channel."""
    pair, i = tl.arange(0, J * GROUP)[:, None], tl.arange(0, P)[None, :]
    signal, first_channel = signal_and_channel(CHANNELS, GROUP)
    j = first + pair // GROUP
    place = signal * (FINE * COARSE) + i * FINE + j
    return place, (i < COARSE) & (j < FINE), first_channel + pair % GROUP


@triton.jit
def bins_at(
    CHANNELS: tl.constexpr,
    GROUP: tl.constexpr,
    FINE: tl.constexpr,
    COARSE: tl.constexpr,
    P: tl.constexpr,
    Q: tl.constexpr,
) -> "tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]":
    """This program's bins as (q, channel, p): their places, which exist, k, Nyquist's place."""
    q, p = tl.arange(0, Q)[:, None, None], tl.arange(0, P)[None, None, :]
    signal, first = signal_and_channel(CHANNELS, GROUP)
    start = signal * (FINE * COARSE + 2) * CHANNELS + first
    channel, k = start + tl.arange(0, GROUP), q * COARSE + p
    at = channel[None, :, None] + k * (2 * CHANNELS)
    return at, (q < FINE // 2) & (p < COARSE), k, channel + FINE * COARSE * CHANNELS


@triton.jit
def time_dft(
    x: tl.tensor,
    spectrum: tl.tensor,
    coarse: tl.tensor,  # (2, i, p)
    twiddles: tl.tensor,  # (2, j, p)
    fine: tl.tensor,  # (2, q, j)
    ROWS: tl.constexpr,
    SAMPLES: tl.constexpr,
    HEIGHT: tl.constexpr,
    CHANNELS: tl.constexpr,
    GROUP: tl.constexpr,  # channels in one program
    FINE: tl.constexpr,
    COARSE: tl.constexpr,
    J: tl.constexpr,  # of FINE at a time, which bounds shared memory
    P: tl.constexpr,  # COARSE and FINE / 2, padded for the tensor cores
    Q: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    DTYPE: tl.constexpr = spectrum.dtype.element_ty
    PADDED: tl.constexpr = (FINE + J - 1) // J * J
    p, q = tl.arange(0, P), tl.arange(0, Q)
    out_re, out_im = tl.full((Q, GROUP * P), 0, tl.float32), tl.full((Q, GROUP * P), 0, tl.float32)
    nyquist = tl.full((GROUP,), 0, tl.float32)
    for first in tl.range(0, FINE, J, disable_licm=True):
        j = first + tl.arange(0, J)
        place, exists, channel = samples_at(first, CHANNELS, GROUP, FINE, COARSE, J, P)
        place, _ = in_map(place, ROWS, SAMPLES, HEIGHT, FINE * COARSE)
        samples = tl.load(x + place * CHANNELS + channel, exists, other=0.0)

        by_re, by_im = complex_tile(coarse, p[:, None] * P + p[None, :], P * P)
        re = dot(samples, by_re, None, DTYPE).reshape(J, GROUP, P) * COARSE**-0.75
        im = dot(samples, by_im, None, DTYPE).reshape(J, GROUP, P) * COARSE**-0.75
        signs = tl.where(p[None, None, :] == 0, 1.0 - 2 * (j[:, None, None] % 2), 0.0)
        nyquist += tl.sum(tl.sum(re * signs, 2), 0) * FINE**-0.75

        by_re, by_im = complex_tile(twiddles, j[:, None, None] * P + p[None, None, :], PADDED * P)
        turned_re = (re * by_re - im * by_im).to(DTYPE).reshape(J, GROUP * P)
        turned_im = (re * by_im + im * by_re).to(DTYPE).reshape(J, GROUP * P)
        by_re, by_im = complex_tile(fine, q[:, None] * PADDED + j[None, :], Q * PADDED)
        re, im = complex_dot(by_re, by_im, turned_re, turned_im, DTYPE)
        out_re, out_im = out_re + re * FINE**-0.75, out_im + im * FINE**-0.75

    at, wanted, _k, nyquist_at = bins_at(CHANNELS, GROUP, FINE, COARSE, P, Q)
    tl.store(spectrum + at, out_re.reshape(Q, GROUP, P), wanted)
    tl.store(spectrum + at + CHANNELS, out_im.reshape(Q, GROUP, P), wanted)
    tl.store(spectrum + nyquist_at, nyquist)
    tl.store(spectrum + nyquist_at + CHANNELS, tl.full((GROUP,), 0, DTYPE))


@triton.jit
def inverse_time_dft(
    spectrum: tl.tensor,
    x: tl.tensor,
    out: tl.tensor,
    skip: tl.tensor,
    coarse: tl.tensor,
    twiddles: tl.tensor,
    fine: tl.tensor,
    ROWS: tl.constexpr,
    SAMPLES: tl.constexpr,
    HEIGHT: tl.constexpr,
    CHANNELS: tl.constexpr,
    GROUP: tl.constexpr,
    FINE: tl.constexpr,
    COARSE: tl.constexpr,
    J: tl.constexpr,
    P: tl.constexpr,
    Q: tl.constexpr,
    ADD: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    DTYPE: tl.constexpr = spectrum.dtype.element_ty
    PADDED: tl.constexpr = (FINE + J - 1) // J * J
    p, q = tl.arange(0, P), tl.arange(0, Q)
    at, wanted, k, nyquist_at = bins_at(CHANNELS, GROUP, FINE, COARSE, P, Q)
    # Every bin but the first stands for its negative too: halve that one, and double the sum.
    counts = tl.where(k == 0, 0.5, 1.0).to(DTYPE)
    bins_re = (tl.load(spectrum + at, wanted, other=0.0) * counts).reshape(Q, GROUP * P)
    bins_im = tl.load(spectrum + at + CHANNELS, wanted, other=0.0).reshape(Q, GROUP * P)

    for first in tl.range(0, FINE, J, disable_licm=True):
        j = first + tl.arange(0, J)
        by_re, by_im = complex_tile(fine, q[None, :] * PADDED + j[:, None], Q * PADDED)
        re, im = complex_dot(by_re, -by_im, bins_re, bins_im, DTYPE)
        re, im = re.reshape(J, GROUP, P), im.reshape(J, GROUP, P)
        signs = tl.where(p[None, None, :] == 0, 0.5 - j[:, None, None] % 2, 0.0)
        re += signs * tl.load(spectrum + nyquist_at).to(tl.float32)[None, :, None]

        by_re, by_im = complex_tile(twiddles, j[:, None, None] * P + p[None, None, :], PADDED * P)
        turned_re = ((re * by_re + im * by_im) * FINE**-0.25).to(DTYPE).reshape(J * GROUP, P)
        turned_im = ((im * by_re - re * by_im) * FINE**-0.25).to(DTYPE).reshape(J * GROUP, P)
        by_re, by_im = complex_tile(coarse, p[:, None] * P + p[None, :], P * P)
        # The table is symmetric. With it on the left, the warps split the long side between them.
        samples = dot(by_re, turned_re.trans(), dot(by_im, turned_im.trans(), None, DTYPE), DTYPE)
        samples = samples.trans() * (2 * COARSE**-0.25)

        place, exists, channel = samples_at(first, CHANNELS, GROUP, FINE, COARSE, J, P)
        place, kept = in_map(place, ROWS, SAMPLES, HEIGHT, FINE * COARSE)
        store_gated(samples, x, out, skip, place * CHANNELS + channel, exists & kept, channel, ADD)


def factors(length: int) -> dict[str, int]:
    """FINE and COARSE for the least work, and the tiles J, P and Q that hold them."""

    def padded(n: int) -> int:
        return max(SHORTEST_SIDE, triton.next_power_of_2(n))

    def work(fine: int) -> int:
        p, q = padded(length // fine), padded(fine // 2)
        return padded(fine) * p * (p + 2 * q)

    # A longer COARSE has a table too large for shared memory. Of equals, the longest FINE wins.
    fine = min((n for n in range(length, 0, -2) if length % n == 0 and length <= 64 * n), key=work)
    tiles = {"J": padded(fine) if fine <= 64 else 32, "P": padded(length // fine)}
    return {"FINE": fine, "COARSE": length // fine, "Q": padded(fine // 2), **tiles}
