"""The record encoder: a position-free transformer over [column:value] tokens, and its critic.

The transformer predicts each cell from the others, so its attention says which columns settle
which. The critic weighs those predictions and the mixture's, and says which cells are wrong.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgead.detect.records.encoder import EVIDENCE
from edgead.explain.tokenizer import Tokenizer
from edgead_export.records.settings import RecordSettings

FREEDOM = 4
"""The degrees of freedom of the Student's t by which a number misses its prediction."""

_TOKEN_DROPOUT = 0.4
_LEAST_SPREAD = 0.03
"""In the column's spreads. Where values repeat, a prediction would shrink to a spike on one."""
_MOST_LOG_SPREAD = 8
_PRIOR_GAIN = 3
"""Lets the attention between columns sharpen within a short training."""
_CRITIC_WIDTH = 16


class Prediction(NamedTuple):
    """Each is (rows, 1 + columns, ...), with [CLS] first."""

    tokens: Tensor
    hidden: Tensor
    attention: Tensor
    """The last layer's, averaged over its heads (Eq. 2)."""
    misfit: Tensor
    """How far a number is from its mean, on a log scale. 0 for a state or a blank."""
    mean: Tensor
    spread: Tensor


class RecordOutputs(NamedTuple):
    """Each is (rows, 1 + columns, ...), with [CLS] first."""

    heads: Tensor
    """A cell's logit of having been corrupted."""
    hidden: Tensor
    attention: Tensor
    predictions: Tensor
    """A number's misfit, mean and spread."""


class Layer(nn.Module):
    """Each column has a learned query, and attends to every cell but its own.

    Every layer reads the cells as they came in, so none can pass a cell its own value.
    """

    def __init__(self, places: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.queries = nn.Linear(width, heads * places, bias=False)
        self.priors = nn.Parameter(torch.zeros(places, heads * places))
        self.own = nn.Buffer(-1e4 * torch.eye(places).repeat(1, heads))
        self.column_vectors = nn.Parameter(0.5 * torch.randn(places, width))
        self.first, self.second = nn.Linear(width, width, bias=False), nn.Linear(width, width)
        nn.init.normal_(self.queries.weight, std=0.025)

    def forward(self, hidden: Tensor | None, cells: Tensor) -> tuple[Tensor, Tensor]:
        weights = (self.queries(cells) + (_PRIOR_GAIN * self.priors + self.own)).mT.softmax(dim=2)
        if self.heads > 1:
            each = weights.chunk(self.heads, dim=1)
            parts = zip(each, cells.chunk(self.heads, dim=2), strict=True)
            gathered = torch.cat([own @ part for own, part in parts], dim=2)
            weights = torch.stack(each).mean(dim=0)
        else:
            gathered = weights @ cells
        gathered = gathered * len(self.priors) ** 0.5  # or a mean of many cells would start near 0
        hidden = gathered if hidden is None else hidden + gathered
        bent = self.second((self.first(hidden) + self.column_vectors).relu()).relu()
        return hidden + bent, weights


class Transformer(nn.Module):
    """[CLS] is the last token. It takes the attention of a column that needs no other."""

    def __init__(self, tokenizer: Tokenizer, settings: RecordSettings) -> None:
        super().__init__()
        tokens, places, width = len(tokenizer.known), 1 + len(tokenizer.gains), settings.width
        self.token_vectors = nn.Parameter(0.1 * torch.randn(tokens + 1, width))
        self.number_vectors = nn.Parameter(0.5 * torch.randn(places, width))
        self.is_number = nn.Buffer(torch.tensor([*tokenizer.is_number.tolist(), 0.0]))
        self.layers = nn.ModuleList(
            Layer(places, width, settings.heads) for _ in range(settings.layers)
        )
        self.readouts = nn.Parameter(torch.zeros(2, places, width))
        self.biases = nn.Parameter(torch.zeros(2, places, 1))
        self.state_head = nn.Linear(width, tokens)
        """Which state a cell should have. The interpreter applies it on demand."""

    def forward(self, tokens: Tensor, numbers: Tensor) -> Prediction:
        """Of shapes (rows, columns) and (rows, columns, 1)."""
        tokens = functional.pad(tokens, (1, 0), value=len(self.token_vectors) - 1)
        numbers = _with_cls(numbers)
        cells = functional.embedding(tokens, self.token_vectors)
        if self.training:  # numbers' tokens would let a small table be learned by heart
            cells = cells * (
                torch.rand_like(numbers) >= _TOKEN_DROPOUT * self.is_number[tokens, None]
            )
        cells, hidden = cells + numbers * self.number_vectors, None
        for layer in self.layers:
            hidden, attention = layer(hidden, cells)
        assert hidden is not None
        mean, spread = (
            (hidden * readout).sum(dim=2, keepdim=True) + bias
            for readout, bias in zip(self.readouts, self.biases, strict=True)
        )
        spread = spread.clamp(max=_MOST_LOG_SPREAD).exp() + _LEAST_SPREAD
        scales = functional.embedding(tokens, self.is_number[:, None] / FREEDOM**0.5)
        miss = (numbers - mean) / spread * scales
        return Prediction(tokens, hidden, attention, (miss * miss).log1p(), mean, spread)


class Critic(nn.Module):
    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        width = _CRITIC_WIDTH
        self.token_vectors = nn.Parameter(0.1 * torch.randn(len(tokenizer.known) + 1, width))
        self.column_vectors = nn.Parameter(0.5 * torch.randn(1 + len(tokenizer.gains), width))
        self.owners = nn.Buffer(torch.tensor([*tokenizer.owners + 1, 0]))
        self.read = nn.Linear(2 * (EVIDENCE + 2), width, bias=False)
        self.judge = nn.Sequential(
            nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, evidence: Tensor, found: Prediction) -> Tensor:
        """Each cell's logit, from its own clues and those of the cells that it attends to."""
        clues = torch.cat([_with_cls(evidence), found.misfit, found.spread.log()], dim=2)
        clues = torch.cat([clues, found.attention @ clues], dim=2)
        vectors = self.token_vectors + functional.embedding(self.owners, self.column_vectors)
        logits: Tensor = self.judge(self.read(clues) + functional.embedding(found.tokens, vectors))
        return logits


class RecordEncoder(nn.Module):
    def __init__(self, tokenizer: Tokenizer, settings: RecordSettings) -> None:
        super().__init__()
        self.transformer, self.critic = Transformer(tokenizer, settings), Critic(tokenizer)

    def forward(self, tokens: Tensor, numbers: Tensor, evidence: Tensor) -> RecordOutputs:
        """`evidence` is (rows, columns, EVIDENCE)."""
        found: Prediction = self.transformer(tokens, numbers)
        numbers = torch.cat([found.misfit, found.mean, found.spread], dim=2)
        return RecordOutputs(self.critic(evidence, found), found.hidden, found.attention, numbers)


def _with_cls(cells: Tensor) -> Tensor:
    return functional.pad(cells, (0, 0, 1, 0))
