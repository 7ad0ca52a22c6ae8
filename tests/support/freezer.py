"""A freezer that reports every five minutes, and what can go wrong with it."""

from functools import cache

import numpy as np
import pandas as pd

from edgead.data.text import format_time
from edgead_export import fit_stream

PERIOD = 300
HOUR, DAY = 12, 288
START = 1.7e9
TRAINING = 14 * DAY


def freezer(rows, first=TRAINING, seed=1):
    noise, at = np.random.default_rng(seed).normal(size=(3, rows)), np.arange(first, first + rows)
    return pd.DataFrame(
        {
            "time": list(map(format_time, START + PERIOD * at)),
            "temperature": -18 + np.sin(at * 2 * np.pi / 9) + 0.15 * noise[0],
            "current": 1.5 + 0.5 * np.cos(at * 2 * np.pi / 9) + 0.05 * noise[1],
            "room": 21 + 2 * np.sin(at * 2 * np.pi / DAY) + 0.1 * noise[2],
        }
    ).round(2)


@cache
def freezer_model():
    return fit_stream(freezer(TRAINING, first=0, seed=0), steps=60)


def add(table, column, first, amounts):
    table.loc[first : first + len(amounts) - 1, column] += np.round(amounts, 2)
    return table


def defrost(table, first, peak=12):
    return add(table, "temperature", first, peak * np.sin(np.linspace(0, np.pi, 9)[1:-1]))


def thaw(table, first, rows):
    """To about 10 °C within three hours."""
    return add(table, "temperature", first, np.minimum(np.arange(1, rows + 1) * 0.8, 28))
