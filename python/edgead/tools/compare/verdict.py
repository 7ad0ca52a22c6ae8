"""What two models' figures say: worse, better or alike, beyond what chance would give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from edgead.data.cells import listing
from edgead.data.text import counted, one_line

DEVIATIONS = 2
"""A difference in counts is chance unless it is that many standard deviations."""
MORE_TIME_OPEN, USUAL_TIME_OPEN = 0.05, 0.1
"""Shares of the time. An incident that is open for longer by the first, and for the second in all,
is a nuisance."""


@dataclass(frozen=True)
class Figures:
    """One model's. Each list has an item for each fault or incident."""

    model: str = ""
    rows: int = 0
    seen_rows: int = 0
    """Those of the time that it was trained on."""
    weeks: float = 0.0
    allowed: float = 0.0
    """The alerts that its false-alarm rate allows."""
    alerts: int = 0
    open_rows: int = 0
    caught: list[bool] = field(default_factory=list)
    confirmed: list[bool] = field(default_factory=list)
    confirmed_open: list[float] = field(default_factory=list)
    dismissed: list[bool] = field(default_factory=list)

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def open_share(self) -> float:
        return self.open_rows / max(self.rows, 1)

    def summary(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "rows": self.rows,
            "rows_trained_on": self.seen_rows,
            "alerts": self.alerts,
            "alerts_per_week": self.alerts / self.weeks if self.weeks else None,
            "open_share": self.open_share,
            "confirmed": len(self.confirmed),
            "confirmed_found": sum(self.confirmed),
            "dismissed": len(self.dismissed),
            "dismissed_repeated": sum(self.dismissed),
            "written": len(self.caught),
            "written_caught": sum(self.caught),
        }


@dataclass(frozen=True)
class Comparison:
    """`str` of it is what the command prints."""

    old: Figures
    new: Figures
    devices: int
    verdict: Literal["better", "alike", "worse"]
    """Of the new model. It is worse if it is so in any one way."""
    words: str

    def summary(self) -> dict[str, Any]:
        figures = {"old": self.old.summary(), "new": self.new.summary(), "devices": self.devices}
        return figures | {"verdict": self.verdict, "summary": self.words}

    def __str__(self) -> str:
        old, new = _cells(self.old), _cells(self.new)
        lines = [f"{name:<28}{old[name]:>14}{new[name]:>14}" for name in old]
        head = f"{counted(self.old.rows, 'row')} of {counted(self.devices, 'device')}"
        return "\n".join([head, "", f"{'':<28}{'old':>14}{'new':>14}", *lines, "", self.words])


def judge(old: Figures, new: Figures, devices: int, lost: list[str]) -> Comparison:
    """`lost` has the devices that only the old model can score."""
    if worse := [*[f"cannot score {listing(lost)}"] * bool(lost), *_faults_of(new, old)]:
        words = f"The new model is worse: it {', and it '.join(worse)}."
        return Comparison(old, new, devices, "worse", one_line(words))
    if better := list(_faults_of(old, new)):
        words = f"The new model is better: the old one {', and it '.join(better)}."
        return Comparison(old, new, devices, "better", words)
    words = "The new model is no worse: the two differ by no more than chance would give."
    return Comparison(old, new, devices, "alike", words)


def _faults_of(one: Figures, other: Figures) -> Iterator[str]:
    """The ways in which one model is worse than the other."""
    if missed := sum(_only(other.confirmed, one.confirmed)):
        yield f"misses {counted(missed, 'confirmed fault')} that the other finds"
    elif 2 * sum(one.confirmed_open) + MORE_TIME_OPEN < sum(other.confirmed_open):
        yield "calls a confirmed fault over while it lasts"
    if _is_more(sum(_only(other.caught, one.caught)), sum(_only(one.caught, other.caught))):
        yield f"catches {sum(one.caught)} of the written faults against {sum(other.caught)}"
    if _is_more(one.alerts, max(other.alerts, other.allowed)):
        yield f"raises {counted(one.alerts, 'alert')} against {other.alerts:,}"
    if one.open_share > max(1.5 * other.open_share + MORE_TIME_OPEN, USUAL_TIME_OPEN):
        shares = f"{one.open_share:.0%} of the time against {other.open_share:.0%}"
        yield f"has an incident open for {shares}"
    if _is_more(sum(one.dismissed), sum(other.dismissed)):
        yield f"repeats {sum(one.dismissed)} dismissed alerts against {sum(other.dismissed)}"


def _only(first: list[bool], second: list[bool]) -> Iterator[bool]:
    return (a and not b for a, b in zip(first, second, strict=True))


def _is_more(count: float, other: float) -> bool:
    return count - other > DEVIATIONS * math.sqrt(count + other)


def _cells(own: Figures) -> dict[str, str]:
    def share(found: list[bool]) -> str:
        return f"{sum(found):,} of {len(found):,}"

    return {
        "Model": own.model,
        "Alerts a week" if own.weeks else "Alerts": f"{own.alerts / (own.weeks or 1):,.2f}",
        "Time with an incident open": f"{own.open_share:.1%}",
        "Confirmed faults found": share(own.confirmed),
        "Dismissed alerts repeated": share(own.dismissed),
        "Written faults caught": share(own.caught),
        "Rows of its training time": f"{own.seen_rows / max(own.rows, 1):.0%}",
    }
