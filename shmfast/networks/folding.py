"""Rewrites a network's weights into the form that every back end computes with.

Folding removes work without changing the result: BatchNorm becomes a scale and a shift,
LayerNorm's affine part moves into the next matmul, the attention scale into q, and so on. It runs
in float64 and rounds once. A back end only packs the result into its own tiles.

Matrices are (inputs, outputs), and convolution taps come before channels. Attention logits are in
base 2, so that a softmax needs only exp2.
"""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

from shmfast.networks.architecture import (
    BATCH_NORM_EPS,
    DENSE_LAYERS,
    HAT_HEADS,
    HEADS,
    MAX_SEGMENTS,
    SEGMENT,
    WIDTH,
    TFGFormerArchitecture,
    forward_divisor,
)
from shmfast.networks.positions import sinusoids
from shmfast.networks.weights import Network, Weights

Array = npt.NDArray[np.float64]
Part = TypeVar("Part")


class Linear(NamedTuple):
    """x @ weight + bias"""

    weight: Array
    bias: Array

    def then(self, other: Linear) -> Linear:
        return Linear(self.weight @ other.weight, self.bias @ other.weight + other.bias)

    def scaled(self, factor: Array) -> Linear:
        return Linear(self.weight * factor, self.bias * factor)


class Affine(NamedTuple):
    """x * scale + shift"""

    scale: Array
    shift: Array

    def then(self, other: Linear) -> Linear:
        return Linear(self.scale[:, None] * other.weight, self.shift @ other.weight + other.bias)


class RankOne(NamedTuple):
    """table[position] + x[position] * slope"""

    table: Array
    slope: Array


Parts = dict[str, Array | Linear | Affine | RankOne]


class Scope(NamedTuple):
    """The weights under one prefix, read in float64."""

    weights: Weights
    prefix: str = ""

    def within(self, name: str) -> Scope:
        return Scope(self.weights, f"{self.prefix}{name}.")

    def array(self, name: str) -> Array:
        return self.weights[self.prefix + name].astype(np.float64)

    def linear(self, name: str) -> Linear:
        """A linear layer, or a convolution with its taps and channels as one input axis."""
        weight = self.array(f"{name}.weight")
        matrix = np.moveaxis(weight, 1, -1).reshape(len(weight), -1).T
        return Linear(matrix, self.array(f"{name}.bias"))

    def layer_norm(self, name: str) -> Affine:
        return Affine(self.array(f"{name}.weight"), self.array(f"{name}.bias"))

    def batch_norm(self, name: str) -> Affine:
        gain, bias = self.layer_norm(name)
        scale = gain / np.sqrt(self.array(f"{name}.running_var") + BATCH_NORM_EPS)
        return Affine(scale, bias - scale * self.array(f"{name}.running_mean"))


def fold(network: Network) -> Weights:
    """The network's folded weights, as contiguous float32 arrays."""
    architecture, scope = network.architecture, Scope(network.weights)
    if isinstance(architecture, TFGFormerArchitecture):
        parts = _tfgformer(scope, architecture)
    else:
        parts = _hat(scope)
    arrays = {}
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            arrays[name] = part
        else:
            arrays |= _prefixed(name, part._asdict())
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def _prefixed(prefix: str, parts: dict[str, Part]) -> dict[str, Part]:
    return {f"{prefix}.{name}": part for name, part in parts.items()}


def _scale_queries(qkv: Linear, heads: int) -> Linear:
    width = len(qkv.bias) // 3
    return qkv.scaled(np.repeat([np.log2(np.e) / np.sqrt(width / heads), 1, 1], width))


def _tfgformer(scope: Scope, architecture: TFGFormerArchitecture) -> Parts:
    scale, shift = scope.batch_norm("stem.norm")
    stem = scope.linear("stem.conv").scaled(scale)
    parts: Parts = {
        "stem": Linear(stem.weight, stem.bias + shift),
        "head.norm": scope.batch_norm("head.norm"),
        "head.conv": scope.linear("head.conv"),
    }
    for n in range(architecture.blocks):
        block = scope.within(f"blocks.{n}")
        folded: Parts = {name: block.array(name).ravel() for name in ("global_skip", "local_skip")}
        if architecture.has("transformer"):
            folded |= _transformer(block.within("transformer"), architecture.layers)
        if architecture.has("spectral"):
            folded |= _spectral(block, architecture)
        if architecture.has("gate"):
            folded |= _prefixed("gate", _gate(block.within("gate"), architecture.gate == "time"))
        parts |= _prefixed(f"blocks.{n}", folded)
    return parts


