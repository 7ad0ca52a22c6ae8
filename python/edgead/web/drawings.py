"""The live page's charts. The history is read again only as often as its cost allows."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from datetime import tzinfo
from typing import NamedTuple

from edgead.web.axes import TimeAxis
from edgead.web.cards import Card
from edgead.web.charts import Chart, sensor_panel
from edgead.web.status import DeviceDetail, Observable

SPANS = {"hour": 3_600, "day": 86_400, "week": 604_800, "8 weeks": 8 * 604_800}

_KEPT = 64
_KEPT_PER_EFFORT = 100
"""A drawing that took 0.1 s of CPU serves for 10 s."""
_USUAL_ROWS = 500


class _Drawing(NamedTuple):
    chart: Chart
    good_until: float


def usual_span(detail: DeviceDetail) -> str:
    """The shortest that shows enough rows."""
    return next((k for k, s in SPANS.items() if s >= _USUAL_ROWS * detail.period), "8 weeks")


class Drawings:
    def __init__(self, view: Observable) -> None:
        self._view = view
        self._kept: OrderedDict[Hashable, _Drawing] = OrderedDict()

    def of_incident(self, card: Card, cleared_at: float | None, zone: tzinfo) -> Chart | None:
        """`cleared_at` is by the gateway's clock."""
        if (detail := self._view.detail(card.device)) is None:
            return None

        def draw() -> Chart:
            axis = card.axis(detail.period, detail.now, zone)
            written_by = cleared_at and cleared_at + axis.high - card.last
            rows = self._view.trace(card.device, detail.columns, axis.low, axis.high, written_by)
            return card.chart(axis, detail.columns, rows)

        return self._recent((card.id, cleared_at, *card.tracks, zone), draw)

    def of_device(self, name: str, detail: DeviceDetail, span: str, zone: tzinfo) -> Chart:
        """A panel for each of the detail's columns."""

        def draw() -> Chart:
            axis = TimeAxis(detail.now - SPANS[span], detail.now, zone)
            rows = self._view.trace(name, detail.columns, axis.low, axis.high, None)
            assert rows.times is not None
            series = zip(detail.columns, rows.values.T, strict=True)
            return Chart(axis, [sensor_panel(axis, c, rows.times, values) for c, values in series])

        return self._recent((name, span, detail.columns, zone), draw)

    def _recent(self, key: Hashable, draw: Callable[[], Chart]) -> Chart:
        kept = self._kept.pop(key, None)
        if kept is None or kept.good_until < time.monotonic():
            began, chart = time.thread_time(), draw()
            effort = time.thread_time() - began
            kept = _Drawing(chart, time.monotonic() + _KEPT_PER_EFFORT * effort)
        self._kept[key] = kept
        if len(self._kept) > _KEPT:
            self._kept.popitem(last=False)
        return kept.chart
