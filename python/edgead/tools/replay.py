"""`edgead replay`: send a table's rows to a broker as its devices would have."""

import os
import time
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import msgspec

from edgead.align.clock import EARLIEST
from edgead.data.errors import ConfigError
from edgead.data.options import ReadOptions
from edgead.data.rows import DEFAULT_DEVICE
from edgead.data.text import format_time
from edgead.mqtt.connection import Connection
from edgead.mqtt.endpoint import BrokerError
from edgead.mqtt.topics import level
from edgead.payloads.flat import DEVICE_KEYS, TIME_KEYS
from edgead.payloads.topics import check_filter
from edgead.tables.reader import read_messages

PATIENCE = 30.0
"""Seconds for which a broker may confirm nothing."""

_PLACEHOLDER = "{device}"
_MOST_UNCONFIRMED = 500
_MOST_CATCHING_UP = 1.0
_encode = msgspec.json.Encoder(enc_hook=str).encode


def check_template(template: str) -> None:
    topic = template.replace(_PLACEHOLDER, "x")
    if set(topic) & set("+#{}") or not topic:
        raise ConfigError(
            f"cannot publish to {template!r}; write {_PLACEHOLDER} where the device's name goes, "
            "and no + or #, as in 'plant/{device}/data'"
        )
    check_filter(topic)


def messages(
    source: str | os.PathLike[str], options: ReadOptions, template: str, device: str | None = None
) -> Iterator[tuple[str, bytes]]:
    """Each row's topic and flat JSON. `device` names the rows that do not name their own."""
    check_template(template)
    unnamed = device or _stem(source)
    topics: dict[str, str] = {}
    shift: float | None = None
    names: Iterable[str] = ()
    for own_name, reading in read_messages(source, options):
        name, moment, values = own_name or unnamed, reading.time, reading.values
        if name not in topics:
            topics[name] = template.replace(_PLACEHOLDER, level(name))
        # A blank row is a row still, of the columns last seen.
        row = dict(values) or dict.fromkeys(names)
        names = values or names
        if own_name and _PLACEHOLDER not in template:
            row = {_free_key(DEVICE_KEYS, row): own_name, **row}
        if moment is not None:
            if shift is None:  # a gateway would take earlier times for a clock that was never set
                shift = EARLIEST - moment // 1 if moment < EARLIEST else 0.0
            stamp = format_time(moment + shift)  # one that had no zone is sent without
            row = {_free_key(TIME_KEYS, row): stamp.removesuffix("Z" * reading.local), **row}
        yield topics[name], _encode(row)


def send(connection: Connection, queue: Iterable[tuple[str, bytes]], rate: float) -> int:
    """Publish `rate` messages a second, or with 0 at full speed, until all are confirmed."""
    count, due = 0, time.monotonic()
    for topic, payload in queue:
        if rate:
            while (early := due - time.monotonic()) > 0:
                connection.poll(min(early, 1.0))
            due = max(due, time.monotonic() - _MOST_CATCHING_UP) + 1 / rate
        connection.publish(topic, payload)
        count += 1
        if connection.backlog >= _MOST_UNCONFIRMED:
            _confirm(connection, _MOST_UNCONFIRMED // 2, count)
    _confirm(connection, 0, count)
    return count


def _confirm(connection: Connection, down_to: int, sent: int) -> None:
    backlog = connection.backlog
    while not connection.flush(PATIENCE, down_to):
        if connection.backlog == backlog:
            raise BrokerError(
                f"{connection.endpoint.name} stopped confirming after {sent - backlog:,} messages; "
                "check that it is running"
            )
        backlog = connection.backlog
    if connection.refused:
        raise BrokerError(
            f"{connection.endpoint.name} refused {connection.refused:,} of {sent:,} messages; "
            "allow this user to write the topic in the broker's ACL, and check its size limit"
        )


def _free_key(keys: Iterable[str], row: Container[str]) -> str:
    return next((key for key in keys if key not in row), "_")


def _stem(source: str | os.PathLike[str]) -> str:
    name = Path(source).name
    return DEFAULT_DEVICE if name == "-" else Path(name.removesuffix(".gz")).stem
