"""HAT, which names a sensor's fault.

"Hierarchical Attention Transformer-Based Sensor Anomaly Detection in Structural Health
Monitoring". One encoder reads each segment of 500 samples, and a second reads the segments.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shmfast.networks.architecture import (
    FAULTS,
    HAT_HEADS,
    HAT_WIDTH,
    MAX_SEGMENTS,
    SEGMENT,
    HATArchitecture,
    class_names,
)
from shmfast.networks.positions import sinusoids
from shmfast.networks.reference.base import ReferenceNetwork
from shmfast.networks.reference.integrated_gradients import integrated_gradients
from shmfast.networks.weights import Network

_SEGMENTS_AT_ONCE = 8  # in `explain`, where each takes megabytes


class Attention(nn.Module):
    """From the tokens' q, k and v, (B, tokens, 192), to the heads side by side, (B, tokens, 64)."""

    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout

    def forward(self, qkv: Tensor) -> Tensor:
        q, k, v = _heads(qkv)
        heads = F.scaled_dot_product_attention(q, k, v, dropout_p=self.dropout * self.training)
        return heads.transpose(1, 2).flatten(2)

    def maps(self, qkv: Tensor) -> Tensor:
        """(B, heads, queries, keys): the share of each query's attention that each key gets."""
        q, k, _ = _heads(qkv)
        return (q @ k.mT * (HAT_WIDTH // HAT_HEADS) ** -0.5).softmax(-1)


def _heads(qkv: Tensor) -> Tensor:
    split = qkv.reshape(*qkv.shape[:2], 3, HAT_HEADS, HAT_WIDTH // HAT_HEADS)
    return split.permute(2, 0, 3, 1, 4)


class EncoderLayer(nn.Module):
    """The original transformer's layer: post-norm, with ReLU. Tokens are (B, tokens, 64)."""

    def __init__(self, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.qkv = nn.Linear(HAT_WIDTH, 3 * HAT_WIDTH)
        self.attention = Attention(attention_dropout)
        self.projection = nn.Linear(HAT_WIDTH, HAT_WIDTH)
        self.attention_norm = nn.LayerNorm(HAT_WIDTH)
        self.mlp_in = nn.Linear(HAT_WIDTH, 4 * HAT_WIDTH)
        self.mlp_out = nn.Linear(4 * HAT_WIDTH, HAT_WIDTH)
        self.mlp_norm = nn.LayerNorm(HAT_WIDTH)

    def forward(self, t: Tensor) -> Tensor:
        t = self.attention_norm(t + self.dropout(self.projection(self.attention(self.qkv(t)))))
        hidden = self.dropout(F.relu(self.mlp_in(t)))
        return self.mlp_norm(t + self.dropout(self.mlp_out(hidden)))


class MeanOverTokens(nn.Module):
    def forward(self, t: Tensor) -> Tensor:
        return t.mean(1)


class Explanation(NamedTuple):
    """B is the batch and N the segments. Attention has the axes (layer, head, query, key) last."""

    logits: Tensor  # (B, classes)
    embedding: Tensor  # (B, 64), which the classifier reads
    segment_embeddings: Tensor  # (B, N, 64), from the local encoder
    global_attention: Tensor  # (B, 2, 4, N, N)
    local_attention: Tensor  # (B, N, 2, 4, 500, 500), or (B, N, 2, 4, 1, 500) averaged over queries
    saliency: Tensor | None = None  # (B, samples)


class HAT(ReferenceNetwork):
    """Maps prepared samples, (B, 500 * segments), to logits, (B, classes).

    `classes` is their count or their names; the default seven are `shmfast.FAULTS`.
    `attention_dropout=0` lets PyTorch train without storing the attention maps, which is faster.
    """

    architecture: HATArchitecture
    positions: Tensor

    def __init__(
        self,
        classes: int | Iterable[str] = len(FAULTS),
        dropout: float = 0.1,
        attention_dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.architecture = HATArchitecture(class_names(classes))
        self.embedding = nn.Linear(1, HAT_WIDTH)
        self.local_encoder, self.global_encoder = (
            nn.Sequential(*(EncoderLayer(dropout, attention_dropout) for _ in range(2)))
            for _ in range(2)
        )
        self.pool = MeanOverTokens()
        self.classifier = nn.Linear(HAT_WIDTH, len(self.architecture.classes))
        positions = torch.from_numpy(sinusoids(MAX_SEGMENTS)).float()
        self.register_buffer("positions", positions, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        self.architecture.check_input(tuple(x.shape))
        return self.classify(x)

    def classify(self, x: Tensor) -> Tensor:
        """`forward` without the check of the shape."""
        return self.judge(self.segment_vectors(x))

    def segment_vectors(self, x: Tensor) -> Tensor:
        """The local encoder's summary of each segment, (B, segments, 64)."""
        batch, count = x.shape[0], x.shape[1] // SEGMENT
        samples = self.embedding(x.reshape(-1, SEGMENT, 1)) + self.positions[:SEGMENT]
        return self.pool(self.local_encoder(samples)).reshape(batch, count, HAT_WIDTH)

    def judge(self, vectors: Tensor) -> Tensor:
        """From the segments' vectors to the logits."""
        tokens = vectors + self.positions[: vectors.shape[1]]
        return self.classifier(self.pool(self.global_encoder(tokens)))

    def explain(
        self,
        x: Tensor,
        whole_local_maps: bool = False,
        saliency: bool = False,
        target: str | None = None,
    ) -> Explanation:
        """The logits in eval mode, with the embeddings and attention maps behind them.

        The local maps take 8 MB a segment, so by default each is averaged over its queries.
        `saliency=True` adds Integrated Gradients: each sample's share of the change in a logit,
        from an input of zeros to x. That is the logit of the class `target`, or else the largest.
        """
        self.architecture.check_input(tuple(x.shape))
        classes = self.architecture.classes
        if target is not None and target not in classes:
            raise ValueError(f"target must be one of {', '.join(classes)}, not {target!r}")
        with self._evaluating(), torch.inference_mode(False), torch.no_grad():
            seen = self._explanation(x, whole_local_maps)
            if not saliency:
                return seen
            shares = torch.empty_like(x)
            for n, logits in enumerate(seen.logits):
                index = int(logits.argmax()) if target is None else classes.index(target)
                shares[n] = integrated_gradients(partial(self._logit_and_gradient, index), x[n])
            return seen._replace(saliency=shares)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        modes = [(layer, layer.training) for layer in self.modules()]
        self.eval()
        try:
            yield
        finally:
            for layer, training in modes:
                layer.training = training

    def _explanation(self, x: Tensor, whole_local_maps: bool) -> Explanation:
        by_segment = (len(x), x.shape[1] // SEGMENT)
        vectors, local = [], []
        for segments in x.reshape(-1, SEGMENT).split(_SEGMENTS_AT_ONCE):
            vector, maps = self._attending(self.local_encoder, self.embedding(segments[..., None]))
            vectors.append(vector)
            local.append(maps if whole_local_maps else maps.mean(-2, keepdim=True))
        summaries = torch.cat(vectors).unflatten(0, by_segment)
        embedding, overall = self._attending(self.global_encoder, summaries)
        local_maps = torch.cat(local).unflatten(0, by_segment)
        return Explanation(self.classifier(embedding), embedding, summaries, overall, local_maps)

    def _logit_and_gradient(self, index: int, x: Tensor) -> tuple[float, Tensor]:
        """Of one channel. The local encoder runs twice, so that memory does not grow with x."""
        pieces = [piece.clone() for piece in x[None].split(_SEGMENTS_AT_ONCE * SEGMENT, 1)]
        vectors = torch.cat([self.segment_vectors(piece) for piece in pieces], 1)
        with torch.enable_grad():
            logit = self.judge(vectors.requires_grad_())[0, index]
            (by_vector,) = torch.autograd.grad(logit, vectors)
            gradients = [
                torch.autograd.grad(self.segment_vectors(piece.requires_grad_()), piece, part)[0]
                for piece, part in zip(pieces, by_vector.split(_SEGMENTS_AT_ONCE, 1), strict=True)
            ]
        return logit.item(), torch.cat(gradients, 1)[0]

    def _attending(self, encoder: Any, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """An encoder's pooled output, and its layers' attention maps."""
        tokens, maps = tokens + self.positions[: tokens.shape[1]], []
        for layer in encoder:
            maps.append(layer.attention.maps(layer.qkv(tokens)))
            tokens = layer(tokens)
        return self.pool(tokens), torch.stack(maps, dim=1)

    @classmethod
    def from_state_dict(
        cls, weights: Mapping[str, Any], classes: int | Iterable[str] | None = None
    ) -> HAT:
        """Build the model, in eval mode, from tensors or arrays.

        The names are ours, or those of a HAT made of two `torch.nn.TransformerEncoder`.
        """
        return cls._from_network(Network.hat(weights, classes))
