"""Gives each column its role, and says why."""

import logging
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from edgead.data import cells
from edgead.data.errors import ConfigError, DataError
from edgead.data.options import RoleOptions
from edgead.data.rows import Floats
from edgead.data.schema import Column, Role
from edgead.tables.infer import names
from edgead.tables.infer.dates import counts_dates, holds_clock_times, holds_dates
from edgead.tables.table import Cells, distinct, is_numeric

MAX_STATES = 1000
NO_VALUES = "has no values"

_FEW = 20
"""Up to this many different words are categories, however short the table."""
_NUMBER_WITH_TEXT = re.compile(r"(\D{0,3}?)[-+]?\d[\d.,]*(\D{0,8}\d?)")

logger = logging.getLogger(__name__)


def given_roles(options: RoleOptions) -> dict[str, Role]:
    """The roles that the user chose, by folded name."""
    roles: dict[str, Role] = {}
    for role, chosen in (
        (Role.IGNORED, options.ignore),
        (Role.MEASUREMENT, options.measurement),
        (Role.STATE, options.state),
        (Role.COUNTER, options.counter),
    ):
        for name in chosen:
            if roles.setdefault(cells.fold(name), role) is not role:
                raise ConfigError(f"column {name!r} is given two roles; choose one")
    return roles


def ignored_by_name(name: str) -> str | None:
    """The reason to leave a column out whatever it holds, if there is one."""
    if names.is_label(name):
        return "named like a label"
    if names.is_link_quality(name):
        return "link quality"
    return "uptime" if names.is_uptime(name) else None


class Profile:
    """What a column holds. `series` are its cells, one array for each device or file."""

    def __init__(self, name: str, series: Sequence[Cells], missing: Sequence[str]) -> None:
        self.name = name
        self.first = max(series, key=len)[:200]
        self.words: Counter[str] = Counter()
        """Cells that are not numbers, by their spelling."""
        self.words_vary = False
        """Whether any one series has more than one."""
        self.is_boolean = False
        self._nones: Counter[str] = Counter()
        self._sentinels = {cells.state_key(word) for word in missing}
        self._count([self._numbers(part) for part in series])
        # Among numbers None is a failed read, but an alarm that is None is in a state.
        is_coded = self.is_whole and len(self.numbers) <= _FEW / 2 and names.is_alarm(name)
        if self._nones and (is_coded or self.words.total() >= self.number_cells):
            self.words += self._nones
            self.cells += self._nones.total()

    def _count(self, series: list[Floats]) -> None:
        self.series = series
        self.numbers = np.unique(np.concatenate(series))
        self.number_cells = sum(map(len, series))
        self.cells = self.number_cells + self.words.total()
        self.is_whole = bool((self.numbers % 1 == 0).all())

    def leave_out(self, values: Collection[float]) -> None:
        self._count([part[~np.isin(part, list(values))] for part in self.series])

    def states(self) -> tuple[str, ...]:
        if not self.words and set(self.numbers[:3]) <= {0, 1}:
            return ("false", "true") if self.is_boolean else ("0", "1")
        spellings: dict[str | None, str] = {}
        for word, _ in self.words.most_common():
            spellings.setdefault(cells.state_key(word), word)
        if (count := len(spellings) + len(self.numbers)) > MAX_STATES:
            raise DataError(
                f"column {self.name!r} has {count:,} categories, and the limit is {MAX_STATES:,}; "
                "leave it out with --ignore, or join its rare values"
            )
        numerals = dict.fromkeys(str(cells.state(number)) for number in self.numbers.tolist())
        return (*numerals, *sorted(spellings.values(), key=cells.fold))

    def _numbers(self, column: Cells) -> Floats:
        if is_numeric(column):
            self.is_boolean |= column.dtype.kind == "b"
            numbers = column.astype(np.float64)
        else:
            values, codes = distinct(column)
            self.words_vary |= sum(not cells.is_missing(value) for value in values) > 1
            counts = np.bincount(codes, minlength=len(values)).tolist()
            numbers = np.array(list(map(self._number, values, counts)), np.float64)[codes]
        sentinels = [n for n in map(cells.number, self._sentinels) if n is not None]
        return numbers[np.isfinite(numbers) & ~np.isin(numbers, sentinels)]

    def _number(self, value: object, count: int) -> float:
        if cells.is_none(value) and None not in self._sentinels:
            self._nones[str(value).strip()] += count
        if (number := cells.number(value)) is not None:
            self.is_boolean |= number in (0, 1) and cells.state(value) in ("true", "false")
            return number
        if not self._sentinels or cells.state_key(value) not in self._sentinels:
            self.words[cells.tidy(str(value))] += count
        return math.nan


