"""When a device without a model is learned, and learned anew as it shows more."""

import math
from enum import IntEnum

import msgspec

from edgead.data.text import counted, duration
from edgead.learn.sample import Sample

DAY = 86_400
FIRST_ROWS, ENOUGH_ROWS = 16, 500
ENOUGH_AGE, FULL_AGE = 2 * DAY, 28 * DAY
_ROWS = (FIRST_ROWS, 100, ENOUGH_ROWS, 2_500, 12_500)
_AGES = tuple(days * DAY for days in (2, 4, 7, 14, 28, 56, 112, 224))
_FEWEST_ROWS = 10
"""With fewer, not even time makes a device due."""


class Watch(IntEnum):
    """What a device is watched for. Each includes those before it."""

    SILENCE = 0
    DEAD_SENSORS = 1
    ANOMALIES = 2


class Stage(msgspec.Struct, frozen=True):
    """What a device had shown when it was last learned."""

    rows: int = 0
    age: float = 0.0

    @classmethod
    def of(cls, sample: Sample) -> "Stage":
        return cls(sample.rows, sample.age)

    @property
    def watch(self) -> Watch:
        if self.rows >= ENOUGH_ROWS or self.age >= ENOUGH_AGE:
            return Watch.ANOMALIES
        return Watch.DEAD_SENSORS if self.rows else Watch.SILENCE

    @property
    def is_last(self) -> bool:
        return self.age >= _AGES[-1] or (self.age >= FULL_AGE and self.rows >= ENOUGH_ROWS)

    @property
    def following(self) -> tuple[float, float]:
        """The rows and the age, of which either makes the next stage due."""
        rows = next((each for each in _ROWS if each > self.rows), math.inf)
        age = next((each for each in _AGES if each > self.age), math.inf)
        return (math.inf, math.inf) if self.is_last else (rows, age)

    def describe(self, sample: Sample) -> str:
        """What the device is watched for, and what comes next."""
        shown = f"it has shown {counted(sample.rows, 'row')} in {duration(sample.age)}"
        anomalies = f"after {ENOUGH_ROWS} rows or {duration(ENOUGH_AGE)}"
        if self.watch is Watch.SILENCE:
            return (
                f"watched for silence and alarms. Stuck and missing sensors follow after "
                f"{FIRST_ROWS} rows, and anomalies {anomalies}; {shown}"
            )
        if self.watch is Watch.DEAD_SENSORS:
            return (
                "watched for silence, alarms, and stuck or missing sensors. "
                f"Anomalies follow {anomalies}; {shown}"
            )
        now = f"watched for every kind of fault, as learned from its first {duration(self.age)}"
        if self.is_last:
            return f"{now}. edgead retrain would add an encoder"
        if is_due(sample, self.following):
            return f"{now}. It is learned anew once it has no open incident"
        return f"{now}. It is learned anew by {duration(self.following[1])}; {shown}"


def is_due(sample: Sample, following: tuple[float, float]) -> bool:
    rows, age = following
    return sample.rows >= rows or (sample.age >= age and sample.rows >= _FEWEST_ROWS)
