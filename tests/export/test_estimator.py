import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator, check_fit_idempotent

import edgead
from edgead.model.bundle import Bundle
from edgead_export import RecordOutlierDetector, fit_records
from tests.support.records import ORDINARY, station


def test_a_second_fit_gives_the_same_answers():
    check_fit_idempotent("RecordOutlierDetector", RecordOutlierDetector(steps=10))


def test_it_follows_scikit_learns_conventions(monkeypatch):
    """Most checks fit the same few tables. The test above shows that one fit of each will do."""
    models = {}

    def fit_once(table, **options):
        key = pickle.dumps(([(name, table[name].tolist()) for name in table], options))
        if key not in models:
            models[key] = fit_records(table, **options)
        return models[key]

    monkeypatch.setattr("edgead_export.estimator.fit_records", fit_once)
    check_estimator(RecordOutlierDetector(steps=10), on_skip=None)


def test_a_pipeline_takes_a_frame_as_it_is_and_pickles_as_a_model_file():
    table, estimator = station(500, seed=0), RecordOutlierDetector(contamination=0.02, steps=50)
    pipeline = make_pipeline(FunctionTransformer(), estimator)
    assert (pipeline.fit_predict(table) == -1).sum() == 10
    rows = pd.DataFrame([ORDINARY, {**ORDINARY, "y": 80}])
    assert pickle.loads(pickle.dumps(pipeline)).predict(rows).tolist() == [1, -1]
    scores = edgead.load(Bundle.from_bytes(estimator.model_)).score(rows).scores
    assert (pipeline.score_samples(rows) == -scores).all()
    assert set(estimator.explain(rows)[1].violations[0].columns) == {"x", "y"}


@pytest.mark.parametrize("contamination", [0, 0.7, "some"])
def test_a_contamination_out_of_range_is_refused(contamination):
    with pytest.raises(ValueError, match="contamination"):
        RecordOutlierDetector(contamination=contamination).fit(np.eye(20))
