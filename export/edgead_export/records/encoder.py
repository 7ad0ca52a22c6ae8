"""The record encoder: the paper's position-free transformer over [column:value] tokens.

Each token also carries the mixture's view of its cell, so a small encoder and a short training do.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgead_export.records.settings import RecordSettings

_EVIDENCE = 3
_TOKEN_DROPOUT = 0.4


class Outputs(NamedTuple):
    """Axes of length 1 are left in: removing each would cost the graph a node."""

    likelihood: Tensor
    """(rows, 1, 1, 1): the row's log-likelihood under the mixture."""
    heads: Tensor
    """(rows, 1 + columns, 1): the logit of [CLS], then each cell's of having been corrupted."""
    hidden: Tensor
    """(rows, 1 + columns, width)"""
    attention: Tensor
    """(rows, heads, 1 + columns, 1 + columns), of the last layer."""
    fits: Tensor
    """(rows, modes, 1, 1): the row's log-likelihood in each mode."""
    deviations: Tensor
    """(rows, modes, 1, columns): each number's distance from what the rest suggests, in spreads."""
    evidence: Tensor
    """(rows, columns, 3): how much better the row fits without a cell, its deviation, its number."""
    sizes: Tensor
    """(rows, 3): the length of each kind of evidence over the columns."""


class Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.merge = nn.Linear(width, width, bias=False)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width, False)
        )
        # The usual 1 / sqrt(size) of the logits is folded into the first weights, to save a node.
        with torch.no_grad():
            self.project.weight[: 2 * width] *= (width // heads) ** -0.25

    def forward(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        _, length, width = hidden.shape
        projected = self.project(self.attention_norm(hidden))
        by_head = projected.view(-1, length, 3 * self.heads, width // self.heads).transpose(1, 2)
        queries, keys, values = by_head.split(self.heads, dim=1)
        attention = torch.softmax(queries @ keys.transpose(2, 3), dim=-1)
        hidden = hidden + self.merge(
            (attention @ values).transpose(1, 2).reshape(-1, length, width)
        )
        return hidden + self.feed_forward(hidden), attention


class RecordEncoder(nn.Module):
    def __init__(self, columns: int, tokens: int, settings: RecordSettings) -> None:
        super().__init__()
        width = settings.width
        self.token_vectors = nn.Parameter(0.1 * torch.randn(tokens, width))
        self.number_vectors = nn.Parameter(0.2 * torch.randn(columns, width))
        self.column_vectors = nn.Parameter(0.5 * torch.randn(1 + columns, width))
        self.evidence = nn.Linear(_EVIDENCE, width, bias=False)
        self.layers = nn.ModuleList(Layer(width, settings.heads) for _ in range(settings.layers))
        self.head = nn.Linear(width, 1)
        self.state_head = nn.Linear(width, tokens)
        """Which state a cell had before it was corrupted. The interpreter applies it on demand."""

    def forward(
        self,
        tokens: Tensor,
        numbers: Tensor,
        log_weights: Tensor,
        means: Tensor,
        precisions: Tensor,
        spreads: Tensor,
        log_chances: Tensor,
    ) -> Outputs:
        columns = numbers.shape[1]
        numbers = numbers.view(-1, 1, 1, columns)
        offsets = numbers - means
        pulls = _pulls(offsets, precisions)
        chances = nn.functional.embedding(tokens, log_chances).transpose(1, 2)[:, :, None]
        fits = (chances - 0.5 * offsets * pulls).sum(dim=3, keepdim=True) + log_weights
        likelihood = torch.logsumexp(fits, dim=1, keepdim=True)
        log_shares = fits - likelihood
        deviations = pulls * spreads
        relief = (0.5 * deviations * deviations - chances + log_shares).amax(dim=1, keepdim=True)
        deviation = (log_shares.exp() * deviations).sum(dim=1, keepdim=True)
        evidence = torch.cat([relief, deviation, numbers], dim=1)
        evidence = evidence.view(-1, _EVIDENCE, columns)
        sizes = torch.linalg.vector_norm(evidence, dim=2)
        evidence = evidence.transpose(1, 2)

        numbers = numbers.view(-1, columns, 1)
        cells = nn.functional.embedding(tokens, self.token_vectors)
        if self.training:  # numbers' tokens would let a small table be learned by heart
            cells = cells * ((numbers == 0) | (torch.rand_like(numbers) > _TOKEN_DROPOUT))
        cells = cells + numbers * self.number_vectors + self.evidence(torch.asinh(evidence))
        # The first of `column_vectors` is [CLS].
        hidden = nn.functional.pad(cells, (0, 0, 1, 0)) + self.column_vectors
        for layer in self.layers:
            hidden, attention = layer(hidden)
        return Outputs(
            likelihood, self.head(hidden), hidden, attention, fits, deviations, evidence, sizes
        )


def _pulls(offsets: Tensor, precisions: Tensor) -> Tensor:
    if torch.compiler.is_exporting():
        # A product per row sums in one order whatever the batch, so scores do not depend on it.
        return offsets @ precisions
    return torch.einsum("nkai,kij->nkaj", offsets, precisions)
