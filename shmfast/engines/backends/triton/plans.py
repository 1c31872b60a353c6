"""Each network as a list of Triton launches, on buffers that are allocated once."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from shmfast.kernels.dense import dense_launch, dense_tile_count
from shmfast.kernels.dilated_layer import LayerWeights, layer_launches
from shmfast.kernels.encoder import EncoderWeights, encoder_launch
from shmfast.kernels.ends import head_launch, stem_launch
from shmfast.kernels.flash_attention import flash_attention_launch
from shmfast.kernels.gate import GateWeights, gate_launches
from shmfast.kernels.hat_ends import RankOne, classify_launch, embed_launch, pool_launch
from shmfast.kernels.launch import Affine, Launch, Linear
from shmfast.kernels.patches import patch_in_launch
from shmfast.kernels.skip import skip_launch
from shmfast.kernels.spectral import SpectralPlan
from shmfast.networks.architecture import (
    DENSE_LAYERS,
    HAT_WIDTH,
    MAX_SEGMENTS,
    PATCH,
    SEGMENT,
    TOKEN_WIDTH,
    WIDTH,
    HATArchitecture,
    TFGFormerArchitecture,
    forward_divisor,
)
from shmfast.networks.folding import fold
from shmfast.networks.weights import Network, Weights

# A larger batch runs in parts, so memory does not grow with it.
MOST_POSITIONS = 16 * 20 * 1024

# The layers that do not run on tensor cores keep float32 weights.
_SCALAR_LAYERS = ("stem", "head.conv", "position", "squeeze", "excite", "classifier")


class Plan(NamedTuple):
    """Fill x and mask, run the launches, and read `output`: logits, or an unmerged estimate."""

    launches: list[Launch]
    x: Tensor
    mask: Tensor | None
    output: Tensor

    @property
    def inputs(self) -> list[Tensor]:
        return [self.x] if self.mask is None else [self.x, self.mask]


def _view(buffer: Tensor, *shape: int, after: int = 0) -> Tensor:
    return buffer[after : after + math.prod(shape)].view(shape)


def _side_by_side(branch: list[Launch], main: list[Launch]) -> list[Launch]:
    """Both write one map, so the last of `main` joins the branch before it adds to that."""
    return [replace(launch, aside=bool(main)) for launch in branch] + main


class Planner:
    def __init__(self, network: Network, dtype: torch.dtype, device: torch.device) -> None:
        self._dtype, self._device = dtype, device
        self._weights = {}
        for name, array in self._folded(network).items():
            layer, _, part = name.rpartition(".")
            narrow = part in ("weight", "w1", "w2") and not layer.endswith(_SCALAR_LAYERS)
            self._weights[name] = torch.tensor(
                array, dtype=dtype if narrow else torch.float32, device=device
            )
        # Set when a result is not finite. It is in the host's memory, so reading it takes no copy.
        home = torch.device("cpu") if device.type == "cuda" else device
        self.failed = torch.zeros(1, dtype=torch.int32, device=home, pin_memory=home != device)

    def capacity(self, item_shape: tuple[int, ...]) -> int:
        """The largest batch that one plan takes."""
        raise NotImplementedError

    def plan(self, shape: tuple[int, ...]) -> Plan:
        raise NotImplementedError

    def _folded(self, network: Network) -> Weights:
        return fold(network)

    def _buffer(self, size: int, dtype: torch.dtype | None = None) -> Tensor:
        return torch.empty(size, dtype=dtype or self._dtype, device=self._device)

    def _linear(self, name: str) -> Linear:
        return Linear(self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _affine(self, name: str) -> Affine:
        return Affine(self._weights[f"{name}.scale"], self._weights[f"{name}.shift"])


class TFGFormerPlanner(Planner):
    def __init__(self, network: Network, dtype: torch.dtype, device: torch.device) -> None:
        assert isinstance(network.architecture, TFGFormerArchitecture)
        self._sizes = sizes = network.architecture
        super().__init__(network, dtype, device)
        self._spectral = SpectralPlan(
            (sizes.rows, sizes.samples, WIDTH), sizes.window, dtype, device, sizes.fft_norm
        )
        self._capacity = max(1, MOST_POSITIONS // (sizes.rows * sizes.samples))
        positions = self._capacity * sizes.rows * sizes.samples
        self._x, self._output = (self._buffer(positions, torch.float32) for _ in range(2))
        self._mask = self._buffer(positions, torch.bool)
        self._f, self._g = (self._buffer(positions * WIDTH) for _ in range(2))
        # In turn the tokens with their q, k and v, and the gated unit's new channels and runs.
        self._wide = self._buffer(positions * 2 * WIDTH)
        self._spectrum = self._buffer(self._spectral.spectrum_size(self._capacity))
        self._sums = self._buffer(positions // 8, torch.float32)  # two for each dense tile

    def _folded(self, network: Network) -> Weights:
        """The kernels spread the 1/N over their stages: in a weight it would underflow float16."""
        weights, window = fold(network), self._sizes.window
        forward = forward_divisor(self._sizes.fft_norm, window)
        shares = {"w1": forward, "w2": math.prod(window) / forward}
        return {name: w * shares.get(name.split(".")[-1], 1) for name, w in weights.items()}

    def capacity(self, item_shape: tuple[int, ...]) -> int:
        return self._capacity

    def plan(self, shape: tuple[int, ...]) -> Plan:
        x, mask, output = (_view(buffer, *shape) for buffer in (self._x, self._mask, self._output))
        f, g = (_view(b, shape[0], self._sizes.rows, shape[3], WIDTH) for b in (self._f, self._g))
        mask_bytes = mask.view(torch.uint8)

        launches = [stem_launch(x, mask_bytes, f, self._linear("stem"))]
        for block in (f"blocks.{n}" for n in range(self._sizes.blocks)):
            # g = alpha f + FM(f) + MSDF(f)
            launches += _side_by_side(
                self._skip_and_spectral(block, "global_skip", f, g, add=False),
                self._add_transformer(block, f, g) if self._sizes.has("transformer") else [],
            )
            # f += beta g + FM(g) + GM(g)
            launches += _side_by_side(
                self._skip_and_spectral(block, "local_skip", g, f, add=True),
                self._add_gated_unit(f"{block}.gate", g, f) if self._sizes.has("gate") else [],
            )
        head = self._affine("head.norm"), self._linear("head.conv")
        launches.append(head_launch(f, x, mask_bytes, output, self.failed, *head))
        return Plan(launches, x, mask, output)

    def _add_transformer(self, block: str, f: Tensor, g: Tensor) -> list[Launch]:
        grid = len(f), f.shape[1] // PATCH[0], f.shape[2] // PATCH[1]
        one = _view(self._wide, *grid, TOKEN_WIDTH)
        other = _view(self._wide, *grid, TOKEN_WIDTH, after=one.numel())
        qkv = _view(self._wide, *grid, 3 * TOKEN_WIDTH, after=2 * one.numel())
        launches = [patch_in_launch(f, one, self._linear(f"{block}.patch_in"))]
        for n in range(self._sizes.layers):
            parts = (self._linear(f"{block}.layers.{n}.{part}") for part in LayerWeights._fields)
            last = n == self._sizes.layers - 1
            finish = (g, self._linear(f"{block}.patch_out")) if last else None
            layer = LayerWeights(*parts)
            launches += layer_launches(one, other, qkv, layer, self._sizes.dilations, finish)
            one, other = other, one
        return launches

    def _skip_and_spectral(
        self, block: str, skip: str, x: Tensor, out: Tensor, add: bool
    ) -> list[Launch]:
        scale = self._weights[f"{block}.{skip}"]
        if not self._sizes.has("spectral"):
            return [skip_launch(x, out, scale, add)]
        w1, w2 = (self._weights[f"{block}.spectral.{name}"] for name in ("w1", "w2"))
        spectrum = self._spectrum[: self._spectral.spectrum_size(len(x))]
        return self._spectral.launches(x, out, spectrum, w1, w2, scale, add)

    def _add_gated_unit(self, gate: str, g: Tensor, f: Tensor) -> list[Launch]:
        def linear(part: str) -> Linear:
            return self._linear(f"{gate}.{part}")

        unit = GateWeights(*map(linear, GateWeights._fields))
        grown = _view(self._wide, len(g), DENSE_LAYERS, *g.shape[1:3], WIDTH // DENSE_LAYERS)
        sums = _view(self._sums, len(g), dense_tile_count(g), 2)
        launches = []
        for n in range(DENSE_LAYERS):
            layer = self._affine(f"{gate}.dense.{n}.norm"), linear(f"dense.{n}.conv")
            finish = (sums, unit.squeeze) if n == DENSE_LAYERS - 1 else None
            launches.append(dense_launch(g, grown, unit.dense_in, *layer, finish))
        linear_in = linear("linear_in") if self._sizes.gate == "time" else None
        runs = _view(self._wide, len(g), WIDTH, g.shape[1] * g.shape[2], after=grown.numel())
        return launches + gate_launches(g, grown, sums, f, unit, linear_in, runs)


class HATPlanner(Planner):
    def __init__(self, network: Network, dtype: torch.dtype, device: torch.device) -> None:
        super().__init__(network, dtype, device)
        assert isinstance(network.architecture, HATArchitecture)
        samples, self._classes = MAX_SEGMENTS * SEGMENT, len(network.architecture.classes)
        self._x = self._buffer(samples, torch.float32)
        self._logits = self._buffer(MAX_SEGMENTS * self._classes, torch.float32)
        self._tokens, self._heads = (self._buffer(samples * HAT_WIDTH) for _ in range(2))
        self._qkv = self._buffer(samples * 3 * HAT_WIDTH)
        self._vectors = self._buffer(MAX_SEGMENTS * HAT_WIDTH)

    def capacity(self, item_shape: tuple[int, ...]) -> int:
        return MAX_SEGMENTS * SEGMENT // item_shape[0]

    def plan(self, shape: tuple[int, ...]) -> Plan:
        batch, segments = shape[0], shape[1] // SEGMENT
        x, logits = _view(self._x, *shape), _view(self._logits, batch, self._classes)
        tokens = _view(self._tokens, batch * segments, SEGMENT, HAT_WIDTH)
        vectors = _view(self._vectors, batch, segments, HAT_WIDTH)
        tables = (
            RankOne(self._weights[f"{name}.table"], self._weights[f"{name}.slope"])
            for name in ("tokens", "first_qkv")
        )
        after_pooling = self._weights["positions"], self._linear("global_encoder.0.qkv")
        launches = [
            embed_launch(x, tokens, self._qkv_of(tokens), *tables),
            *self._encoder("local_encoder", tokens),
            pool_launch(tokens, vectors, self._qkv_of(vectors), *after_pooling),
            *self._encoder("global_encoder", vectors),
            classify_launch(vectors, logits, self.failed, self._linear("classifier")),
        ]
        return Plan(launches, x, None, logits)

    def _qkv_of(self, tokens: Tensor) -> Tensor:
        return _view(self._qkv, *tokens.shape[:2], 3 * HAT_WIDTH)

    def _encoder(self, name: str, tokens: Tensor) -> list[Launch]:
        """Both layers, given the first one's q, k and v."""
        qkv, heads, launches = self._qkv_of(tokens), _view(self._heads, *tokens.shape), []
        for layer, next_qkv in ((f"{name}.0", self._linear(f"{name}.1.qkv")), (f"{name}.1", None)):
            weights = EncoderWeights(
                self._linear(f"{layer}.projection"),
                self._affine(f"{layer}.attention_norm"),
                self._linear(f"{layer}.mlp_in"),
                self._linear(f"{layer}.mlp_out"),
                self._affine(f"{layer}.mlp_norm"),
            )
            launches += [
                flash_attention_launch(qkv, heads),
                encoder_launch(tokens, heads, qkv, weights, next_qkv),
            ]
        return launches


def planner_for(network: Network, precision: str, device: torch.device) -> Planner:
    fills = isinstance(network.architecture, TFGFormerArchitecture)
    return (TFGFormerPlanner if fills else HATPlanner)(network, getattr(torch, precision), device)
