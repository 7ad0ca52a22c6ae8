"""How a feed is read, and how much it may bring."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from edgead.data.errors import PayloadError

_Positive = Annotated[int, msgspec.Meta(gt=0)]


@dataclass(frozen=True, kw_only=True)
class FeedOptions:
    """How to read a feed, where its topics and payloads do not say."""

    dialect: Annotated[str, "A payload format or preset, such as json, senml or tasmota."] = "auto"
    device_name: Annotated[
        str | None, "Device names from topic levels, such as {2}/{3}. Default: the wildcards'."
    ] = None


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Beyond these a message is refused and counted, and other devices carry on."""

    payload_bytes: _Positive = 1 << 20
    depth: Annotated[int, msgspec.Meta(gt=0, le=100)] = 16
    fields: _Positive = 2048
    batch: _Positive = 10_000
    devices: _Positive = 10_000
    name_length: _Positive = 256

    def check_batch(self, size: int) -> None:
        if size > self.batch:
            raise PayloadError("too_large", f"the payload has over {self.batch} records")

    def check_name(self, kind: str, name: str) -> None:
        if len(name) > self.name_length:
            raise PayloadError(
                "name_too_long",
                f"the {kind} {name[:40]!r}... has over {self.name_length} characters",
            )
