"""The causal transformer. One `forward` serves training, files in chunks, and live samples."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from edgead.detect.stream.forecaster import MASKED, sample_ages
from edgead.detect.stream.model import Shape

# Adam moves every weight at one pace, and position biases have much further to go than the rest.
_POSITION_GAIN = 10


class Outputs(NamedTuple):
    forecasts: Tensor
    entries: Tensor
    attention: Tensor
    """The last layer's, as (devices, samples x heads, keys). This and `states` are for reports."""
    states: Tensor


class Block(nn.Module):
    """Attention in which one vector per sample is every head's key and value, then feed-forward.

    The query and output projections let each head read its own part of that vector.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.entry_width, self.query_width = shape.entry_width, shape.heads * shape.entry_width
        self.norm = nn.LayerNorm(shape.width)
        self.query = nn.Linear(shape.width, self.query_width)
        self.entry = nn.Linear(shape.width, self.entry_width)
        self.mix = nn.Linear(self.query_width, shape.width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(shape.width),
            nn.Linear(shape.width, 2 * shape.width),
            nn.ReLU(),
            nn.Linear(2 * shape.width, shape.width),
        )
        # In place of the usual 1 / sqrt(width) on the logits, which would be one more graph node.
        self.query.weight.data *= self.entry_width**-0.5

    def forward(self, hidden: Tensor, past: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        devices = hidden.shape[0]
        normed = self.norm(hidden)
        entries = self.entry(normed)
        visible = torch.cat([past, entries], dim=1)
        queries = self.query(normed).reshape(devices, -1, self.entry_width)
        attention = (queries @ visible.transpose(1, 2)).add_(bias).softmax(dim=-1)
        hidden = hidden + self.mix((attention @ visible).reshape(devices, -1, self.query_width))
        return hidden + self.feed_forward(hidden), entries, attention


class ForecastNetwork(nn.Module):
    """From each sample's features to the next sample's centres and log spreads.

    Outputs are as wide as inputs, so one product carries each value and missing mark straight to
    its own centre and spread. The last output is the logit of the labelled head.
    """

    def __init__(self, shape: Shape, features: int) -> None:
        super().__init__()
        self.shape = shape
        self.embed = nn.Linear(features, shape.width)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.head = nn.Linear(shape.width, features)
        self.head.weight.data *= 0.1
        self.carry = nn.Parameter(torch.zeros(features))
        # Heads start out ranging from the last few samples to the whole window.
        falloff = torch.arange(shape.window).log1p()[:, None] * torch.linspace(4, 0, shape.heads)
        self.position_weights = nn.Parameter(-falloff / _POSITION_GAIN)

    def forward(self, features: Tensor, past: Tensor, bias: Tensor) -> Outputs:
        """`features` is (devices, samples, features) and `past` (devices, window - 1, entries)."""
        hidden, entries = self.embed(features), []
        pasts = torch.split(past, self.shape.entry_width, 2) if len(self.blocks) > 1 else [past]
        for block, own_past in zip(self.blocks, pasts, strict=True):
            hidden, new, attention = block(hidden, own_past, bias)
            entries.append(new)
        forecasts = self.head(hidden) + features * self.carry
        return Outputs(forecasts, torch.cat(entries, dim=2), attention, hidden)

    @property
    def positions(self) -> Tensor:
        """Each head's attention bias by a sample's age: (window, heads)."""
        return _POSITION_GAIN * self.position_weights

    def from_start(self, features: Tensor) -> dict[str, Tensor]:
        """The inputs for series that begin with `features`, and so have an empty cache."""
        devices, samples, _ = features.shape
        shape = self.shape
        table = nn.functional.pad(self.positions, (0, 0, 0, 1), value=MASKED)
        ages = torch.from_numpy(sample_ages(shape.window, samples)).to(features.device)
        return {
            "features": features,
            "past": features.new_zeros(devices, shape.window - 1, shape.layers * shape.entry_width),
            "bias": nn.functional.embedding(ages, table).transpose(1, 2).flatten(0, 1),
        }

    def forecasts_from_start(self, features: Tensor) -> Tensor:
        """As by `from_start`, in half the time. One zero entry draws the attention of them all."""
        _, past, bias = self.from_start(features).values()
        cached, own = bias.split_with_sizes([past.shape[1], features.shape[1]], dim=1)
        bias = torch.cat([cached.logsumexp(dim=1, keepdim=True), own], dim=1)
        return self.forward(features, past[:, :1], bias).forecasts
