"""Names that keep two series apart.

A name is short where that is unambiguous: `used`, not `mem.used`. The first series to bear a short
name keeps it, and any other gets a full one. A full name that a model knows is always used, so
what training saw does not depend on which series a gateway hears first.
"""

from collections.abc import Iterable, Mapping, Sequence

from edgead.data.cells import fold
from edgead.data.readings import Reading

MAX_NAMES = 200_000

Owners = dict[str, dict[str, str]]
"""By device and short name, what bears that name."""
Sourced = tuple[Reading, str]
"""With what tells its fields from others of the same names: a measurement, a kind or a unit."""

_NOBODY = "\0"
_LONGEST = 1024


class SeriesNames:
    def __init__(self) -> None:
        self.fields: Owners = {}
        self.devices: Owners = {}
        self.count = 0
        """The short names that are taken."""
        self._known: set[str] = set()

    def know(self, fields: Iterable[str]) -> None:
        """Take note of the field names in a model or a recording."""
        self._known.update(fold(name) for name in fields if "." in name)

    def restore(self, fields: Owners, devices: Owners) -> None:
        self.fields.update(fields)
        self.devices.update(devices)
        self.count = sum(map(len, (*self.fields.values(), *self.devices.values())))

    def device(self, stem: Sequence[str], tags: Mapping[str, str], measurement: str) -> str:
        """From where its messages come, and the tags that tell it from others there."""
        pairs = sorted(tags.items())
        # A tag that repeats the topic adds nothing, but among several a number does so by chance.
        kept = (v for _, v in pairs if v not in stem or (len(pairs) > 1 and v.isdigit()))
        short = "/".join([*stem, *kept])
        if not pairs:
            return short
        full = "/".join([*stem, *map("=".join, pairs)])
        series = (
            f"{measurement} {len(pairs)}"  # one without a tag that the topic repeats is no rival
        )
        return short if self._owner(self.devices, short, series, full) == full else full

    def keep_apart(self, payload: Sequence[Sourced], *, source_last: bool = False) -> list[Reading]:
        """One payload's readings, with full names for the fields that need them."""
        claims: dict[tuple[str, str], str] = {}
        for reading, source in payload:
            for field in reading.values if source else ():
                if claims.setdefault((reading.device, field), source) != source:
                    claims[reading.device, field] = _NOBODY  # they came together: none was first
        for reading, source in payload:
            if not source:
                continue
            device, values = reading.device, {}
            for field, value in reading.values.items():
                full = f"{field}.{source}" if source_last else f"{source}.{field}"
                is_full = (self._known and fold(full) in self._known) or source != self._owner(
                    self.fields, device, field, claims[device, field]
                )
                values[full if is_full else field] = value
            reading.values = values
        return [reading for reading, _ in payload]

    def _owner(self, owners: Owners, device: str, name: str, claimant: str) -> str:
        if (owner := owners.get(device, {}).get(name)) is not None:
            return owner
        if self.count < MAX_NAMES and len(device) + len(name) + len(claimant) < _LONGEST:
            owners.setdefault(device, {})[name] = claimant
            self.count += 1
        return claimant
