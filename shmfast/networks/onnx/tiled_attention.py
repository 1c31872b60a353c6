"""Dilated attention as small dense attentions, which general runtimes run well.

Tokens whose rows and columns differ by multiples of the dilation are plain neighbours.
A tile of such queries attends to itself and a border of one, and a mask keeps each query's nine.
"""

from __future__ import annotations

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shmfast.networks.architecture import HEADS, TOKEN_WIDTH

# 16 queries share 40 keys.
_TILE = 2, 8
_FEATURES = TOKEN_WIDTH // HEADS


class TiledAttention(nn.Module):
    """DilatedAttention for one size of grid."""

    def __init__(self, rows: int, columns: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        corners = [
            (head, dilation, top, left)
            for head, dilation in enumerate(dilations)
            for top, left in itertools.product(range(rows), range(columns))
            if top // dilation % _TILE[0] == 0 and left // dilation % _TILE[1] == 0
        ]
        head, dilation, top, left = np.array(corners).T[:, :, None]
        down, right = np.indices((_TILE[0] + 2, _TILE[1] + 2)).reshape(2, -1) - 1
        inner = (down >= 0) & (down < _TILE[0]) & (right >= 0) & (right < _TILE[1])
        row, column = top + down * dilation, left + right * dilation
        exists = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        # A token of zeros follows the grid, and stands for every place outside it.
        token = np.where(exists, row * columns + column, rows * columns)
        q, k, v = ((token * 3 + part) * HEADS + head for part in range(3))
        order = np.argsort((token * HEADS + head)[:, inner], axis=None)[: rows * columns * HEADS]
        near = (abs(down[inner, None] - down) <= 1) & (abs(right[inner, None] - right) <= 1)

        self.queries, self.keys, self.values, self.order = (
            nn.Buffer(torch.tensor(places, dtype=torch.int32))
            for places in (q[:, inner], k, v, order)
        )
        self.mask = nn.Buffer(torch.tensor(np.where(near, 0, -np.inf), dtype=torch.float32))

    def forward(self, qkv: Tensor) -> Tensor:
        batch, rows, columns, _ = qkv.shape
        parts = F.pad(qkv.reshape(batch, -1, _FEATURES), (0, 0, 0, 3 * HEADS))

        def pick(places: Tensor) -> Tensor:
            picked = parts.index_select(1, places.flatten())
            return picked.reshape(-1, places.shape[1], _FEATURES)

        logits = pick(self.queries) @ pick(self.keys).transpose(1, 2) * _FEATURES**-0.5
        seen = (logits + self.mask).softmax(-1) @ pick(self.values)
        heads = seen.reshape(batch, -1, _FEATURES).index_select(1, self.order)
        return heads.reshape(batch, rows, columns, TOKEN_WIDTH)
