"""A model as a gateway holds it: a lane for each group, from readings to results."""

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edgead.align.aligner import Aligner
from edgead.align.routing import Router
from edgead.data.errors import DataError
from edgead.data.options import ScoreOptions
from edgead.data.readings import Reading
from edgead.data.rows import Rows
from edgead.data.text import one_line
from edgead.detect import detector_for
from edgead.detect.base import Detector
from edgead.explain import warm_up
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
    """A model file, loaded and tried out. Without a file it has no groups, and an empty id."""

    def __init__(self, bundle: Bundle | None, lane_for: Callable[[Group], Lane]) -> None:
        self.id = bundle.id if bundle else ""
        self.kind = bundle.kind if bundle else "stream"
        self.groups = groups = bundle.groups if bundle else ()
        self.identity = (
            self.id,
            [(each.schema, each.devices, each.false_alarms) for each in groups],
        )
        """`edgead calibrate` changes this, and keeps the id."""
        self.schemas = [group.schema for group in groups]
        self.trained = {device: group for group in groups for device in group.devices}
        self.lanes = list(map(lane_for, groups))
        warm_up()
        for group in groups:
            try_out(group)
        self._router = Router(groups)

    @property
    def unrouted(self) -> dict[str, set[str]]:
        """The latest devices that fit no group, with their columns."""
        return self._router.unrouted

    def route(self, reading: Reading) -> int | None:
        group = self._router.route(reading) if self.groups else None
        if group is not None:
            self._router.forget(reading.device)  # the gateway's own record of it takes over
        return group


def try_out(group: Group) -> None:
    """Score and explain made-up rows, so that a model that cannot is refused before it is used."""
    rows = Rows(np.zeros((_TRIAL_ROWS, len(group.schema.inputs))))
    rows.values[-1] = math.pi * 1e6
    detector_for(group, ScoreOptions(explain="all")).score_rows(rows)[-1]
