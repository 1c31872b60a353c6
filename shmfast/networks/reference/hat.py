"""HAT, which names a sensor's fault.

"Hierarchical Attention Transformer-Based Sensor Anomaly Detection in Structural Health
Monitoring". One encoder reads each segment of 500 samples, and a second reads the segments.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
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
from shmfast.networks.weights import Network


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

    logits: Tensor  # (B, 7)
    embedding: Tensor  # (B, 64), which the classifier reads
    segment_embeddings: Tensor  # (B, N, 64), from the local encoder
    global_attention: Tensor  # (B, 2, 4, N, N)
    local_attention: Tensor  # (B, N, 2, 4, 500, 500), or (B, N, 2, 4, 1, 500) averaged over queries


class HAT(nn.Module):
    """Maps prepared samples, (B, 500 * segments), to logits, (B, classes).

    `classes` is their count or their names; the default seven are `shmfast.FAULTS`.
    `attention_dropout=0` lets PyTorch train without storing the attention maps, which is faster.
    """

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

    @torch.no_grad()
    def explain(self, x: Tensor, whole_local_maps: bool = False) -> Explanation:
        """The logits, with the embeddings and attention maps behind them. Use it in eval mode.

        The local maps take 8 MB a segment, so by default each is averaged over its queries.
        """
        self.architecture.check_input(tuple(x.shape))
        by_segment = (len(x), x.shape[1] // SEGMENT)
        vectors, local = [], []
        for segments in x.reshape(-1, SEGMENT).split(8):
            vector, maps = self._attending(self.local_encoder, self.embedding(segments[..., None]))
            vectors.append(vector)
            local.append(maps if whole_local_maps else maps.mean(-2, keepdim=True))
        summaries = torch.cat(vectors).unflatten(0, by_segment)
        embedding, overall = self._attending(self.global_encoder, summaries)
        local_maps = torch.cat(local).unflatten(0, by_segment)
        return Explanation(self.classifier(embedding), embedding, summaries, overall, local_maps)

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
        network = Network.hat(weights, classes)
        model, arrays = cls(**vars(network.architecture)), network.weights
        model.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return model.eval()