def infer_column(profile: Profile, given: Role | None, *, ordered: bool, strict: bool) -> Column:
    """`ordered` rows can show a counter. Text among numbers is an error only if `strict`."""
    if not profile.cells:
        role, reason = Role.IGNORED, NO_VALUES
    elif given is not None:
        role, reason = given, "by option"
    elif why := ignored_by_name(profile.name) or _ignored_by_contents(profile, ordered):
        role, reason = Role.IGNORED, why
    elif _is_categorical(profile):
        role, reason = _role_of_words(profile)
    else:
        role, reason = _role_of_numbers(profile, ordered)
    if role in (Role.MEASUREMENT, Role.COUNTER):
        _check_numbers(profile, strict)
    return Column(profile.name, role, reason, profile.states() if role is Role.STATE else ())


def _ignored_by_contents(profile: Profile, ordered: bool) -> str | None:
    name, first = profile.name, profile.first
    if holds_dates(first) or holds_clock_times(first):
        return "holds times"
    different = len(profile.numbers) + len(profile.words)
    if names.may_be_label(name) and different == 2 and profile.is_whole:
        return "named like a label, with two values"
    if names.is_time(name) and not profile.words:
        always_rises = all((np.diff(part) >= 0).all() for part in profile.series)
        if counts_dates(name, first) or (always_rises and different > _FEW):
            return "holds times"
    # In a stream, the next batch or device would bring a new value, and so a lasting alarm.
    is_open_ended = ordered or different > max(_FEW, profile.cells / 10)
    if names.is_identifier(name) and profile.is_whole and is_open_ended:
        return "an identifier"
    if ordered and profile.words and not profile.words_vary and names.is_description(name):
        return "describes the device"
    counts_rows = all(len(part) and (np.diff(part) == 1).all() for part in profile.series)
    if counts_rows and profile.series[0][0] in (0, 1) and different > _FEW:
        return "counts the rows"
    return None


def _is_categorical(profile: Profile) -> bool:
    """Words, or words beside a few whole numbers as in 2, 3, 4 and "5 or more"."""
    words = profile.words.total()
    if profile.is_whole and len(profile.numbers) <= _FEW / 2:
        return words > profile.cells / 20
    if len(profile.words) > _FEW:
        return words > profile.cells / 10
    return words > profile.cells / 2 and len(profile.numbers) <= len(profile.words)


def _role_of_words(profile: Profile) -> tuple[Role, str]:
    different = len(profile.words) + len(profile.numbers)
    if different > _FEW:
        matches = [_NUMBER_WITH_TEXT.fullmatch(word) for word in list(profile.words)[:1000]]
        units = {match.groups() for match in matches if match}
        if all(matches) and len(units) <= 3 and not any(before.isalpha() for before, _ in units):
            raise DataError(
                f"column {profile.name!r} holds numbers with text, such as "
                f"{cells.listing(profile.words, 2)}; give them one unit or none to have them "
                "read as numbers, or name the column with --state or --ignore"
            )
        if different > profile.cells / 2:
            return Role.IGNORED, "an identifier or free text: most values differ"
    return Role.STATE, "holds words"


def _role_of_numbers(profile: Profile, ordered: bool) -> tuple[Role, str]:
    """A value that a state has never had always alarms, so only a clear on and off is a state."""
    name, numbers = profile.name, set(profile.numbers[:3])
    if numbers <= {0, 1}:
        if profile.is_boolean:
            return Role.STATE, "true or false"
        if names.is_switch(name) or (len(numbers) == 2 and not names.is_count(name)):
            return Role.STATE, "only 0 or 1"
    if ordered and _only_rises(profile):
        return Role.COUNTER, "only rises, apart from resets"
    return Role.MEASUREMENT, "constant so far" if len(numbers) == 1 else "holds numbers"


def _only_rises(profile: Profile) -> bool:
    before = np.concatenate([part[:-1] for part in profile.series])
    after = np.concatenate([part[1:] for part in profile.series])
    rises, resets = int((after > before).sum()), int((after < before / 2).sum())
    dips = int((after < before).sum()) - resets  # rounding, or a reading that came late
    # A name that suggests a total makes up for less evidence.
    least, per_reset, per_dip = (3, 10, 20) if names.is_total(profile.name) else (50, 50, 100)
    return bool(profile.numbers[0] >= 0) and rises >= max(least, per_reset * resets, per_dip * dips)


def _check_numbers(profile: Profile, strict: bool) -> None:
    name = profile.name
    if profile.words:
        found = f"column {name!r} holds numbers, but also {cells.listing(profile.words, 3)}"
        if strict or not profile.number_cells:
            raise DataError(
                f"{found}; correct that, name it with --missing if it means no value, "
                "or name the column with --state or --ignore"
            )
        logger.warning("%s, which is read as missing", found)
