"""TFGFormer, which fills lost samples.

Yang, Song et al., "Time-frequency gated transformer for structural dynamic response
reconstruction", Communications Engineering, doi 10.1038/s44172-026-00788-0. Where the article
and the authors' checkpoints differ, the default follows the checkpoints.

Maps are (B, 32, S, T): batch, channels, sensors, samples. Tokens are (B, S/2, T/4, 96).
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shmfast.base.arrays import check_mask, default_mask
from shmfast.networks.architecture import (
    DENSE_LAYERS,
    GROWTH,
    HEADS,
    PATCH,
    TOKEN_NORM_EPS,
    TOKEN_WIDTH,
    WIDTH,
    FftNorm,
    Gate,
    Part,
    TFGFormerArchitecture,
)
from shmfast.networks.reference.base import ReferenceNetwork
from shmfast.networks.reference.ops import dilated_attention, spectral_gate
from shmfast.networks.weights import Network


def _chain(**steps: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(steps))


def _activated_conv(inputs: int, outputs: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1)
    return _chain(norm=nn.BatchNorm2d(inputs), activation=nn.LeakyReLU(), conv=conv)


class DilatedAttention(nn.Module):
    """From q, k and v to the heads side by side. Each sees 3x3 neighbours at its own dilation."""

    def __init__(self, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.dilations = dilations

    def forward(self, qkv: Tensor) -> Tensor:
        parts = qkv.chunk(3 * HEADS, -1)
        q, k, v = parts[:HEADS], parts[HEADS:-HEADS], parts[-HEADS:]
        return torch.cat(list(map(dilated_attention, q, k, v, self.dilations)), -1)


class DilatedLayer(nn.Module):
    def __init__(self, dilations: tuple[int, ...], drop_rate: float) -> None:
        super().__init__()
        self.drop_rate = drop_rate
        self.position = nn.Conv2d(TOKEN_WIDTH, TOKEN_WIDTH, 3, padding=1, groups=TOKEN_WIDTH)
        self.attention_norm = nn.LayerNorm(TOKEN_WIDTH, eps=TOKEN_NORM_EPS)
        self.qkv = nn.Linear(TOKEN_WIDTH, 3 * TOKEN_WIDTH)
        self.attention = DilatedAttention(dilations)
        self.projection = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)
        self.mlp_norm = nn.LayerNorm(TOKEN_WIDTH, eps=TOKEN_NORM_EPS)
        self.mlp_in = nn.Linear(TOKEN_WIDTH, 4 * TOKEN_WIDTH)
        self.mlp_out = nn.Linear(4 * TOKEN_WIDTH, TOKEN_WIDTH)

    def forward(self, t: Tensor) -> Tensor:
        t = t + self.position(t.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        heads = self.attention(self.qkv(self.attention_norm(t)))
        t = t + self._stochastic_depth(self.projection(heads))
        return t + self._stochastic_depth(self.mlp_out(F.gelu(self.mlp_in(self.mlp_norm(t)))))

    def _stochastic_depth(self, branch: Tensor) -> Tensor:
        if not (self.training and self.drop_rate):
            return branch
        return branch * F.dropout(branch.new_ones(branch.shape[0], 1, 1, 1), self.drop_rate)


class DilatedTransformer(nn.Module):
    """The article's MSDF: dilated layers on patches of 2 sensors by 4 samples."""

    def __init__(self, layers: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.patch_in = nn.Conv2d(WIDTH, TOKEN_WIDTH, PATCH, stride=PATCH)
        self.layers = nn.Sequential(
            *(DilatedLayer(dilations, 0.1 * n / max(layers - 1, 1)) for n in range(layers))
        )
        self.norm = nn.LayerNorm(TOKEN_WIDTH, eps=TOKEN_NORM_EPS)
        self.patch_out = nn.ConvTranspose2d(TOKEN_WIDTH, WIDTH, PATCH, stride=PATCH)

    def forward(self, f: Tensor) -> Tensor:
        tokens = self.patch_in(f).permute(0, 2, 3, 1)
        return self.patch_out(self.norm(self.layers(tokens)).permute(0, 3, 1, 2))


class SpectralGating(nn.Module):
    """The article's FM: a complex two-layer perceptron over channels at every frequency."""

    def __init__(self, window: tuple[int, int], norm: FftNorm) -> None:
        super().__init__()
        self.window, self.norm = window, norm
        self.w1_real, self.w1_imag, self.w2_real, self.w2_imag = (
            nn.Parameter(torch.empty(WIDTH, WIDTH).uniform_(-0.06, 0.06)) for _ in range(4)
        )

    def forward(self, f: Tensor) -> Tensor:
        w1 = torch.complex(self.w1_real, self.w1_imag)
        w2 = torch.complex(self.w2_real, self.w2_imag)
        return spectral_gate(f, w1, w2, self.window, self.norm)


class GatedUnit(nn.Module):
    """The article's GM: a dense block with channel attention, times a perceptron."""

    def __init__(self, layout: Gate) -> None:
        super().__init__()
        self.layout = layout
        self.expand = nn.Conv2d(WIDTH, 2 * WIDTH, 1)
        self.dense = nn.ModuleList(
            _activated_conv(WIDTH + GROWTH * n, GROWTH) for n in range(DENSE_LAYERS)
        )
        self.fuse = nn.Conv2d(WIDTH + GROWTH * DENSE_LAYERS, WIDTH, 1)
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.squeeze = nn.Linear(WIDTH, 2)
        self.excite = nn.Linear(2, WIDTH)
        self.mlp_in = nn.Linear(WIDTH, 2 * WIDTH)
        self.mlp_out = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, g: Tensor) -> Tensor:
        dense, linear = self.expand(g).chunk(2, 1)
        return self.dense_path(dense) * self.linear_path(linear)

    def dense_path(self, x: Tensor) -> Tensor:
        for layer in self.dense:
            x = torch.cat([x, layer(x)], 1)
        x = self.fuse(x)
        attention = self.excite(self.squeeze(self.pool(x).flatten(1)).relu()).sigmoid()
        return x * attention[:, :, None, None]

    def linear_path(self, x: Tensor) -> Tensor:
        if self.layout == "time":  # the features are 32 consecutive samples
            return self._mlp(x.reshape(-1, WIDTH)).view(x.shape)
        return F.gelu(self._mlp(x.movedim(1, 3))).movedim(3, 1)

    def _mlp(self, x: Tensor) -> Tensor:
        return self.mlp_out(F.gelu(self.mlp_in(x)))


