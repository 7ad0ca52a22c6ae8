"""Options that the Python functions and the commands share.

A field's annotation carries its help text, from which the command line builds a flag.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from edgead.data.errors import ConfigError

Format = Literal["jsonl", "csv", "parquet"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a table, where its contents do not say."""

    time: Annotated[str | None, "The time column. Default: found by its contents."] = None
    device: Annotated[str | None, "The column that names each row's device."] = None
    missing: Annotated[Sequence[str], "A value that means missing, such as -200."] = ()
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, "The order of day, month and year in dates."
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, "The decimal mark, where 1,234 could be either."
    ] = None
    entity: Annotated[str | None, "In a long table, the column that names each sensor."] = None
    value: Annotated[str | None, "In a long table, the column that holds each reading."] = None
    sheet: Annotated[str | None, "The sheet of a workbook that has several."] = None
    encoding: Annotated[str, "The encoding of a text file, such as cp1252 or utf-16."] = "utf-8"

    def __post_init__(self) -> None:
        if self.dates not in (None, "dmy", "mdy", "ymd"):
            raise ConfigError(f"dates is {self.dates!r}; use dmy, mdy or ymd")
        if self.decimal not in (None, "point", "comma"):
            raise ConfigError(f"decimal is {self.decimal!r}; use point or comma")


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """Where a table says which rows are anomalous."""

    label: Annotated[str | None, "The column that marks anomalous rows."] = None
    anomalous: Annotated[Sequence[str], "A label value that means anomalous."] = ()


@dataclass(frozen=True, kw_only=True)
class RoleOptions:
    """Overrides for the roles that training would infer."""

    ignore: Annotated[Sequence[str], "A column to leave out."] = ()
    measurement: Annotated[Sequence[str], "A column to read as a measured number."] = ()
    state: Annotated[Sequence[str], "A column to read as a state or category."] = ()
    counter: Annotated[Sequence[str], "A column to read as a running total."] = ()


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    """What a detector flags and how much it says."""

    explain: Annotated[Literal["anomalies", "all", "none"], "Which rows to explain."] = "anomalies"
    top: Annotated[int, "The most causes and violations to list."] = 5
    rules: Annotated[
        Literal["ranked", "paper"], "Violations as a short ranked list, or the paper's whole set."
    ] = "ranked"
    false_alarms: Annotated[
        str | None, "The false alarms to allow, such as 1/week or 0.5%. Default: as trained."
    ] = None

    def __post_init__(self) -> None:
        if self.explain not in ("anomalies", "all", "none"):
            raise ConfigError(f"explain is {self.explain!r}; use anomalies, all or none")
        if self.rules not in ("ranked", "paper"):
            raise ConfigError(f"rules is {self.rules!r}; use ranked or paper")
        if self.top < 1:
            raise ConfigError(f"top is {self.top}; use 1 or more")


def split_options(given: Mapping[str, Any], *kinds: type[Any]) -> tuple[Any, ...]:
    """Deal keyword arguments out to option classes, one instance of each."""
    known = {field.name: field for kind in kinds for field in fields(kind)}
    if unknown := given.keys() - known.keys():
        raise ConfigError(f"unknown option {min(unknown)!r}; the options are {', '.join(known)}")
    values = dict(given)
    for name, value in given.items():
        if known[name].default == ():  # a repeatable option may be given one bare value
            items = [value] if isinstance(value, str | int | float) else value or ()
            values[name] = tuple(map(str, items))
    return tuple(
        kind(**{field.name: values[field.name] for field in fields(kind) if field.name in values})
        for kind in kinds
    )
