"""The reference networks, with the ops that other runtimes lack swapped for ones that they have."""

from __future__ import annotations

from math import isqrt

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shmfast.networks.architecture import PATCH, WIDTH, forward_divisor
from shmfast.networks.fourier import fourier_matrices, real_form
from shmfast.networks.onnx.tiled_attention import TiledAttention
from shmfast.networks.reference import reference
from shmfast.networks.reference.hat import HAT, MeanOverTokens
from shmfast.networks.reference.ops import with_overlap, without_overlap
from shmfast.networks.reference.tfgformer import DilatedLayer, GatedUnit, SpectralGating, TFGFormer
from shmfast.networks.weights import Network


class MatmulSpectralGating(nn.Module):
    """SpectralGating with no FFT and no complex tensor, whose spectrum stays in float16's range."""

    def __init__(self, gating: SpectralGating) -> None:
        super().__init__()
        self.window = rows, samples = gating.window
        # The two stages cost least where the fine one is a little the shorter.
        self.fine_length = max(n for n in range(1, isqrt(samples // 2) + 1) if samples % n == 0)
        matrices = fourier_matrices(rows, samples, self.fine_length)._asdict()
        # What one transform's norm takes the other gives back, so only GELU sees it.
        self.divisor = matrices.pop("divisor") / forward_divisor(gating.norm, gating.window)
        for name in ("w1", "w2"):
            real, imag = (
                getattr(gating, f"{name}_{p}").numpy(force=True) for p in ("real", "imag")
            )
            matrices[name] = real_form((real + 1j * imag).T).T
        self.by = nn.ParameterDict(
            {
                name: torch.from_numpy(matrix).float().contiguous()
                for name, matrix in matrices.items()
            }
        )

    def forward(self, f: Tensor) -> Tensor:
        (height, width), rows, samples = self.window, int(f.shape[2]), int(f.shape[3])
        f = with_overlap(with_overlap(f.permute(0, 2, 3, 1), 1, height), 2, width)
        f = without_overlap(without_overlap(self._gated(f), 2, width, samples), 1, height, rows)
        return f.permute(0, 3, 1, 2)

    def _gated(self, f: Tensor) -> Tensor:
        """f is (B, S, T, channels), and the windows divide it."""
        by, (rows, samples), fine = self.by, self.window, self.fine_length
        groups, inner = by["fine"].shape[0], rows * WIDTH
        height, length = int(f.shape[1]), int(f.shape[2])
        across = length // samples
        # Each transform multiplies one axis from the left. From (window, time, row, channel) on, it
        # leaves the real and imaginary parts just where the next one wants them. The matmul between
        # the two transposes keeps ONNX Runtime from merging them into one that is far slower.
        z = by["coarse"] @ f.reshape(-1, samples // fine, fine * WIDTH)
        z = z.reshape(-1, rows, across * groups * 2 * fine, WIDTH).transpose(1, 2)
        z = by["fine"] @ z.reshape(-1, groups, 2 * fine, inner)
        z = (by["sensors"] @ z.reshape(-1, 2 * rows, WIDTH)).reshape(-1, 2 * WIDTH)

        hidden = F.gelu((z @ by["w1"]).float() * self.divisor) / self.divisor
        z = hidden.to(z.dtype) @ by["w2"]

        z = by["sensors_inverse"] @ z.reshape(-1, 2 * rows, WIDTH)
        z = by["fine_inverse"] @ z.reshape(-1, groups, 2 * fine, inner)
        z = z.reshape(-1, across * groups * 2 * fine, rows, WIDTH).transpose(1, 2)
        z = by["coarse_inverse"] @ z.reshape(-1, 2 * groups, fine * WIDTH)
        return z.reshape(-1, height, length, WIDTH)


class TwoInputGatedUnit(nn.Module):
    """One convolution for each path, so that a runtime can keep the dense one in its own layout."""

    def __init__(self, unit: GatedUnit) -> None:
        super().__init__()
        self.unit = unit
        self.weights, self.biases = (
            nn.ParameterList(half.clone() for half in unit.get_parameter(name).chunk(2))
            for name in ("expand.weight", "expand.bias")
        )

    def forward(self, g: Tensor) -> Tensor:
        dense, linear = (F.conv2d(g, self.weights[n], self.biases[n]) for n in range(2))
        return self.unit.dense_path(dense) * self.unit.linear_path(linear)


class InFloat32(nn.Module):
    """Runs a module whose sums could overflow float16 in float32."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor) -> Tensor:
        return self.module(x.float()).to(x.dtype)


class PortableTFGFormer(nn.Module):
    """float32 in and out at any precision, so that measured samples come back bit for bit."""

    def __init__(self, model: TFGFormer, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.dtype = model, dtype

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        known = torch.where(mask, x, 0).to(self.dtype)
        return torch.where(mask, x, self.model.predict(known).float())


class PortableHAT(nn.Module):
    def __init__(self, model: HAT, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.dtype = model, dtype

    def forward(self, x: Tensor) -> Tensor:
        return self.model.classify(x.to(self.dtype)).float()


def portable(network: Network, dtype: torch.dtype = torch.float32, tiled: bool = True) -> nn.Module:
    """The network from standard ops alone, computing in `dtype`, in eval mode.

    Without `tiled`, attention stays as shifted slices, which suit a compiler that fuses them.
    """
    model = reference(network)
    wide: list[nn.Module] = [
        m
        for m in model.modules()
        if isinstance(m, nn.LayerNorm | nn.AdaptiveAvgPool2d | MeanOverTokens)
    ]
    if isinstance(model, HAT):
        # No norm comes before this attention, so a spike's logits can be any size.
        wide.append(model.get_submodule("local_encoder.0.attention"))
    for name, module in list(model.named_modules()):
        if isinstance(module, SpectralGating):
            model.set_submodule(name, MatmulSpectralGating(module))
        elif isinstance(module, GatedUnit):
            model.set_submodule(name, TwoInputGatedUnit(module))
    if tiled and isinstance(model, TFGFormer):
        sizes = model.architecture
        grid = sizes.rows // PATCH[0], sizes.samples // PATCH[1]
        attention = TiledAttention(*grid, sizes.dilations)
        for module in list(model.modules()):
            if isinstance(module, DilatedLayer):
                module.set_submodule("attention", attention)
    model.to(dtype)
    for name, module in list(model.named_modules()):
        if dtype != torch.float32 and module in wide:
            model.set_submodule(name, InFloat32(module.float()))
    wrapped = (
        PortableHAT(model, dtype) if isinstance(model, HAT) else PortableTFGFormer(model, dtype)
    )
    return wrapped.eval().requires_grad_(False)
