"""What all of the report's charts share. Each is an SVG in an <img>, where no script can run."""

import base64
import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

import matplotlib.style
import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from edgead.data.results import THRESHOLD
from edgead.data.rows import Floats
from edgead.detect.threshold import SECONDS
from edgead.web.templating import score

INK, FAINT, LINE, ACCENT, GOOD = "#1b2430", "#5a6573", "#dde1e6", "#1f5fa8", "#1b7343"
PALE = "#9db4cf"
KIND_COLOURS = {"anomaly": "#c0262d", "drift": "#d98a00", "stuck": "#7444b5"}
PHONE, NARROW, WIDE = 400, 520, 1140
"""Pixels."""
THRESHOLDS = THRESHOLD * np.array([0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 2, 3, 4, 6, 8])

_LEFT, _RIGHT, _TITLE, _BOTTOM = 62, 22, 22, 40
_LONGEST_NAME = 60
_LARGEST = 1e100
# For ticks that are years, months, days, hours, minutes or seconds apart.
_TICK_FORMATS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
_TURNOVER_FORMATS = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]
_STYLE = {
    "font.size": 12,
    "text.parse_math": False,  # a name with $ in it is no formula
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
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "AutoDateLocator was unable")  # it then picks for itself
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        yield


def panels(width: int, heights: Sequence[int]) -> list[Axes]:
    """Axes one above the other. Fixed margins draw in half the time that fitted ones take."""
    total = sum(heights) + _TITLE * len(heights) + _BOTTOM
    figure = Figure((width / 72, total / 72), dpi=72)
    found, top = [], total
    for height in heights:
        top -= _TITLE + height
        box = (_LEFT / width, top / total, 1 - (_LEFT + _RIGHT) / width, height / total)
        found.append(figure.add_axes(box))
    return found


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


def name(text: str, longest: int = _LONGEST_NAME) -> str:
    """A user's text as a chart can hold it. XML has no way to write control characters."""
    text = re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)
    return text if len(text) <= longest else f"{text[: longest - 1]}\N{HORIZONTAL ELLIPSIS}"


def title(axes: Axes, text: str) -> None:
    axes.text(0, 1.03, name(text), transform=axes.transAxes, va="bottom", color=INK)


def drawable(values: Floats) -> Floats:
    """A broken sensor can send numbers whose difference overflows."""
    return np.clip(values, -_LARGEST, _LARGEST)


def score_axis(axes: Axes, peak: float) -> None:
    """Linear up to the threshold and logarithmic above, so that one spike flattens nothing."""
    top = min(float(np.fmax(peak, 1.5 * THRESHOLD)), _LARGEST) * 1.3
    decades = int(np.log10(top))
    axes.set_yscale("symlog", linthresh=THRESHOLD, linscale=0.7 + decades / 4)
    axes.set_ylim(0, top)
    above = 10.0 ** np.arange(0, decades + 1, 1 + decades // 3) if decades else [1, int(top)]
    axes.set_yticks([0, *above], ["0", *(score(tick).removesuffix(".0") for tick in above)])
    axes.yaxis.set_minor_locator(ticker.NullLocator())
    axes.axhline(THRESHOLD, color=FAINT, linewidth=0.8, dashes=(4, 3))


def positions(axis: Floats, has_clock: bool) -> Floats:
    """matplotlib counts time in days since 1970."""
    return axis / SECONDS["day"] if has_clock else axis


def time_axis(stack: Sequence[Axes], extent: Floats, has_clock: bool, ticks: int) -> None:
    """Give all the axes the same stretch of `Series.axis`, and label the lowest."""
    low, high = extent
    margin = (high - low) / 200 or 1.0
    for axes in stack:
        axes.set_xlim(*positions(np.array([low - margin, high + margin]), has_clock))
        axes.xaxis.set_major_locator(ticker.NullLocator())
    lowest = stack[-1].xaxis
    if has_clock:
        locator = dates.AutoDateLocator(UTC, ticks // 2, ticks)  # type: ignore[no-untyped-call]
        lowest.set_major_locator(locator)
        formatter = dates.ConciseDateFormatter(  # type: ignore[no-untyped-call]
            locator, UTC, _TICK_FORMATS, zero_formats=_TURNOVER_FORMATS, show_offset=False
        )
        lowest.set_major_formatter(formatter)
        stack[-1].set_xlabel(f"from {datetime.fromtimestamp(low, UTC):%Y-%m-%d}", loc="left")
    else:
        count_axis(lowest, ticks - 2)
        lowest.set_label_text("row")


def count_axis(axis: Axis, ticks: int = 4) -> None:
    axis.set_major_locator(ticker.MaxNLocator(ticks, integer=True))
    axis.set_major_formatter("{x:,.0f}")


def threshold_curve(noun: str, counts: Mapping[float, tuple[int, int]], has_labels: bool) -> str:
    """`counts` holds, by threshold, how many there are and how many of those are on labels."""
    (axes,) = panels(NARROW, [170])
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
