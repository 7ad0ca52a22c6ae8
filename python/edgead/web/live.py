"""Renders the live page from an `Observable`, in a bounded share of the gateway's time."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

from msgspec.structs import replace

from edgead.data.cells import fold
from edgead.data.results import THRESHOLD
from edgead.web import actions
from edgead.web.charts import Chart
from edgead.web.drawings import SPANS, Drawings, usual_span
from edgead.web.scene import FILTERS, Item, Scene
from edgead.web.status import RECENT_SCORES, Observable
from edgead.web.templating import environment

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
DEVICES_LISTED = 48
INCIDENTS_LISTED = 10
SENSORS_LISTED = 60

_SHARE, _BURST = 1 / 20, 10.0
"""Rendering shares the interpreter with scoring. Beyond a burst of CPU seconds, it has a share."""
_SHARED_FOR = 1.0
_KEPT_PARAMETERS = (
    "q",
    "device",
    "incident",
    "state",
    "span",
    "devices",
    "sensors",
    "open",
    "past",
)
_MOST_HELD = 20
_SPARK_HEIGHT = 30
_SPARK_CEILING = 100.0

T = TypeVar("T")


class Reader(NamedTuple):
    """What a request says of who is looking."""

    zone: tzinfo = UTC
    may_act: bool = False
    has_old_token: bool = False


@dataclass(frozen=True)
class Sheet(Generic[T]):
    """One page of a long list. `parameter` holds its number in the address."""

    parameter: str
    items: Sequence[T]
    number: int
    first: int
    total: int

    @classmethod
    def of(
        cls, items: Sequence[T], size: int, parameter: str, query: Mapping[str, str]
    ) -> "Sheet[T]":
        asked = query.get(parameter, "")[:9]
        last = math.ceil(len(items) / size)
        number = max(1, min(int(asked) if asked.isdecimal() else 1, last))
        first = (number - 1) * size
        return cls(parameter, items[first : first + size], number, first, len(items))


class LivePage:
    def __init__(self, view: Observable) -> None:
        self._view = view
        self._templates = environment()
        self._templates.filters.update(spark=spark, shell_word=actions.shell_word)
        self._templates.globals.update(actions=actions, filters=FILTERS, spans=SPANS)
        self._drawings = Drawings(view)
        self._turn = threading.Lock()
        self._paid_at = -math.inf
        self._scene: tuple[float, Scene] | None = None

    def asset(self, name: str) -> str:
        return self._templates.get_template(name).render()

    def render(self, query: Mapping[str, str], reader: Reader) -> str:
        """Readers take turns. None holds the turn while its browser receives the page."""
        with self._turn:
            time.sleep(max(0.0, self._paid_at - _BURST / _SHARE - time.monotonic()))
            began = time.thread_time()
            page = self._render(query, reader)
            effort = time.thread_time() - began
            self._paid_at = max(self._paid_at, time.monotonic()) + effort / _SHARE
        return page

    def perform(self, form: Mapping[str, str]) -> str:
        outcome = actions.perform(self._view, form)
        self._scene = None
        return outcome

    def _look(self) -> Scene:
        taken = self._scene
        if taken is None or time.monotonic() - taken[0] > _SHARED_FOR:
            taken = self._scene = time.monotonic(), Scene.of(self._view)
        return taken[1]

    def _render(self, asked: Mapping[str, str], reader: Reader) -> str:
        scene, query = self._look(), {k: asked[k] for k in _KEPT_PARAMETERS if asked.get(k)}

        def link(**changes: object) -> str:
            return "?" + urlencode({k: v for k, v in (query | changes).items() if v})

        def chart_of(item: Item) -> Chart | None:
            cleared_at = item.view.cleared_at.timestamp() if item.view.cleared_at else None
            return self._drawings.of_incident(item.card, cleared_at, reader.zone)

        if wanted := query.get("incident"):
            items = (*scene.open, *scene.past)
            own = (
                i for i in items if any(s.startswith(wanted) for s in (i.card.id, i.card.alert.id))
            )
            name, content = "incident", dict[str, Any](item=next(own, None))
        elif only := query.get("device"):
            name = "device"
            content = _incidents(scene, only.__eq__, query, asked)
            content |= self._device(scene, only, query, reader.zone)
        else:
            words = fold(query.get("q", ""))
            name, content = "overview", _incidents(scene, lambda n: words in fold(n), query, asked)
            content |= _devices(scene, words, query)
        return self._templates.get_template(f"{name}.html").render(
            content,
            scene=scene,
            status=scene.status,
            state_folder=self._view.state_folder,
            reader=reader,
            zone=reader.zone,
            query=query,
            link=link,
            chart_of=chart_of,
        )

    def _device(
        self, scene: Scene, name: str, query: Mapping[str, str], zone: tzinfo
    ) -> dict[str, Any]:
        content = {"tile": scene.tiles.get(name), "detail": (detail := self._view.detail(name))}
        if detail is None:
            return content
        span = query["span"] if query.get("span") in SPANS else usual_span(detail)
        sensors = Sheet.of(detail.columns, SENSORS_LISTED, "sensors", query)
        shown = replace(detail, columns=tuple(sensors.items))
        chart = self._drawings.of_device(name, shown, span, zone)
        cards = [item.card for item in (*scene.past, *scene.open) if item.card.device == name]
        cards = [card for card in cards if card.end >= chart.axis.low]
        marks = {
            column.name: [card.mark(chart.axis) for card in cards if column.name in card.tracks]
            for column in sensors.items
        }
        return content | {"span": span, "sensors": sensors, "traces": chart, "marks": marks}


def _devices(scene: Scene, words: str, query: Mapping[str, str]) -> dict[str, Any]:
    found = [tile for tile in scene.tiles.values() if not words or words in fold(tile.name)]
    by_filter = {wanted: [tile for tile in found if tile.passes(wanted)] for wanted in FILTERS}
    chosen = by_filter.get(query.get("state", ""), found)
    sheet = Sheet.of(chosen, DEVICES_LISTED, "devices", query)
    return {"found": len(found), "by_filter": by_filter, "devices": sheet}


def _incidents(
    scene: Scene,
    is_sought: Callable[[str], bool],
    query: Mapping[str, str],
    asked: Mapping[str, str],
) -> dict[str, Any]:
    """A card that a reader holds stays in its list, though it has cleared or been crowded out."""
    lists = {"open": scene.open, "past": scene.past}
    held = {i: key for key in lists for i in asked.get(f"held-{key}", "").split()[:_MOST_HELD]}
    content: dict[str, Any] = {"held": held}
    for key, items in lists.items():
        own = [i for i in items if any(map(is_sought, (i.card.device, *i.card.alert.devices)))]
        content[key] = sheet = Sheet.of(own, INCIDENTS_LISTED, key, query)
        shown = {i.card.id: i for i in sheet.items if held.get(i.card.id, key) == key}
        shown |= {i.card.id: i for i in (*scene.open, *scene.past) if held.get(i.card.id) == key}
        content[f"{key}_items"] = list(shown.values())
    return content


def spark(scores: Sequence[float]) -> str:
    """An SVG path that ends at the right edge: linear up to the threshold, halfway up, then log."""
    steps, pen = [], "M"
    for x, score in enumerate(scores, RECENT_SCORES + 1 - len(scores)):
        if math.isnan(score):
            pen = "M"
            continue
        height = score / THRESHOLD
        if height > 1:
            height = 1 + min(1.0, math.log(height, _SPARK_CEILING))
        steps.append(f"{pen}{x} {_SPARK_HEIGHT * (1 - height / 2):.1f}")
        pen = "L"
    return "".join(steps)
