"""The usual deployment: the time-series paper's model, over its whole window for each sample."""

import statistics
from functools import cache

import torch
from torch import nn

from benchmarks.speed.conftest import call_times
from edgead.detect.session import open_session
from edgead_export.graph import export_float, export_int8

WINDOW, WIDTH, LAYERS, HEADS, FEED_FORWARD = 100, 64, 4, 8, 128


class Layer(nn.Module):
    """Written out, because torch's own layer exports with many reshapes that would slow it."""

    def __init__(self):
        super().__init__()
        self.project, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.feed_forward = nn.Sequential(
            nn.Linear(WIDTH, FEED_FORWARD), nn.ReLU(), nn.Linear(FEED_FORWARD, WIDTH)
        )

    def forward(self, hidden):
        parts = self.project(hidden).reshape(1, WINDOW, 3 * HEADS, -1).transpose(1, 2)
        queries, keys, values = parts.chunk(3, dim=1)
        attention = (queries @ keys.transpose(2, 3) * (WIDTH / HEADS) ** -0.5).softmax(dim=-1)
        mixed = self.mix((attention @ values).transpose(1, 2).reshape(1, WINDOW, WIDTH))
        hidden = self.norms[0](hidden + mixed)
        return self.norms[1](hidden + self.feed_forward(hidden))


class PaperModel(nn.Module):
    def __init__(self, sensors):
        super().__init__()
        self.embed, self.head = nn.Linear(sensors, WIDTH), nn.Linear(WIDTH, 1)
        self.positions = nn.Parameter(torch.randn(WINDOW, WIDTH))
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))

    def forward(self, window):
        return self.head(self.layers(self.embed(window) + self.positions)[:, -1:]).sigmoid()


@cache
def baseline(sensors):
    """One sample through the faster of the fp32 and int8 graphs. Its weights do not matter."""
    torch.manual_seed(0)
    model, inputs = PaperModel(sensors).eval(), {"window": torch.randn(1, WINDOW, sensors)}
    graphs = (
        export_float(model, inputs, ["anomaly"], {}).SerializeToString(),
        export_int8(model, inputs, ["anomaly"], {}),
    )
    feeds = {"window": inputs["window"].numpy()}
    runs = [lambda session=open_session(g): session.run(None, feeds) for g in graphs]  # noqa: B008
    return min(runs, key=lambda run: statistics.median(call_times(run, 0.3)))
