"""What a person can do about a device or an incident: on the page, or as a command to copy."""

import shlex
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from edgead.data.errors import ConfigError
from edgead.data.text import seconds_in
from edgead.incidents.alerts import ROW_KINDS
from edgead.storage.tables import Action
from edgead.web.cards import Card
from edgead.web.status import DeviceView, Observable

MUTE_PERIODS = {"1h": "1 hour", "8h": "8 hours", "1d": "1 day", "1w": "1 week"}
USUAL_MUTE = "1d"


@dataclass(frozen=True)
class Offer:
    action: Action
    subject: str
    label: str
    effect: str
    sensor: str | None = None
    period: str | None = None
    """Of a mute. None ends one."""

    def command(self, state: Path) -> str:
        *undo, word = self.action.split()
        flags = ["--undo"] * len(undo)
        flags += [] if self.sensor is None else ["--sensor", self.sensor]
        if word == "mute":
            flags += ["--for", self.period] if self.period else ["--off"]
        flags += ["--state", str(state)]
        is_flaglike = self.subject.startswith("-")
        words = [*flags, "--", self.subject] if is_flaglike else [self.subject, *flags]
        return " ".join(["edgead", word, *map(shell_word, words)])


def shell_word(text: str) -> str:
    """Anyone who can publish names devices, and a pasted control character acts even in quotes."""
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in text.encode(errors="replace")) + "'"


def offers_for_incident(
    card: Card, verdict: str | None, device: DeviceView | None
) -> Iterator[Offer]:
    alert = card.alert
    sensor = alert.columns[0] if len(alert.columns) == 1 else None
    if verdict:
        undo: Action = "undo dismiss" if verdict == "dismiss" else "undo confirm"
        yield Offer(undo, card.id, f"Undo {verdict}", "Take that back.")
    else:
        yield Offer("confirm", card.id, "Confirm", "It is a real fault. Never learn it as normal.")
        if alert.kind in ROW_KINDS and card.tracks:
            yield Offer("dismiss", card.id, "Dismiss", "It is normal. Do not alert on it again.")
    if card.is_present and alert.kind in ROW_KINDS:
        what = sensor or f"all of {card.device}"
        yield Offer("accept", card.device, "Accept", f"Take {what} as normal as it now is.", sensor)
    elif card.is_present and alert.devices:
        yield Offer("accept", card.device, "Accept", "What is silent is gone for good. Retire it.")
    if sensor and not (device and sensor in device.muted_sensors):
        effect = f"Hold back new alerts of {sensor}."
        yield Offer("mute", card.device, "Mute sensor", effect, sensor, USUAL_MUTE)
    yield from offers_for_device(card.device, device)


def offers_for_device(name: str, device: DeviceView | None) -> Iterator[Offer]:
    if not (device and device.muted_until):
        effect = f"Hold back all new alerts of {name}."
        yield Offer("mute", name, "Mute device", effect, period=USUAL_MUTE)
    if device and (device.muted_until or device.muted_sensors):
        yield Offer("mute", name, "Unmute", f"End all mutes of {name}.")


def perform(view: Observable, form: Mapping[str, str]) -> str:
    """Carry out the offer that a form stands for, and say what came of it. Raises ConfigError."""
    action = next((each for each in get_args(Action) if each == form.get("action")), None)
    subject, period = form.get("subject"), form.get("period")
    if not (action and subject) or period not in (None, *MUTE_PERIODS):
        raise ConfigError("the page offers no such action")
    until = time.time() + (seconds_in(period) or 0.0) if period else 0.0
    answer = view.command(action, subject, until, form.get("sensor"))
    if answer == "queued":
        return "The gateway is busy. It will do this as soon as it can."
    if answer == "unknown" and action != "mute":
        raise ConfigError("the gateway no longer knows this device or incident")
    what = " of ".join(filter(None, [form.get("sensor"), subject]))
    if action == "mute":
        return f"{what} is " + (f"muted for {MUTE_PERIODS[period]}." if period else "unmuted.")
    if action == "accept":
        return f"{what} is accepted as it now is."
    *undo, word = action.split()
    return f"The incident is {'no longer ' * len(undo)}{word}ed."
