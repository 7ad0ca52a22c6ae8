"""One feed: its decoders, and the model that scores what they read."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from edgead.align.aligner import Aligner
from edgead.data.errors import EdgeadError, ModelError
from edgead.data.options import ScoreOptions
from edgead.data.rows import Rows
from edgead.data.text import one_line
from edgead.detect import detector_for
from edgead.detect.base import Detector
from edgead.detect.stream.pipeline import warm_up
from edgead.gateway.config import Config, FeedConfig, Publish
from edgead.gateway.lanes import Lane, Model
from edgead.gateway.model_choice import Chooser
from edgead.model.bundle import Group

log = logging.getLogger(__name__)


class Feed:
    def __init__(self, config: FeedConfig, site: Config, state: Path, offer: Publish) -> None:
        self.config = config
        self.name = config.filters[0]
        self.refusal: str | None = None
        """Why the model file as it now stands is not the one in use."""
        self.new_model: Model | None = None
        """The model in that file, if it loads."""
        self.former_lanes: dict[str, Lane] = {}
        """By device, for those that have stayed with a former model."""
        self.heard = 0.0
        """When a reading was last accepted, on the clock of `Silence`."""
        self._chooser = Chooser(config, state)
        self._tried = self._last_seen = self._chooser.stamps()
        self._restored_lanes: dict[tuple[str, int], Lane] = {}
        self._retired_drops: Counter[str] = Counter()
        self._rules, self._may_learn = site, bool(site.learning)
        try:
            self._choice = self._chooser.choose()
        except ModelError as error:  # it may be only the shelf that is damaged
            self._choice, self.refusal = self._chooser.own_file(), one_line(str(error))
        self.model = Model(self._choice.bundle, self.lane_for)
        if self.learns:
            warm_up()
        self.decoders = site.decoders(config, self.model.schemas, offer)

    @property
    def lanes(self) -> list[Lane]:
        return [*self.model.lanes, *{*self.former_lanes.values()}]

    @property
    def learns(self) -> bool:
        """Whether it learns by itself the devices and fields that its model does not know."""
        return self._may_learn and self.model.kind == "stream"

    @property
    def is_new_model_promoted(self) -> bool:
        return self._choice.entry is not None

    def lane_for(self, group: Group) -> Lane:
        options = ScoreOptions(top=self.config.top, false_alarms=self.config.false_alarms)
        detector = detector_for(group, options)
        detector.direction_of = self._rules.direction_of if self._rules.sensors else None
        return Lane(Aligner(group.schema), detector)

    def former_lane(self, model: str, group: int) -> Lane | None:
        if (model, group) not in self._restored_lanes and (bundle := self._chooser.shelved(model)):
            self._restored_lanes[model, group] = self.lane_for(bundle.groups[group])
        return self._restored_lanes.get((model, group))

    def shelve(self) -> None:
        """Keep the model that is in use, for a later rollback."""
        self._chooser.record(self._choice)

    def drops(self) -> Counter[str]:
        """What was passed over without an error, by reason."""
        drops = sum((Counter(dict(lane.aligner.dropped)) for lane in self.model.lanes), Counter())
        drops["undecoded"] = sum(each.refused["undecoded"] for each in self.decoders.values())
        return drops + self._retired_drops

    def due(self, now: float) -> Iterator[tuple[Detector, Rows]]:
        for aligner, detector in self.lanes:
            if len(rows := aligner.drain(now)):
                yield detector, rows

    def look_for_new_model(self, asked: bool) -> None:
        """Choose anew, if asked to or if the model file or the shelf has changed and settled."""
        previous, self._last_seen = self._last_seen, self._chooser.stamps()
        if not asked and (self._last_seen == self._tried or self._last_seen != previous):
            return
        self._tried, self.new_model, self.refusal = self._last_seen, None, None
        try:
            self._choice = self._chooser.choose()
            model = Model(self._choice.bundle, self.lane_for)
        except Exception as error:  # noqa: BLE001  (whatever is wrong, the old one must go on)
            self.refuse(error, is_bug=not isinstance(error, EdgeadError))
        else:
            self.new_model = model if model.identity != self.model.identity else None
            if self.new_model is None:
                self.shelve()

    def refuse(self, why: object, is_bug: bool = False) -> None:
        is_news = self.refusal is None
        self.refusal = one_line(
            f"the new model is refused and {self.model.id or 'learning'} goes on: {why}"
        )
        if is_news:
            log.error("%s", self.refusal, exc_info=is_bug)

    def adopt(self, model: Model) -> None:
        new, old = (each.id or "none" for each in (model, self.model))
        log.info("%s: model %s takes over from %s", self.name, new, old)
        self.new_model = self.refusal = None
        dropped = (lane.aligner.dropped for lane in self.model.lanes)
        self._retired_drops = sum(dropped, self._retired_drops)
        self.model = model
        self.shelve()
        for decoder in self.decoders.values():
            decoder.use_schemas(model.schemas)
