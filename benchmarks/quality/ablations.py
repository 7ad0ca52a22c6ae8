"""The scorer with each statistic and mechanism left out in turn. Encoders are not trained again."""

import math
from dataclasses import replace
from functools import partial

import msgspec
import pandas as pd

import edgead
from benchmarks.quality import sites, tsb_ad
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.streams import FAMILIES, Stream, streams
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.detect.stream.model import StreamModel
from edgead.detect.stream.scorer.parameters import STATISTICS, Parameters
from edgead.learn.calibration import calibrate
from edgead.learn.log import TrainingLog
from edgead.learn.screening import screened
from edgead.model.bundle import Bundle
from edgead.tables.training import read_streams
from edgead_export.evaluation.measures import point_measures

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
    "isolating an alarmed channel": {"isolation_seconds": 0, "contaminated_weight": 1},
    "smoothing the score": {"smoothing_rise": 0},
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
    log, _, left_out = screened(TrainingLog.of(table.schema, table.series))
    group = bundle.group()
    trained = StreamModel.of(group.schema, group.stream)
    for name, changes in CHANGES.items():
        model = replace(trained, graph=b"") if name == NO_ENCODER else trained
        model = calibrate(model.with_settings(parameters=Parameters(**changes)), log, left_out)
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
