"""The record encoder: the paper's position-free transformer over [column:value] tokens.

Each token also carries the mixture's view of its cell, so a small encoder and a short training do.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgead.detect.records.encoder import EVIDENCE
from edgead_export.records.settings import RecordSettings

_TOKEN_DROPOUT = 0.4


class RecordOutputs(NamedTuple):
    heads: Tensor
    """(rows, 1 + columns, 1): the logit of [CLS], then each cell's of having been corrupted."""
    hidden: Tensor
    """(rows, 1 + columns, width)"""
    attention: Tensor
    """(rows, 1 + columns, 1 + columns): the last layer's, averaged over its heads (Eq. 2)."""


class Layer(nn.Module):
    """Written for few graph nodes, which are most of the cost of scoring one row."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.merge = nn.Linear(width, width, bias=False) if heads > 1 else nn.Identity()
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width, False)
        )
        with torch.no_grad():  # in place of dividing the attention logits by sqrt(size)
            self.project.weight[: 2 * width] *= (width // heads) ** -0.25

    def forward(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        heads = self.heads
        parts = self.project(self.attention_norm(hidden)).split(hidden.shape[2] // heads, dim=2)
        queries, keys, values = parts[:heads], parts[heads:-heads], parts[-heads:]
        weights = [(q @ k.mT).softmax(dim=2) for q, k in zip(queries, keys, strict=True)]
        gathered = torch.cat([w @ v for w, v in zip(weights, values, strict=True)], dim=2)
        hidden = hidden + self.merge(gathered)
        attention = torch.stack(weights).mean(dim=0) if heads > 1 else weights[0]
        return hidden + self.feed_forward(hidden), attention


class RecordEncoder(nn.Module):
    def __init__(self, columns: int, tokens: int, settings: RecordSettings) -> None:
        super().__init__()
        width = settings.width
        self.token_vectors = nn.Parameter(0.1 * torch.randn(tokens, width))
        self.number_vectors = nn.Parameter(0.2 * torch.randn(columns, width))
        self.column_vectors = nn.Parameter(0.5 * torch.randn(1 + columns, width))
        self.read_evidence = nn.Linear(EVIDENCE, width, bias=False)
        self.layers = nn.ModuleList(Layer(width, settings.heads) for _ in range(settings.layers))
        self.head = nn.Linear(width, 1)
        self.state_head = nn.Linear(width, tokens)
        """Which state a cell had before it was corrupted. The interpreter applies it on demand."""

    def forward(self, tokens: Tensor, numbers: Tensor, evidence: Tensor) -> RecordOutputs:
        """Of shapes (rows, columns), (rows, columns, 1) and (rows, columns, EVIDENCE)."""
        cells = nn.functional.embedding(tokens, self.token_vectors)
        if self.training:  # numbers' tokens would let a small table be learned by heart
            cells = cells * ((numbers == 0) | (torch.rand_like(numbers) > _TOKEN_DROPOUT))
        cells = cells + numbers * self.number_vectors + self.read_evidence(evidence)
        # The first of `column_vectors` is [CLS].
        hidden = nn.functional.pad(cells, (0, 0, 1, 0)) + self.column_vectors
        for layer in self.layers:
            hidden, attention = layer(hidden)
        return RecordOutputs(self.head(hidden), hidden, attention)
