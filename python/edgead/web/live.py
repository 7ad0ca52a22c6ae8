"""Renders the live page from an `Observable`, in a bounded share of the gateway's time."""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import urlencode

from edgead.data.cells import fold
from edgead.data.results import THRESHOLD
from edgead.web.status import RECENT_SCORES, DeviceView, GatewayStatus, IncidentView, Observable
from edgead.web.templating import environment

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
ASSETS = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
STATES = {
    "incident": "incident",
    "silent": "silent",
    "warming": "warming up",
    "calibrating": "calibrating",
    "normal": "normal",
}
"""In the order in which they deserve attention, with the words that the page uses."""
DEVICES_LISTED = 48
INCIDENTS_LISTED = 10

_REST_PER_RENDER = 19
"""Rendering shares the interpreter with scoring, and gets a twentieth of it at most."""
_SHARED_FOR = 1.0
_KEPT_PARAMETERS = ("q", "device", "state", "devices", "open", "past")
_SPARK_HEIGHT = 30
_SPARK_CEILING = 100.0

T = TypeVar("T")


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


@dataclass(frozen=True)
class _Scene:
    """Taken at one time, so that devices and incidents agree, and shared among readers."""

    taken: float
    devices: list[DeviceView]
    open: list[IncidentView]
    past: list[IncidentView]
    status: GatewayStatus


class LivePage:
    def __init__(self, view: Observable) -> None:
        self._view = view
        self._templates = environment()
        self._templates.filters["spark"] = spark
        self._page = self._templates.get_template("page.html")
        self._turn = threading.Lock()
        self._rested_at = 0.0
        self._scene: _Scene | None = None

    def asset(self, name: str) -> str:
        return self._templates.get_template(name).render()

    def render(self, query: Mapping[str, str]) -> str:
        """Readers take turns. None holds the turn while its browser receives the page."""
        with self._turn:
            time.sleep(max(0.0, self._rested_at - time.monotonic()))
            began = time.thread_time()
            page = self._render({name: query[name] for name in _KEPT_PARAMETERS if name in query})
            self._rested_at = time.monotonic() + _REST_PER_RENDER * (time.thread_time() - began)
        return page

    def _look(self) -> _Scene:
        view, now = self._view, time.monotonic()
        if self._scene is None or now - self._scene.taken > _SHARED_FOR:
            incidents = view.open_incidents(), view.past_incidents()
            self._scene = _Scene(now, view.devices(), *incidents, view.status())
        return self._scene

    def _render(self, query: dict[str, str]) -> str:
        scene, words, only = self._look(), fold(query.get("q", "")), query.get("device")

        def is_sought(name: str | None) -> bool:
            return name == only if only else not words or words in fold(name or "")

        def incidents(parameter: str, found: list[IncidentView]) -> Sheet[IncidentView]:
            own = [i for i in found if any(map(is_sought, (i.raised.device, *i.raised.devices)))]
            return Sheet.of(own, INCIDENTS_LISTED, parameter, query)

        def link(**changes: object) -> str:
            return "?" + urlencode({k: v for k, v in (query | changes).items() if v})

        by_state: dict[str, list[DeviceView]] = {state: [] for state in STATES}
        for device in scene.devices:
            if is_sought(device.name):
                by_state[device.state].append(device)
        devices = by_state.get(query.get("state", ""), [d for s in STATES for d in by_state[s]])
        return self._page.render(
            status=scene.status,
            open_count=sum(scene.status.open_incidents.values()),
            states=STATES,
            by_state=by_state,
            devices=Sheet.of(devices, DEVICES_LISTED, "devices", query),
            open=incidents("open", scene.open),
            past=incidents("past", scene.past),
            query=query,
            link=link,
        )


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