class TimeFrequencyBlock(nn.Module):
    """A global stage and a local stage, which share one spectral gating."""

    def __init__(self, sizes: TFGFormerArchitecture) -> None:
        super().__init__()
        self.global_skip = nn.Parameter(torch.zeros(WIDTH, 1, 1))
        self.local_skip = nn.Parameter(torch.zeros(WIDTH, 1, 1))
        self.transformer = (
            DilatedTransformer(sizes.layers, sizes.dilations) if sizes.has("transformer") else None
        )
        self.spectral = (
            SpectralGating(sizes.window, sizes.fft_norm) if sizes.has("spectral") else None
        )
        self.gate = GatedUnit(sizes.gate) if sizes.has("gate") else None

    def forward(self, f: Tensor) -> Tensor:
        g = _added(self.global_skip * f, f, self.transformer, self.spectral)
        return _added(f + self.local_skip * g, g, self.gate, self.spectral)


def _added(total: Tensor, x: Tensor, *parts: nn.Module | None) -> Tensor:
    """`total` plus each part's result on x. A part that was left out adds nothing."""
    return sum((part(x) for part in parts if part is not None), total)


class TFGFormer(ReferenceNetwork):
    """Fills the lost samples of (B, 1, sensors, samples) windows.

    `gate="time"` is the layout of the published checkpoints, and `gate="channel"` that of the
    article's equation 9. `fft_window=(h, w)` transforms tiles of the map in place of the whole.
    `without` leaves out any of "spectral", "gate" and "transformer". `dilations` has one for each
    head, `layers` counts each block's token layers, and `fft_norm` is as in `torch.fft`.
    """

    architecture: TFGFormerArchitecture
    zeros_are_lost = False  # the authors' convention, which a module made from theirs keeps

    def __init__(
        self,
        sensors: int = 20,
        samples: int = 1024,
        blocks: int = 6,
        gate: Gate = "time",
        fft_window: tuple[int, int] | int | None = None,
        dilations: Sequence[int] = (1, 2, 3),
        layers: int = 2,
        without: Sequence[Part] = (),
        fft_norm: FftNorm = "backward",
    ) -> None:
        super().__init__()
        options: Any = gate, fft_window, dilations, layers, without, fft_norm
        self.architecture = TFGFormerArchitecture(sensors, samples, blocks, *options)
        self.stem = _chain(
            conv=nn.Conv2d(1, WIDTH, 3, padding=1),
            norm=nn.BatchNorm2d(WIDTH),
            activation=nn.LeakyReLU(),
        )
        self.blocks = nn.Sequential(*(TimeFrequencyBlock(self.architecture) for _ in range(blocks)))
        self.head = _activated_conv(WIDTH, 1)
        self._initialise()

    def _initialise(self) -> None:
        for name, module in self.named_modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(module.weight, std=0.02)
            elif isinstance(module, nn.Linear) and ".transformer." in name:
                nn.init.trunc_normal_(module.weight, std=0.02)
                nn.init.zeros_(module.bias)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` is True where x was measured. Without a mask, NaN means lost."""
        self.architecture.check_input(tuple(x.shape))
        if mask is None:
            mask = default_mask(x, self.zeros_are_lost)
        check_mask(mask, x)
        return torch.where(mask, x, self.predict(torch.where(mask, x, 0))) if len(x) else x.clone()

    def predict(self, known: Tensor) -> Tensor:
        """The network's estimate of every sample, from a window whose lost samples are zero."""
        sensors, rows = self.architecture.sensors, self.architecture.rows
        f = self.stem(F.pad(known, (0, 0, 0, rows - sensors)))
        return self.head(self.blocks(f))[:, :, :sensors]

    @classmethod
    def from_state_dict(
        cls,
        weights: Mapping[str, Any],
        sensors: int = 20,
        samples: int = 1024,
        gate: Gate | None = None,
        fft_window: tuple[int, int] | int | None = None,
        **options: Any,
    ) -> TFGFormer:
        """Build the model, in eval mode, from tensors or arrays under our or the published names.

        `options` are the constructor's. Those not given are what the weights record or show.
        """
        return cls._from_network(
            Network.tfgformer(weights, sensors, samples, gate, fft_window, **options)
        )


def time_frequency_loss(output: Tensor, target: Tensor, frequency_weight: float = 0.5) -> Tensor:
    """The article's joint loss: squared error in time, and in both parts of the spectrum."""
    error = output - target
    spectrum = torch.fft.rfft2(error, norm="ortho")
    in_frequency = spectrum.real.square().mean() + spectrum.imag.square().mean()
    return error.square().mean() + frequency_weight * in_frequency
