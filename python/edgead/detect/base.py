"""The contract that every detector keeps. `tests/detect/test_contract.py` holds each to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, Self

from edgead.data.options import ReadOptions, ScoreOptions, split_options
from edgead.data.results import Results
from edgead.data.rows import Rows
from edgead.data.schema import Role
from edgead.model.bundle import Group


class Detector(ABC):
    """Scores the rows of one device group. Not safe to share between threads."""

    def __init__(self, group: Group, options: ScoreOptions) -> None:
        self.group = group
        self.options = options
        self.schema = group.schema
        self.columns = list(self.schema.names)
        """The input columns, in the order that arrays have."""
        self.states = {
            column.name: list(column.states)
            for column in self.schema.inputs
            if column.role is Role.STATE
        }
        """Each state column's values. An array holds an index into them."""
        self.direction_of: Callable[[str, str], int] | None = None
        """Of a device and a column: 1 if only its rise matters, and -1 if only its fall does."""

    def score(self, table: object, **options: Any) -> Results:
        """One result per row of a path, a pandas, polars or Arrow table, or an array.

        Changes no state. `options` are those of `ReadOptions`.
        """
        from edgead.detect.files import score_table

        (parsing,) = split_options(options, ReadOptions)
        return Results.concatenate(list(score_table([self], table, parsing)))

    @abstractmethod
    def score_rows(self, rows: Rows) -> Results:
        """Score rows as the next that their devices sent. The one path of files and live data."""

    @abstractmethod
    def fresh(self) -> Self:
        """A detector of the same model that has seen no rows."""

    @abstractmethod
    def snapshot(self, device: str) -> bytes:
        """All that is held about a device, for `restore` under a model of the same columns."""

    @abstractmethod
    def restore(self, device: str, snapshot: bytes) -> None:
        """Raises DataError if the snapshot does not fit. The device then begins afresh."""

    def inherit(self, device: str, former: "Detector") -> None:
        """Go on with a device where another model's detector left it. Raises as `restore` does."""
        self.restore(device, former.snapshot(device))

    @abstractmethod
    def accept(self, device: str, column: str | None = None) -> None:
        """Take what a device, or one column of it, does from now on as normal."""

    # A detector that learns nothing from what it scores has no use for these three.

    def keep_out(self, device: str, faulty: Collection[str], harmless: Collection[str]) -> None:  # noqa: B027
        """Learn nothing from these columns' present alarms, nor take them for false ones."""

    def unlearn(self, device: str, snapshot: bytes) -> None:  # noqa: B027
        """Go back to what the device had learned at an earlier snapshot. Its alarms stay."""

    def discount(self, device: str, incidents: int) -> None:  # noqa: B027
        """So many of the incidents that it has counted were no false alarms."""

    @abstractmethod
    def forget(self, device: str) -> None:
        """Drop all that is held about a device."""

    @property
    @abstractmethod
    def false_alarms_per_row(self) -> float:
        """The false incidents to expect for each normal row."""

    @abstractmethod
    def expectation(self) -> list[str]:
        """The false alarms to expect, in words."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Lines for `edgead inspect`: the encoder, its threshold and what it learned."""
