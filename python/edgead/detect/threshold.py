"""From a false-alarm rate that users can reason about to a threshold on the raw score."""

import math
import re
from dataclasses import dataclass

import msgspec
import numpy as np

from edgead.data.errors import ConfigError

SECONDS = {"hour": 3_600, "day": 86_400, "week": 604_800, "month": 2_592_000, "year": 31_536_000}


@dataclass(frozen=True)
class Rate:
    """A share of rows, or a number of incidents per device and second."""

    value: float
    timed: bool

    @classmethod
    def parse(cls, text: str) -> "Rate":
        match = re.fullmatch(
            rf"(\d*[.,]?\d+)(?:%|/({'|'.join(SECONDS)}))", "".join(str(text).lower().split())
        )
        if match:
            number, unit = float(match[1].replace(",", ".")), match[2]
            if number > 0 and (unit or number <= 50):
                return cls(number / SECONDS.get(unit, 100), timed=bool(unit))
        raise ConfigError(
            f"cannot read {text!r} as a false-alarm rate; give a share of rows up to 50%, such as "
            f"0.5%, or incidents per {', '.join(SECONDS)}, such as 1/week"
        )


class Tail(msgspec.Struct, frozen=True):
    """How often normal data reaches each raw score, from held-back rows and a fitted tail."""

    rates: list[float]
    """Per row, rising."""
    levels: list[float]
    """The raw score that is reached at each rate, falling."""

    def level(self, rate: float) -> float:
        return float(np.interp(math.log(rate), np.log(self.rates), self.levels))

    def rate(self, level: float) -> float:
        return math.exp(np.interp(level, self.levels[::-1], np.log(self.rates)[::-1]))
