"""What a detector says about a row."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from importlib import import_module
from itertools import accumulate
from typing import Any, Literal, overload

import msgspec
import numpy as np
from numpy.typing import NDArray

Value = float | str | None
Status = Literal["warming", "calibrating", "ready"]

THRESHOLD = 1.0
STATUSES: tuple[Status, ...] = ("warming", "calibrating", "ready")
WARMING, CALIBRATING, READY = range(3)
CLEAR_AFTER = 10
"""The calm rows in a row that end an alarm or an incident."""
JOIN_WITHIN = 24
"""Sensors whose alarms begin within this many rows of an incident's raising are part of it."""


class Cause(msgspec.Struct, frozen=True):
    """A column that is not what the model expected."""

    column: str
    observed: Value
    expected: Sequence[float | str]
    """The range [low, high] in the user's units, or the likely states."""
    share: float
    """This column's part of the score, from 0 to 1."""


class Violation(msgspec.Struct, frozen=True):
    """Two values that do not go together."""

    columns: list[str]
    values: list[Value]
    strength: float


class Condition(msgspec.Struct, frozen=True):
    """A slow or lasting fault of one sensor, which the score may no longer show."""

    kind: Literal["drift", "stuck"]
    column: str
    observed: Value = None
    """The reading when the condition began. A sensor stuck at None has stopped reporting."""


class Alarm(msgspec.Struct, frozen=True):
    """A sensor that a detector holds to be at fault."""

    kind: Literal["anomaly", "drift", "stuck"]
    column: str
    observed: Value = None
    """The reading when it became of this kind."""
    rows_before: int = 0
    """How long before that row the fault seems to have begun."""


class Result(msgspec.Struct, gc=False):
    """The verdict on one row: one line of `edgead score -o OUT.jsonl`."""

    row: int
    time: datetime | None
    device: str | None
    score: float | None
    """Never negative; 1.0 is the threshold. None while the device warms up."""
    anomaly: bool
    status: Status
    conditions: list[Condition] = []
    summary: str = ""
    causes: list[Cause] = []
    violations: list[Violation] = []

    @classmethod
    def unexplained(
        cls, row: int, time: float, device: str | None, score: float, status: int
    ) -> "Result":
        """From the form that arrays hold, in which NaN stands for None."""
        return cls(
            row,
            None if math.isnan(time) else datetime.fromtimestamp(time, UTC),
            device,
            None if math.isnan(score) else score,
            score >= THRESHOLD,
            STATUSES[status],
        )


Sensor = tuple[Cause, float]
"""An alarmed column as it is now, and how far it lies outside all that it has shown."""

Explainer = Callable[[int, Result], None]
"""Fills in the conditions, summary, causes and violations of the result at a batch's index."""


