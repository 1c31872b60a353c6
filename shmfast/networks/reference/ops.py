"""The two operations of TFGFormer that PyTorch does not have."""

import torch
import torch.nn.functional as F
from torch import Tensor


def dilated_attention(q: Tensor, k: Tensor, v: Tensor, dilation: int) -> Tensor:
    """One head of attention over each token's 3x3 neighbours; all are (B, rows, columns, features).

    A neighbour outside the grid has a key and a value of zero, and stays in the softmax.
    """

    def neighbours(x: Tensor) -> list[Tensor]:
        padded = F.pad(x, (0, 0, dilation, dilation, dilation, dilation))
        shifts = (slice(-2 * dilation), slice(dilation, -dilation), slice(2 * dilation, None))
        return [rows[:, :, shift] for rows in (padded[:, s] for s in shifts) for shift in shifts]

    logits = torch.stack([(q * key).sum(-1, keepdim=True) for key in neighbours(k)])
    shares = (logits * int(q.shape[-1]) ** -0.5).softmax(0)
    first, *others = (share * value for share, value in zip(shares, neighbours(v), strict=True))
    return sum(others, first)


def spectral_gate(
    x: Tensor, w1: Tensor, w2: Tensor, window: tuple[int, int], norm: str = "backward"
) -> Tensor:
    """irfft2(GELU(rfft2(x) · w1) · w2) on each window of x, which is (B, channels, S, T).

    w1 and w2 are complex, (in, out). GELU acts on the real and imaginary parts separately.
    """
    (height, width), (rows, samples) = window, x.shape[2:]
    # (B, windows down, height, windows across, width, channels)
    windows = cut_windows(cut_windows(x.permute(0, 2, 3, 1), 2, width), 1, height)
    spectrum = torch.fft.rfft2(windows, dim=(2, 4), norm=norm)
    gated = torch.view_as_complex(F.gelu(torch.view_as_real(spectrum @ w1)))
    windows = _real_inverse(gated @ w2, width, norm)
    return join_windows(join_windows(windows, 3, samples), 1, rows).permute(0, 3, 1, 2)


def _real_inverse(spectrum: Tensor, width: int, norm: str) -> Tensor:
    """What irfft2 gives on a CPU, on any device.

    After GELU the spectrum is not Hermitian, and cuFFT's result on such input is undefined.
    """
    by_row = torch.fft.ifft(spectrum, dim=2, norm=norm)
    is_complex = (torch.arange(width // 2 + 1, device=by_row.device) * 2 % width != 0)[:, None]
    hermitian = torch.complex(by_row.real, by_row.imag * is_complex)
    return torch.fft.irfft(hermitian, width, dim=4, norm=norm)


def cut_windows(x: Tensor, axis: int, window: int) -> Tensor:
    """The axis as (windows, window). If they do not divide it, the last is flush with its end."""
    return with_overlap(x, axis, window).unflatten(axis, (-1, window))


def join_windows(x: Tensor, axis: int, length: int) -> Tensor:
    """The inverse of `cut_windows`. A last, flush window gives only what no other covers."""
    return without_overlap(x.flatten(axis, axis + 1), axis, int(x.shape[axis + 1]), length)


def with_overlap(x: Tensor, axis: int, window: int) -> Tensor:
    """The axis's windows end to end, so what the last shares with the one before comes twice."""
    length = int(x.shape[axis])
    if rest := length % window:
        last = x.narrow(axis, length - window, window)
        x = torch.cat([x.narrow(axis, 0, length - rest), last], axis)
    return x


def without_overlap(x: Tensor, axis: int, window: int, length: int) -> Tensor:
    if rest := length % window:
        last = x.narrow(axis, length + window - 2 * rest, rest)
        x = torch.cat([x.narrow(axis, 0, length - rest), last], axis)
    return x
