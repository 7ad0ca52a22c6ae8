"""`edgead.toml`: what a gateway listens to, with which models, and where it keeps its state."""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import msgspec
from msgspec import Meta

from edgead.data.errors import ConfigError
from edgead.data.schema import Schema
from edgead.detect.threshold import Rate
from edgead.gateway.folders import find_folder
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.notifications import NotifyConfig
from edgead.incidents.rules import Direction, Limit, Rules, Text
from edgead.mqtt.topics import PREFIX, level, overlap
from edgead.payloads.decoder import Decoder
from edgead.payloads.options import FeedOptions, Limits
from edgead.payloads.preset import Preset
from edgead.payloads.topics import check_filter, levels_of
from edgead.storage.history import HistoryConfig
from edgead.storage.store import default_root

Publish = Callable[[str, bytes], None]
Seconds = Annotated[float, Meta(gt=0)]
_Table = TypeVar("_Table")

_BROKER_KEYS = {field.name: field.name for field in fields(BrokerOptions)} | {"broker": "url"}
_BROKER_PATHS = ("password_file", "ca_file", "cert_file", "key_file")
_LEVEL = re.compile(r"(\{\d+\})")


class LearningConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    megabytes: Annotated[float, Meta(ge=1, le=1e9)] = 500.0


class FeedConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    topic: Text | Annotated[list[Text], Meta(min_length=1)]
    model: Text | None = None
    dialect: str = FeedOptions.dialect
    device_name: str | None = FeedOptions.device_name
    rebirth: bool = False
    false_alarms: str | None = None
    top: Annotated[int, Meta(ge=1)] = 5
    silent_after: Seconds | bool = True
    """Seconds; or true for each device's own rhythm; or false for only when it says offline."""

    def __post_init__(self) -> None:
        for topic_filter in self.filters:
            check_filter(topic_filter)
        if self.false_alarms is not None:
            try:
                Rate.parse(self.false_alarms)
            except ConfigError as error:
                raise ConfigError(f"false_alarms: {error}") from None

    @property
    def filters(self) -> list[str]:
        return [self.topic] if isinstance(self.topic, str) else self.topic

    def may_name(self, device: str) -> bool:
        """False if `device_name` shows that no topic of this feed gives that name."""
        if self.device_name is None:
            return True
        for levels in map(levels_of, self.filters):
            literal = {f"{{{n}}}": each for n, each in enumerate(levels, 1) if each not in "+#"}
            parts = (literal.get(part, part) for part in _LEVEL.split(self.device_name))
            pattern = "".join(".*" if _LEVEL.fullmatch(p) else re.escape(p) for p in parts)
            if re.fullmatch(pattern, device):
                return True
        return False


class Config(Rules, frozen=True, kw_only=True, forbid_unknown_fields=True):
    broker: BrokerOptions
    feeds: Annotated[list[FeedConfig], Meta(min_length=1)] = msgspec.field(name="feed")
    presets: list[Preset] = msgspec.field(default=[], name="preset")
    notify: list[NotifyConfig] = msgspec.field(default=[])
    limits: Limits = Limits()
    name: Text | None = None
    state: Text | None = None
    http: Text | None = None
    prefix: Text = PREFIX
    home_assistant: bool | Text = False
    """True, or the discovery prefix where it is not the usual one."""
    checkpoint_every: Seconds = 900.0
    device_metrics: Annotated[int, Meta(ge=0)] = 100
    history: HistoryConfig | bool = True
    learning: LearningConfig | bool = True

    def __post_init__(self) -> None:
        for key in ("prefix", "home_assistant"):
            value = getattr(self, key)
            if isinstance(value, str) and (
                re.search(r"[+#]|^\$", value) or not value.isprintable()
            ):
                raise ConfigError(f"{key} is {value!r}; give a topic without + or #")
        if not (self.learning or all(feed.model for feed in self.feeds)):
            raise ConfigError("learning is off, so each feed needs a model")
        if len({each.name for each in self.notify}) < len(self.notify):
            raise ConfigError("two [[notify]] tables name the same URL; keep one")
        for first, second in combinations(self.filters, 2):
            if overlap(first, second):
                raise ConfigError(
                    f"the topic filters {first!r} and {second!r} overlap, so a message could be "
                    "scored twice; narrow one of them"
                )

    @property
    def filters(self) -> list[str]:
        return [each for feed in self.feeds for each in feed.filters]

    @property
    def state_folder(self) -> Path:
        if self.state:
            return Path(self.state)
        if self.name:
            return default_root() / level(self.name)
        return find_folder(self.broker, self.filters)

    def decoders(
        self, feed: FeedConfig, schemas: Sequence[Schema], publish: Publish
    ) -> dict[str, Decoder]:
        """One for each of a feed's filters. `publish` sends Sparkplug's rebirth requests."""
        decoders: dict[str, Decoder] = {}
        for topic_filter in dict.fromkeys(feed.filters):
            decoders[topic_filter] = Decoder(
                topic_filter,
                FeedOptions(dialect=feed.dialect, device_name=feed.device_name),
                presets=self.presets,
                limits=self.limits,
                schemas=schemas,
                own_prefix=self.prefix,
                rebirth=publish if feed.rebirth else None,
                beside=next(iter(decoders.values()), None),
            )
        return decoders

    @classmethod
    def single(
        cls,
        model: str | os.PathLike[str] | None,
        broker: BrokerOptions,
        topic: str | Sequence[str],
        **settings: Any,
    ) -> Self:
        """One feed, with a model or without. `settings` are keys of the top level or of a feed."""
        given = {
            key: os.fspath(value) if isinstance(value, os.PathLike) else value
            for key, value in settings.items()
        }
        of_feed = {key: given.pop(key) for key in FeedConfig.__struct_fields__ if key in given}
        filters = [topic] if isinstance(topic, str) else list(topic)
        feed = FeedConfig(
            topic=filters, model=None if model is None else os.fspath(model), **of_feed
        )
        return cls(broker=broker, feeds=[feed], **given)


