from dataclasses import replace

import numpy as np

from tests.incidents.test_tracker import results


def test_a_row_that_stands_for_many_lines_is_explained_once():
    asked = []

    def explain(index, result):
        asked.append(index)
        result.summary = f"row {index}"

    batch = replace(results([2, 3]), explainer=explain, detailed=np.ones(2, bool))
    lines = batch.take(np.array([0, 1, 0, 1, 1]))
    assert [each.summary for each in lines] == ["row 0", "row 1", "row 0", "row 1", "row 1"]
    assert asked == [0, 1]
