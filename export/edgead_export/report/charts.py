"""The charts that the live page has no use for. Each is an SVG in an <img>, from matplotlib."""

import base64
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from edgead.data.results import THRESHOLD

INK, FAINT, LINE, ACCENT, GOOD = "#1b2430", "#5a6573", "#dde1e6", "#1f5fa8", "#1b7343"
PALE = "#9db4cf"
THRESHOLDS = THRESHOLD * np.array([0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 4, 6, 8])

_WIDTH, _LEFT, _RIGHT, _TITLE, _BOTTOM = 520, 62, 22, 22, 40
"""Pixels."""
_STYLE = {
    "font.size": 12,
    "svg.fonttype": "none",
    "svg.hashsalt": "edgead",
    "path.simplify": False,
    "lines.linewidth": 1.2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": LINE,
    "axes.labelcolor": FAINT,
    "axes.formatter.limits": (-4, 6),
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "legend.frameon": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Segoe UI", "Helvetica"],
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]):
        yield


def new_axes(height: int) -> Axes:
    """Fixed margins draw in half the time that fitted ones take."""
    total = _TITLE + height + _BOTTOM
    box = (_LEFT / _WIDTH, _BOTTOM / total, 1 - (_LEFT + _RIGHT) / _WIDTH, height / total)
    return Figure((_WIDTH / 72, total / 72), dpi=72).add_axes(box)


def image(axes: Axes) -> str:
    """The whole figure, as an address that holds it."""
    svg = io.BytesIO()
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    # A tenth of a pixel is precise enough, and halves the size.
    brief = re.sub(
        rb'<path d="[^"]*', lambda path: re.sub(rb"(?<=\.\d)\d+|\n", b"", path[0]), svg.getvalue()
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(brief).decode()}"


def title(axes: Axes, text: str) -> None:
    axes.text(0, 1.03, text, transform=axes.transAxes, va="bottom", color=INK)


def count_axis(axis: Axis, ticks: int = 4) -> None:
    axis.set_major_locator(ticker.MaxNLocator(ticks, integer=True))
    axis.set_major_formatter("{x:,.0f}")


@style()
def threshold_curve(noun: str, counts: Mapping[float, tuple[int, int]], has_labels: bool) -> str:
    """`counts` holds, by threshold, how many there are and how many of those are on labels."""
    axes = new_axes(170)
    title(axes, noun)
    thresholds, (total, labelled) = list(counts), zip(*counts.values(), strict=True)
    axes.plot(thresholds, total, "o-", color=ACCENT, markersize=4, label="all", clip_on=False)
    if has_labels:
        axes.plot(thresholds, labelled, ".--", color=GOOD, label="on labelled rows", clip_on=False)
        axes.legend(loc="upper right")
    present = counts[THRESHOLD][0]
    axes.axvline(THRESHOLD, color=FAINT, linewidth=0.8, dashes=(4, 3))
    axes.annotate(f"{present:,} now", (THRESHOLD, present), (6, 6), textcoords="offset points")
    axes.set_xscale("log")
    ticks = [each for each in thresholds if np.log2(each / THRESHOLD).is_integer()]
    axes.set_xticks(ticks, [f"{each:g}" for each in ticks])
    axes.set_xlabel("threshold")
    count_axis(axes.yaxis)
    if is_steep := max(total) > 10 * max(present, 10):
        axes.set_yscale("symlog", linthresh=10)
        axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylim(0, (2 if is_steep else 1.2) * max(*total, 3))
    axes.minorticks_off()
    return image(axes)