@dataclass(frozen=True, eq=False, repr=False)
class Results(Sequence[Result]):
    """A batch of verdicts as arrays. A `Result` and its explanation are built on demand."""

    scores: NDArray[np.float64]
    """NaN where there is no score."""
    statuses: NDArray[np.uint8]
    """Indices into STATUSES."""
    alarms: NDArray[np.object_]
    """For each row, its device's `Alarm`s, oldest first. None from a detector that keeps none."""
    rows: NDArray[np.int64]
    times: NDArray[np.float64]
    """Seconds since 1970; NaN where there is no clock."""
    devices: Sequence[str | None]
    detailed: NDArray[np.bool_]
    """The rows about which `explainer` has something to say."""
    explainer: Explainer
    alarmed: Callable[[int], list[Sensor]] = field(default=lambda _: [])

    @property
    def anomalies(self) -> NDArray[np.bool_]:
        return self.scores >= THRESHOLD

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"<Results: {len(self)} rows, {self.anomalies.sum()} anomalous>"

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> "Results": ...
    def __getitem__(self, index: int | slice) -> "Result | Results":
        if isinstance(index, slice):
            return self.take(np.arange(len(self))[index])
        index = range(len(self))[index]
        result = Result.unexplained(
            int(self.rows[index]),
            float(self.times[index]),
            self.devices[index],
            float(self.scores[index]),
            int(self.statuses[index]),
        )
        if self.detailed[index]:
            self.explainer(index, result)
        return result

    def __iter__(self) -> Iterator[Result]:
        plain = map(
            Result.unexplained,
            self.rows.tolist(),
            self.times.tolist(),
            self.devices,
            self.scores.tolist(),
            self.statuses.tolist(),
        )
        for index, (result, detailed) in enumerate(zip(plain, self.detailed.tolist(), strict=True)):
            if detailed:
                self.explainer(index, result)
            yield result

    def sensors(self, index: int) -> list[Cause]:
        """The present reading and expected range of each column that has an alarm at that row."""
        return [cause for cause, _ in self.alarmed(index)]

    def excesses(self, index: int) -> dict[str, float]:
        """How far each of those lies outside all that it has shown, in widths of that range."""
        return {cause.column: excess for cause, excess in self.alarmed(index)}

    def take(self, indices: NDArray[np.intp]) -> "Results":
        """The results at `indices`, which may repeat."""
        explainer = self._explainer_for_repeats() if len(indices) > len(self) else self.explainer
        return Results(
            devices=[self.devices[index] for index in indices.tolist()],
            explainer=lambda index, result: explainer(int(indices[index]), result),
            alarmed=lambda index: self.alarmed(int(indices[index])),
            **{name: getattr(self, name)[indices] for name in _ARRAYS},
        )

    def to_pandas(self) -> Any:
        """A data frame with a column for each field. Lists are JSON text, as in a CSV file."""
        frame = import_module("pandas").DataFrame(self._columns())
        return frame.assign(time=frame["time"].dt.tz_localize("UTC"))

    def to_polars(self) -> Any:
        """The same as a polars data frame."""
        polars = import_module("polars")
        texts = dict.fromkeys(_TEXTS, polars.String)
        frame = polars.DataFrame(self._columns(), schema_overrides=texts, nan_to_null=True)
        return frame.with_columns(polars.col("time").dt.replace_time_zone("UTC"))

    def to_arrow(self) -> Any:
        """The same as an Arrow table."""
        arrow = import_module("pyarrow")
        kinds = {"time": arrow.timestamp("us", "UTC"), **dict.fromkeys(_TEXTS, arrow.string())}
        columns = self._columns().items()
        return arrow.table({n: arrow.array(c, kinds.get(n), from_pandas=True) for n, c in columns})

    def _columns(self) -> dict[str, Any]:
        """Only the rows with something to explain are built one by one."""
        details = {name: [""] * len(self) for name in _DETAILS}
        for index in np.flatnonzero(self.detailed).tolist():
            result = self[index]
            for name, column in details.items():
                if cell := getattr(result, name):
                    is_text = isinstance(cell, str)
                    column[index] = cell if is_text else msgspec.json.encode(cell).decode()
        return {
            "row": self.rows,
            "time": np.round(self.times * 1e6).astype("datetime64[us]"),
            "device": list(self.devices),
            "score": self.scores,
            "anomaly": self.anomalies,
            "status": [STATUSES[status] for status in self.statuses.tolist()],
            **details,
        }

    def _explainer_for_repeats(self) -> Explainer:
        """Each line of a long table has the result of its row, which is explained only once."""
        explained = lru_cache(64)(self.__getitem__)

        def explain(index: int, result: Result) -> None:
            found = explained(index)
            result.summary, result.conditions = found.summary, found.conditions[:]
            result.causes, result.violations = found.causes[:], found.violations[:]

        return explain

    @staticmethod
    def concatenate(batches: Sequence["Results"]) -> "Results":
        """One batch from one or more."""
        if len(batches) == 1:
            return batches[0]
        starts = [0, *accumulate(map(len, batches))]
        explainers = [(batch.explainer, batch.alarmed) for batch in batches]

        def explain(index: int, result: Result) -> None:
            batch = bisect_right(starts, index) - 1
            explainers[batch][0](index - starts[batch], result)

        def alarmed(index: int) -> list[Sensor]:
            batch = bisect_right(starts, index) - 1
            return explainers[batch][1](index - starts[batch])

        return Results(
            devices=[device for batch in batches for device in batch.devices],
            explainer=explain,
            alarmed=alarmed,
            **{name: np.concatenate([getattr(b, name) for b in batches]) for name in _ARRAYS},
        )


_ARRAYS = ("scores", "statuses", "alarms", "rows", "times", "detailed")
_DETAILS = ("conditions", "summary", "causes", "violations")
_TEXTS = ("device", "status", *_DETAILS)
