"""From one column's cells to its place in a schema: its unit, its notation and its role."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edgead.data import cells, marks, units
from edgead.data.cells import DecimalMark
from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.data.schema import Column, Role, Thousands
from edgead.tables.infer.dates import date_order, holds_dates
from edgead.tables.infer.error_values import error_values
from edgead.tables.infer.names import is_time
from edgead.tables.infer.roles import Profile, infer_column
from edgead.tables.table import Cells, as_cells, distinct

logger = logging.getLogger(__name__)


class Inferred(NamedTuple):
    column: Column
    has_values: bool
    errors: list[float]
    """Its error values, which are not to be learned."""


def read_column(
    name: str,
    series: Sequence[Cells],
    given: Role | None,
    options: ReadOptions,
    mark: DecimalMark | None,
    *,
    ordered: bool,
    strict: bool,
) -> Inferred:
    """`mark` is the decimal mark that the column or its table has shown."""
    if (
        not ordered
        and given in (None, Role.MEASUREMENT)
        and (dated := _dates(name, series, options))
    ):
        return Inferred(dated, True, [])
    profile, thousands = Profile(name, series, options.missing), None
    may_have_unit = given not in (Role.STATE, Role.IGNORED) and profile.words
    if unit := _unit(profile, ordered) if may_have_unit else None:
        thousands = _thousands(profile, mark, options)
        series = [_without_unit(part, unit, thousands) for part in series]
        profile = Profile(name, series, options.missing)
    errors = (
        {} if given in (Role.STATE, Role.IGNORED, Role.MEASUREMENT) else _errors(profile, ordered)
    )
    if errors:
        profile.leave_out(errors)
    column = infer_column(profile, given, ordered=ordered, strict=strict)
    if column.role in (Role.STATE, Role.IGNORED):
        unit, errors = None, {}
    for value, count in errors.items():
        logger.warning(
            "%r is %.10g in %s readings, far from all others. That is not learned as normal, and "
            "alerts if it comes again. If it means no value, pass --missing %.10g; "
            "if it is normal, %s",
            *(name, value, f"{count:,}", value),
            f"--measurement {name!r}" if ordered else "train with --all-normal",
        )
    thousands = thousands or marks.thousands_of(mark, np.abs(profile.numbers).max(initial=0))
    return Inferred(replace(column, thousands=thousands, unit=unit), profile.cells > 0, [*errors])


def _dates(name: str, series: Sequence[Cells], options: ReadOptions) -> Column | None:
    """A record's column of dates. None if it holds something else."""
    longest = max(series, key=len)
    if longest.dtype.kind == "O":
        longest = as_cells([value for value in distinct(longest)[0] if not cells.is_missing(value)])
    if not holds_dates(longest) or (longest.dtype.kind == "M" and np.isnat(longest).all()):
        return None
    try:
        order = date_order(name, longest, options.dates)
    except DataError:
        return Column(name, Role.IGNORED, "dates of unclear order: pass --dates")
    return Column(name, Role.MEASUREMENT, "holds dates", dates=order or "ymd")


def _unit(profile: Profile, ordered: bool) -> str | None:
    """In a stream, and under a name like `time`, 8:30 is the clock and no duration."""
    if not ordered and not is_time(profile.name):
        words = profile.words.items()
        if (
            2 * sum(count for word, count in words if units.seconds(word) is not None)
            > profile.cells
        ):
            return units.DURATION
    return units.unit_of(profile.words)


def _errors(profile: Profile, ordered: bool) -> dict[float, int]:
    is_numeric = profile.words.total() < profile.number_cells
    return error_values(np.concatenate(profile.series), ordered) if is_numeric else {}


def _thousands(profile: Profile, mark: DecimalMark | None, options: ReadOptions) -> Thousands:
    """For a column of numbers with units, which the table's own search for marks passed over."""
    numerals = [parts[0] for parts in map(units.split, profile.words) if parts]
    mark = mark if options.decimal else marks.shown_by(numerals) or mark
    if mark is None and (
        text := next((t for t in numerals if "," in t and marks.is_ambiguous(t)), None)
    ):
        raise DataError(
            f"in {text!r}, in column {profile.name!r}, the comma could mark decimals or thousands; "
            "pass --decimal comma or --decimal point"
        )
    return "." if mark == "," else ","


def _without_unit(column: Cells, unit: str, thousands: Thousands) -> Cells:
    values, codes = distinct(column)
    amounts = (units.read(value, unit, thousands) for value in values)
    return as_cells([v if n is None else n for v, n in zip(values, amounts, strict=True)])[codes]