def read_config(path: Path) -> Config:
    """Paths in the file are relative to its folder."""
    return _anchored(_read(path, _config_from), path.parent)


def read_rules(path: Path) -> Rules:
    """The rest of the file may be missing."""
    return _read(path, _rules_from)


def _config_from(table: dict[str, Any]) -> Config:
    if isinstance(table.get("broker"), dict):
        table["broker"] = _broker_options(table["broker"])
    return msgspec.convert(table, Config)


def _rules_from(table: dict[str, Any]) -> Rules:
    if unknown := table.keys() - set(_keys("")):
        raise ConfigError(f"Object contains unknown field `{min(unknown)}`")
    return msgspec.convert(table, Rules)


def _read(path: Path, convert: Callable[[dict[str, Any]], _Table]) -> _Table:
    try:
        return convert(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise ConfigError(f"cannot read the configuration {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not TOML in UTF-8: {error}") from None
    except (msgspec.ValidationError, ConfigError) as error:
        raise ConfigError(f"{path}: {_in_toml_terms(str(error))}") from None


def _broker_options(table: dict[str, Any]) -> dict[str, Any]:
    if "password" in table:
        raise ConfigError("broker.password must not be in this file; use broker.password_file")
    if unknown := table.keys() - _BROKER_KEYS.values():
        raise ConfigError(f"Object contains unknown field `{min(unknown)}` - at `$.broker`")
    if "url" not in table:
        raise ConfigError("Object missing required field `url` - at `$.broker`")
    return {field: table[key] for field, key in _BROKER_KEYS.items() if key in table}


def _in_toml_terms(message: str) -> str:
    """msgspec's message, led by the key as the file spells it."""
    problem, _, place = message.partition(" - at `$.")
    place = place.rstrip("`").replace("broker.broker", "broker.url")
    place = re.sub(r"\[(\d+)\]", lambda index: f"[{int(index[1]) + 1}]", place)
    named = re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem)
    if not named:
        problem = problem.replace("`object`", "a table").replace(" | null", "")
        return f"{place}: {problem}" if place else problem
    key = f"{place}.{named[2]}".lstrip(".")
    if named[1] == "missing required":
        return f"{key} is missing; add it"
    if place.startswith("notify") and named[2] in ("url", "urls"):
        return f"{key} is a secret and must not be in this file; use url_file or url_variable"
    known = _keys(re.sub(r"\[\d+\]", "", place))
    if close := difflib.get_close_matches(named[2].lower(), known, n=1):
        return f"{key} is not a setting; did you mean {close[0]}?"
    return f"{key} is not a setting; those of its table are {', '.join(known)}"


def _keys(table: str) -> Sequence[str]:
    if table == "broker":
        return list(_BROKER_KEYS.values())
    kinds: dict[str, type[msgspec.Struct]] = {
        "feed": FeedConfig,
        "preset": Preset,
        "limits": Limits,
        "history": HistoryConfig,
        "learning": LearningConfig,
        "alarm": Limit,
        "sensor": Direction,
        "notify": NotifyConfig,
    }
    return [field.encode_name for field in msgspec.structs.fields(kinds.get(table, Config))]


def _anchored(config: Config, folder: Path) -> Config:
    def anchor(path: str) -> str:
        return str(folder / os.path.expanduser(path))  # noqa: PTH111  (pathlib's raises on ~nobody)

    login: dict[str, Any] = asdict(config.broker)
    login.update({key: anchor(login[key]) for key in _BROKER_PATHS if login[key]})
    return msgspec.structs.replace(
        config,
        broker=BrokerOptions(**login),
        feeds=[msgspec.structs.replace(f, model=f.model and anchor(f.model)) for f in config.feeds],
        notify=[
            msgspec.structs.replace(each, url_file=each.url_file and anchor(each.url_file))
            for each in config.notify
        ],
        state=config.state and anchor(config.state),
    )
