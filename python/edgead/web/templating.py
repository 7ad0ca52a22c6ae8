"""The templates' environment, which the live page and the report share."""

import math

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from edgead import __version__
from edgead.data.results import Cause
from edgead.data.text import counted, duration, moment, utc
from edgead.explain.words import expected_text, summarise, value_text
from edgead.incidents.fault import departure

_LEAST_SHARE = 0.05


def environment(*packages: str) -> Environment:
    """Finds templates in `packages`, then the page's own. Everything printed is escaped."""
    loaders = [PackageLoader(package) for package in (*packages, "edgead.web")]
    templates = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    helpers = (summarise, leading, departure, expected_text, value_text, utc)
    templates.globals.update({each.__name__: each for each in helpers}, version=__version__)
    templates.filters.update(
        duration=duration, thousands="{:,}".format, counted=counted, score=score, moment=moment
    )
    return templates


def leading(causes: list[Cause]) -> list[Cause]:
    """Without the healthy columns that merely fill up the list."""
    return [*causes[:1], *(cause for cause in causes[1:] if cause.share >= _LEAST_SHARE)]


def score(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    if value >= 100:
        return f"{value:,.0f}" if value < 1e6 else f"{value:.1e}"
    # A normal score must not be rounded up to the threshold.
    return f"{value:.1f}" if value >= 1 else f"{min(value, 0.99):.2f}"
