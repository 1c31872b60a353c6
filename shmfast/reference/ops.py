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


def spectral_gate(x: Tensor, w1: Tensor, w2: Tensor, window: tuple[int, int]) -> Tensor:
    """irfft2(GELU(rfft2(x) · w1) · w2) on each window of x, which is (B, channels, S, T).

    w1 and w2 are complex, (in, out). GELU acts on the real and imaginary parts separately.
    """
    height, width = window
    # (B, S / height, height, T / width, width, channels)
    windows = x.permute(0, 2, 3, 1).unflatten(2, (-1, width)).unflatten(1, (-1, height))
    spectrum = torch.fft.rfft2(windows, dim=(2, 4))
    gated = torch.view_as_complex(F.gelu(torch.view_as_real(spectrum @ w1)))
    windows = torch.fft.irfft2(gated @ w2, s=window, dim=(2, 4))
    return windows.flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