def _spectral(scope: Scope, architecture: TFGFormerArchitecture) -> Parts:
    """Each is (real and imaginary, in, out), and takes its transform's share of the 1/N."""
    size = float(np.prod(architecture.window))
    forward = forward_divisor(architecture.fft_norm, architecture.window)
    return {
        name: np.stack([scope.array(f"{name}_{part}") for part in ("real", "imag")]) / divisor
        for name, divisor in (("spectral.w1", forward), ("spectral.w2", size / forward))
    }


def _transformer(scope: Scope, layers: int) -> Parts:
    # A transposed convolution is stored (in, out, rows, samples); its outputs are a whole patch.
    weight = np.moveaxis(scope.array("patch_out.weight"), 1, -1)
    bias = np.broadcast_to(scope.array("patch_out.bias"), weight.shape[1:])
    patch_out = Linear(weight.reshape(len(weight), -1), bias.ravel())
    parts: Parts = {
        "patch_in": scope.linear("patch_in"),
        "patch_out": scope.layer_norm("norm").then(patch_out),
    }
    for name in (f"layers.{n}" for n in range(layers)):
        layer = scope.within(name)
        position = layer.linear("position")
        position.weight[4] += 1  # the residual, as the centre tap
        qkv = layer.layer_norm("attention_norm").then(layer.linear("qkv"))
        parts |= {
            f"{name}.position": position,
            f"{name}.qkv": _scale_queries(qkv, HEADS),
            f"{name}.projection": layer.linear("projection"),
            f"{name}.mlp_in": layer.layer_norm("mlp_norm").then(layer.linear("mlp_in")),
            f"{name}.mlp_out": layer.linear("mlp_out"),
        }
    return parts


def _gate(scope: Scope, on_time: bool) -> Parts:
    weight, bias = scope.linear("expand")
    linear_in = Linear(weight[:, WIDTH:], bias[WIDTH:])
    parts: Parts = {
        "dense_in": Linear(weight[:, :WIDTH], bias[:WIDTH]),
        "fuse": scope.linear("fuse"),
        # The mean of a 1x1 convolution is the convolution of the mean.
        "squeeze": scope.linear("fuse").then(scope.linear("squeeze")),
        "excite": scope.linear("excite"),
        "mlp_out": scope.linear("mlp_out"),
    }
    for n in range(DENSE_LAYERS):
        parts[f"dense.{n}.norm"] = scope.batch_norm(f"dense.{n}.norm")
        parts[f"dense.{n}.conv"] = scope.linear(f"dense.{n}.conv")
    if on_time:
        return parts | {"linear_in": linear_in, "mlp_in": scope.linear("mlp_in")}
    return parts | {"mlp_in": linear_in.then(scope.linear("mlp_in"))}


def _hat(scope: Scope) -> Parts:
    positions = sinusoids(MAX_SEGMENTS)
    embedding = scope.linear("embedding")
    tokens = RankOne(embedding.bias + positions[:SEGMENT], embedding.weight[0])
    # The first layer's tokens have rank one, so its q, k and v need no matmul.
    qkv = _scale_queries(scope.linear("local_encoder.0.qkv"), HAT_HEADS)
    parts: Parts = {
        "tokens": tokens,
        "first_qkv": RankOne(tokens.table @ qkv.weight + qkv.bias, tokens.slope @ qkv.weight),
        "positions": positions,
        "classifier": scope.linear("classifier"),
    }
    for name in (f"{level}_encoder.{n}" for level in ("local", "global") for n in range(2)):
        layer = scope.within(name)
        parts[f"{name}.qkv"] = _scale_queries(layer.linear("qkv"), HAT_HEADS)
        parts |= {f"{name}.{p}": layer.linear(p) for p in ("projection", "mlp_in", "mlp_out")}
        parts |= {f"{name}.{p}": layer.layer_norm(p) for p in ("attention_norm", "mlp_norm")}
    return parts
