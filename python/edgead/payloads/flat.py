"""The default payload: a JSON object of column values, perhaps with its time and its device."""

from collections.abc import Sequence

import msgspec

from edgead.data import date_parts, times
from edgead.data.cells import fold
from edgead.data.readings import Fields, Reading
from edgead.data.schema import Schema

TIME_KEYS = ("time", "timestamp", "ts", "datetime", "date_time", "dateTime", "timeStamp")
DEVICE_KEYS = ("device", "device_id", "deviceId")

# Decoding to this type checks at no cost that nothing is nested.
parse_flat = msgspec.json.Decoder(Fields).decode


def is_flat(document: object) -> bool:
    return isinstance(document, dict) and {dict, list}.isdisjoint(map(type, document.values()))


class Envelope:
    """Takes the time and the device out of a reading's values."""

    def __init__(self, schemas: Sequence[Schema]) -> None:
        inputs = {fold(name) for schema in schemas for name in schema.names}

        def spellings(*keys: str) -> list[str]:
            spelled = (s for key in keys for s in (key, key.lower(), key.capitalize(), key.upper()))
            return [key for key in dict.fromkeys(spelled) if fold(key) not in inputs]

        self.order = next((schema.dates for schema in schemas if schema.dates), None)
        self._time_parts = {schema.time for schema in schemas if len(schema.time) > 1}
        self._time_keys = spellings(*(s.time[0] for s in schemas if len(s.time) == 1), *TIME_KEYS)
        self._device_keys = spellings(*(s.device for s in schemas if s.device), *DEVICE_KEYS)
        self._tags = {schema.device: schema.tags for schema in schemas if schema.tags}
        self._lacks_time = frozenset(self._time_keys).union(*self._time_parts).isdisjoint

    def open(self, reading: Reading, is_named: bool) -> Reading:
        """If the topic has named the device (`is_named`), the payload cannot overrule it."""
        values = reading.values
        if not self._lacks_time(values):
            reading.time, reading.local = times.read(self._pop_time(values), self.order)
        if not is_named:
            for key in self._device_keys:
                if values.get(key) not in (None, ""):
                    reading.device = str(values.pop(key))
                    for tag in self._tags.get(key, ()):
                        if values.get(tag) not in (None, ""):
                            reading.device += f"/{values.pop(tag)}"
                    break
        return reading

    def _pop_time(self, values: Fields) -> object:
        for parts in self._time_parts:
            if all(name in values for name in parts):
                return date_parts.joined(parts, [values.pop(name) for name in parts])
        for key in self._time_keys:
            if key in values:
                return values.pop(key)
        return None
