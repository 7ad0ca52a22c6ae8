"""One feed: its decoders, and the model that scores what they read."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgead.align.aligner import Aligner
from edgead.align.routing import Router
from edgead.data.errors import DataError, EdgeadError
from edgead.data.options import ScoreOptions
from edgead.data.readings import Reading
from edgead.data.rows import Rows
from edgead.data.text import one_line
from edgead.detect import detector_for
from edgead.detect.base import Detector
from edgead.explain import warm_up
from edgead.gateway.config import Config, FeedConfig, Publish
from edgead.incidents.rules import Rules
from edgead.model.bundle import Bundle, Group

log = logging.getLogger(__name__)

_TRIAL_ROWS = 24

Snapshot = tuple[bytes, bytes]


class Lane(NamedTuple):
    """The way of one device group's readings."""

    aligner: Aligner
    detector: Detector

    def snapshot(self, device: str) -> Snapshot:
        return self.aligner.snapshot(device), self.detector.snapshot(device)

    def restore(self, device: str, snapshot: Snapshot) -> bool:
        """False if the device must warm up again after all."""
        try:
            self.aligner.restore(device, snapshot[0])
            self.detector.restore(device, snapshot[1])
        except DataError as error:
            log.warning("%s; it warms up again", one_line(str(error)))
            self.forget(device)
            return False
        return True

    def inherit(self, device: str, former: "Lane") -> bool:
        """False if the device cannot go on from where it was under another model."""
        if self.detector.schema.names != former.detector.schema.names:
            return False
        try:
            self.detector.inherit(device, former.detector)
            self.aligner.restore(device, former.aligner.snapshot(device))
        except DataError:
            self.forget(device)
            return False
        return True

    def forget(self, device: str) -> None:
        self.aligner.forget(device)
        self.detector.forget(device)


class Model:
    """A model file, loaded and tried out."""

    def __init__(self, feed: FeedConfig, rules: Rules) -> None:
        bundle = Bundle.read(feed.model)
        options = ScoreOptions(top=feed.top, false_alarms=feed.false_alarms)
        self.id = bundle.id
        self.identity = (bundle.id, [(g.schema, g.devices, g.false_alarms) for g in bundle.groups])
        """`edgead calibrate` changes this, and keeps the id."""
        self.kind = bundle.kind
        self.groups = bundle.groups
        self.schemas = [group.schema for group in bundle.groups]
        self.trained = {device: group for group in bundle.groups for device in group.devices}
        self.lanes = [Lane(Aligner(g.schema), detector_for(g, options)) for g in bundle.groups]
        for lane in self.lanes:
            lane.detector.way_of = rules.way_of if rules.sensors else None
        warm_up()
        for group in bundle.groups:
            _try_out(group)
        self._router = Router(bundle.groups)

    @property
    def unrouted(self) -> dict[str, set[str]]:
        """The latest devices that fit no group, with their columns."""
        return self._router.unrouted

    def route(self, reading: Reading) -> int | None:
        group = self._router.route(reading)
        if group is not None:
            self._router.forget(reading.device)  # the gateway's own record of it takes over
        return group


class Feed:
    def __init__(self, config: FeedConfig, site: Config, offer: Publish) -> None:
        self.config = config
        self.name = config.filters[0]
        self.refusal: str | None = None
        """Why the model file as it now stands is not the one in use."""
        self.successor: Model | None = None
        """The model in that file, if it loads."""
        self.former_lanes: dict[str, Lane] = {}
        """By device, for those that have stayed with a former model."""
        self.heard = 0.0
        """When a reading was last accepted, on the clock of `Silence`."""
        self._tried = self._last_seen = _stamp(config.model)
        self._retired_drops: Counter[str] = Counter()
        self._rules = site
        self.model = Model(config, site)
        self.decoders = site.decoders(config, self.model.schemas, offer)

    @property
    def lanes(self) -> list[Lane]:
        return [*self.model.lanes, *{*self.former_lanes.values()}]

    def drops(self) -> Counter[str]:
        """What was passed over without an error, by reason."""
        drops = sum((Counter(dict(lane.aligner.dropped)) for lane in self.model.lanes), Counter())
        drops["undecoded"] = sum(each.refused["undecoded"] for each in self.decoders.values())
        return drops + self._retired_drops

    def due(self, now: float) -> Iterator[tuple[Detector, Rows]]:
        for aligner, detector in self.lanes:
            if len(rows := aligner.drain(now)):
                yield detector, rows

    def look_for_successor(self, asked: bool) -> None:
        """Read the model file, if asked to or if it has changed and come to rest."""
        previous, self._last_seen = self._last_seen, _stamp(self.config.model)
        if not asked and (self._last_seen == self._tried or self._last_seen != previous):
            return
        self._tried, self.successor, self.refusal = self._last_seen, None, None
        try:
            model = Model(self.config, self._rules)
        except Exception as error:  # noqa: BLE001  (whatever is wrong, the old one must go on)
            self.refuse(error, fault=not isinstance(error, EdgeadError))
        else:
            self.successor = model if model.identity != self.model.identity else None

    def refuse(self, why: object, fault: bool = False) -> None:
        is_news = self.refusal is None
        self.refusal = one_line(f"the new model is refused and {self.model.id} goes on: {why}")
        if is_news:
            log.error("%s", self.refusal, exc_info=fault)

    def adopt(self, model: Model) -> None:
        log.info("%s: model %s takes over from %s", self.name, model.id, self.model.id)
        self.successor = self.refusal = None
        dropped = (lane.aligner.dropped for lane in self.model.lanes)
        self._retired_drops = sum(dropped, self._retired_drops)
        self.model = model
        for decoder in self.decoders.values():
            decoder.use_schemas(model.schemas)


def _try_out(group: Group) -> None:
    """Score and explain made-up rows, so that a model that cannot is refused before it is used."""
    rows = Rows(np.zeros((_TRIAL_ROWS, len(group.schema.inputs))))
    rows.values[-1] = math.pi * 1e6
    detector_for(group, ScoreOptions(explain="all")).score_rows(rows)[-1]


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
