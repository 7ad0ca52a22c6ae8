"""JSON payloads, flat or nested, read by a preset."""

import codecs
import fnmatch
import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec

from edgead.data import times
from edgead.data.errors import PayloadError
from edgead.data.readings import Fields, Reading
from edgead.payloads.options import Limits
from edgead.payloads.preset import Preset
from edgead.payloads.series import SeriesNames
from edgead.payloads.topics import Address, compile_any

Document = dict[str, Any]

_NAMES_KEPT = 4096
# A whole string, to step over it, or what printf writes for a failed read.
_NOT_A_NUMBER = re.compile(
    rb'("(?:[^"\\]|\\.)*+"?)|-?\b(?:nan|inf(?:inity)?|ovf)\b', re.IGNORECASE | re.DOTALL
)
_strict = msgspec.json.Decoder().decode
_overflowing = msgspec.json.Decoder(float_hook=float).decode


def parse(payload: bytes) -> Any:
    """JSON as firmware writes it: perhaps with a bare NaN, or with C's terminator left on."""
    try:
        try:
            return _strict(payload)
        except msgspec.DecodeError:
            text = payload.removeprefix(codecs.BOM_UTF8).rstrip(b"\0")
            return _overflowing(_NOT_A_NUMBER.sub(lambda found: found[1] or b"null", text))
    except RecursionError:
        raise PayloadError("too_deep", "the JSON is nested too deeply") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise PayloadError("malformed", f"it is not JSON: {error}") from None


def lookup(document: object, path: str) -> Any:
    """The value at a dotted path, or None. The empty path is the document itself."""
    while path and isinstance(document, dict):
        key, _, path = path.partition(".")
        document = document.get(key)
    return None if path else document


def array_items(array: Sequence[Any], channels: int) -> Document:
    """An array as named items: its channels, or what sums up a waveform."""
    if len(array) <= channels:
        return {str(index): item for index, item in enumerate(array)}
    samples = [item for item in array if type(item) in (int, float) and abs(item) < 1e150]
    if not samples:
        return {}
    rms = math.hypot(*samples) / math.sqrt(len(samples))
    return {"rms": rms, "peak": max(map(abs, samples))}


class DocumentReader:
    """Finds the readings in parsed JSON, where a preset says they are."""

    def __init__(self, preset: Preset, limits: Limits, series: SeriesNames) -> None:
        self.preset = preset
        self._series = series
        self.knows_topic = compile_any(preset.patterns).fullmatch
        self._limits = limits
        globs = [glob + below for glob in preset.ignore for below in ("", ".*")]
        self._is_ignored = re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)").match
        self.field_name = lru_cache(_NAMES_KEPT)(self._field_name)
        self._device_paths = [choices.split("|") for choices in preset.device]

    def recognises(self, document: object) -> bool:
        batch = lookup(document, self.preset.batch) if self.preset.batch else None
        first = batch[0] if batch and isinstance(batch, list) else document
        for path in self.preset.marks:
            if lookup(first, path) is None:
                return False
        return bool(self.preset.marks)

    def read(self, document: object, address: Address, order: times.Order | None) -> list[Reading]:
        messages = list(self._messages(document))
        readings = [
            self._reading(message, device or self.device(message, address), address.field, order)
            for device, message in messages
        ]
        if not self.preset.measurement:
            return readings
        sources = (self._measurement(message) for _, message in messages)
        return self._series.keep_apart(list(zip(readings, sources, strict=True)))

    def device(self, message: object, address: Address) -> str:
        if not self._device_paths:
            return address.device
        stem: list[str] = []
        tags: dict[str, str] = {}
        for choices in self._device_paths:
            for path in choices:
                if path.endswith(".*") and (found := _tags(message, path[:-2])):
                    tags.update(found)
                    break
                if names := _names(message, path, address):
                    stem.extend(names)
                    break
        return self._series.device(stem, tags, self._measurement(message)) or address.device

    def _measurement(self, message: object) -> str:
        return (
            str(lookup(message, self.preset.measurement) or "") if self.preset.measurement else ""
        )

    def _messages(self, document: object) -> Iterator[tuple[str | None, Document]]:
        batch = self.preset.batch
        lists: dict[Any, object] = {None: document}
        if batch == "*" and isinstance(document, dict):
            lists = document
        elif batch and (listed := lookup(document, batch)) is not None:
            lists = {None: listed}
        count = 0
        for device, held in lists.items():
            messages = held if isinstance(held, list) else [held]
            self._limits.check_batch(count := count + len(messages))
            for message in messages:
                if not isinstance(message, dict):
                    raise PayloadError("malformed", "the JSON is not an object of values")
                yield device, message

    def _reading(
        self, message: Document, device: str, prefix: str, order: times.Order | None
    ) -> Reading:
        reading = Reading(device, None, {})
        for path in self.preset.values:
            holder = lookup(message, path)
            if holder and isinstance(holder, str):  # JSON inside a string, as ChirpStack 3 sends
                holder = parse(holder.encode())
            if isinstance(holder, dict):
                self._flatten(holder, f"{prefix}." if prefix else "", 1, reading.values)
                break
        for path in self.preset.time:
            if (stamp := lookup(message, path)) is not None:
                reading.time, reading.local = times.read(stamp, order)
                reading.values.pop(path, None)
                break
        return reading

    def _flatten(self, node: Document, prefix: str, depth: int, values: Fields) -> None:
        limits, field_name = self._limits, self.field_name
        if depth > limits.depth:
            raise PayloadError("too_deep", f"the JSON is nested over {limits.depth} deep")
        if len(values) + len(node) > limits.fields:
            raise PayloadError("too_many_fields", f"the JSON has over {limits.fields} fields")
        for key, value in node.items():
            if (name := field_name(prefix + key)) is None:
                continue
            kind = type(value)
            if kind is dict:
                self._flatten(value, f"{name}.", depth + 1, values)
            elif kind is list:
                items = array_items(value, self.preset.channels)
                self._flatten(items, f"{name}.", depth + 1, values)
            else:
                values[name] = None if kind is float and math.isinf(value) else value

    def _field_name(self, name: str) -> str | None:
        """The name, or None if it is housekeeping."""
        self._limits.check_name("field", name)
        return None if self._is_ignored(name) else name


def _names(message: object, path: str, address: Address) -> Sequence[str]:
    if path == "$wildcards":
        return address.wildcards
    found = lookup(message, path)
    return [str(found)] if isinstance(found, str | int) and found != "" else []


def _tags(message: object, path: str) -> dict[str, str]:
    found = lookup(message, path)
    pairs = found.items() if isinstance(found, dict) else ()
    return {key: str(value) for key, value in pairs if isinstance(value, str | int)}
