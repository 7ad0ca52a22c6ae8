"""The scorer with each statistic and mechanism left out in turn. Encoders are not trained again."""

import math
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from unittest import mock

import msgspec
import numpy as np
import pandas as pd

import edgead
from benchmarks.quality import sites, tsb_ad
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.streams import FAMILIES, Stream, streams
from edgead import _core
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.detect.stream import pipeline
from edgead.detect.stream.model import StreamModel
from edgead.detect.stream.scorer.parameters import STATISTICS, Parameters
from edgead.model.bundle import Bundle
from edgead.tables.training import read_streams
from edgead_export.evaluation.measures import point_measures
from edgead_export.stream.calibration import calibrate
from edgead_export.stream.fit import screened
from edgead_export.stream.history import History

NO_ENCODER = "the encoder, with the last value as the forecast"
FROZEN = "learning on the gateway"
CHANGES: dict[str, dict[str, object]] = {
    "nothing": {},
    NO_ENCODER: {},
    **{
        f"`{name}`": {name: msgspec.structs.replace(getattr(Parameters(), name), weight=0)}
        for name in (*STATISTICS, "pool")
    },
    FROZEN: {},
    "following the rate": {"threshold_step": 0, "row_step": 0},
    "keeping faults out of learning": {"gross": math.inf, "hold_rows": 0, "hold_seconds": 0},
    "distrust of an alarmed channel": {"distrust_seconds": 0, "misled_weight": 1},
    "lingering evidence": {"linger_rise": 0},
}


def tables(run: Run) -> dict[str, str]:
    sets = (sites.sites(), streams(*FAMILIES), tsb_ad.all_series())
    cases = [(item,) for items in sets for item in run.some(items)]
    figures = pd.DataFrame(row for rows in run.map(_measure, cases) for row in rows)
    means = figures.groupby(["without", "family"], sort=False).mean()
    rows = []
    for name in CHANGES:
        own = means.loc[name]
        on_sites = sites.Figures(*own.loc["SITES", list(sites.Figures._fields)])
        groups = (FAMILIES, tsb_ad.KINDS.values())
        rows.append([name, *on_sites.cells(), *(own.ap.reindex(each).mean() for each in groups)])
    return {"ablations": markdown(["Without", *sites.HEADER, "AP, families", "AP, TSB-AD"], rows)}


def _measure(run: Run, item: Stream | tsb_ad.Series) -> list[dict[str, object]]:
    bundle, rows = item.model(run).bundle, []
    (table,) = read_streams([item.train()], ReadOptions(), LabelOptions(), RoleOptions())
    history, _, left_out = screened(History.of(table.schema, table.series))
    group = bundle.group()
    arrays = {name: a for name, a in group.stream.arrays.items() if not name.startswith("state.")}
    untaught = replace(StreamModel.of(group.schema, group.stream), arrays=arrays)
    for name, changes in CHANGES.items():
        naive = mock.patch.object(pipeline, "Forecaster", LastValue)
        with naive if name == NO_ENCODER else nullcontext():
            model = untaught.with_settings(parameters=Parameters(**changes))
            model = calibrate(model, history, left_out)
            if name == FROZEN:
                model = model.with_settings(parameters=Parameters(samples=0))
            changed = Bundle((replace(group, stream=model.encoder(), records=None),))
            rows.append({"without": name, "family": item.family, **_figures(item, changed)})
    return rows


def _figures(item: Stream | tsb_ad.Series, model: Bundle) -> dict[str, float]:
    if item.family == "SITES":
        return sites.measure(item, partial(sites.backtest, model))._asdict()
    table, labels = item.test()
    scores = edgead.load(model, explain="none").score(table).scores
    return {"ap": point_measures(labels, scores).average_precision}


class LastValue:
    """Stands in for the encoder."""

    def __init__(self, _model: StreamModel, _session: object, batch: _core.Batch) -> None:
        self._z, self._forecasts = batch.z, batch.forecasts

    def run(self, rows: int) -> None:
        self._forecasts[:rows] = 0
        self._forecasts[:rows, : self._z.shape[1]] = np.nan_to_num(self._z[:rows]).clip(-30, 30)
