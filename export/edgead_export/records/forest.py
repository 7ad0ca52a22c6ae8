"""With labels, a small random forest votes beside [CLS]: it finds the sharp limits that labels
often follow, and its out-of-bag votes give an honest threshold even for a handful of anomalies.

It joins the encoder's graph as one node, which also says how much each column added to the vote.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from sklearn.tree import DecisionTreeClassifier

from edgead.rows import Floats
from edgead.tokenizer import Tokenizer, Tokens
from edgead_export.records.learning import anomaly_weight

_TREES = 64
_MOST_LEAVES = 96
_MOST_ROWS_PER_TREE = 20_000
_BLANK_CODE = -200.0
"""Below every number, so that one split sets blanks apart."""


class Forest:
    """Each column gives two features: its deviation, and its number or its state's code."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        tokens: Tokens,
        evidence: NDArray[np.float32],
        labels: NDArray[np.bool_],
        seed: int,
    ) -> None:
        self._columns = tokens.shape[1]
        self._codes = _token_codes(tokenizer, tokens, labels)
        features = (evidence + self._codes[tokens])[:, :, 1:].reshape(len(tokens), -1)
        self._trees = []
        rng, rows = np.random.default_rng(seed), len(labels)
        weights = np.where(labels, anomaly_weight(labels), 1.0)
        votes, voters = np.zeros(rows), np.zeros(rows)
        # Bagged here: scikit-learn's forests draw rows by weight, so no rare row is left out of bag.
        for splitter in ["best", "random"] * (_TREES // 2):
            bag = rng.integers(rows, size=min(rows, _MOST_ROWS_PER_TREE))
            tree = DecisionTreeClassifier(
                splitter=splitter,
                max_features=0.4,
                max_leaf_nodes=_MOST_LEAVES,
                random_state=int(rng.integers(2**32)),
            ).fit(features[bag], labels[bag], weights[bag])
            self._trees.append(tree)
            left_out = np.bincount(bag, minlength=rows) == 0
            votes += left_out * _votes(tree)[tree.apply(features)]
            voters += left_out
        self.held_out_votes: Floats = votes / np.maximum(voters, 1)

    def join(self, graph: bytes) -> bytes:
        """Add the output `votes`, (rows, 1 + columns): the vote, then each column's part in it."""
        model = onnx.load_from_string(graph)
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
        model.graph.initializer.extend(
            [
                numpy_helper.from_array(self._codes, "token_codes"),
                numpy_helper.from_array(np.array([0, -1]), "flat_shape"),
            ]
        )
        model.graph.node.extend(
            [
                helper.make_node("Gather", ["token_codes", "tokens"], ["codes"]),
                helper.make_node("Add", ["evidence", "codes"], ["coded"]),
                helper.make_node("Reshape", ["coded", "flat_shape"], ["features"]),
                helper.make_node(
                    "TreeEnsembleRegressor",
                    ["features"],
                    ["votes"],
                    domain="ai.onnx.ml",
                    n_targets=1 + self._columns,
                    aggregate_function="AVERAGE",
                    **self._attributes(),
                ),
            ]
        )
        model.graph.output.append(helper.make_tensor_value_info("votes", TensorProto.FLOAT, None))
        joined: bytes = model.SerializeToString()
        return joined

    def _attributes(self) -> dict[str, Any]:
        lists: dict[str, list[Any]] = defaultdict(list)
        for index, estimator in enumerate(self._trees):
            tree = estimator.tree_
            is_leaf = tree.children_left < 0
            columns, feature = np.divmod(np.maximum(tree.feature, 0), 2)
            lists["nodes_treeids"] += [index] * tree.node_count
            lists["nodes_nodeids"] += range(tree.node_count)
            lists["nodes_featureids"] += (3 * columns + 1 + feature).tolist()
            lists["nodes_modes"] += np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist()
            lists["nodes_values"] += tree.threshold.tolist()
            lists["nodes_truenodeids"] += np.maximum(tree.children_left, 0).tolist()
            lists["nodes_falsenodeids"] += np.maximum(tree.children_right, 0).tolist()
            targets = self._targets(estimator, columns)
            nodes, places = np.nonzero(is_leaf[:, None] & (targets != 0))
            lists["target_treeids"] += [index] * len(nodes)
            lists["target_nodeids"] += nodes.tolist()
            lists["target_ids"] += places.tolist()
            lists["target_weights"] += targets[nodes, places].tolist()
        return lists

    def _targets(self, estimator: DecisionTreeClassifier, columns: NDArray[np.intp]) -> Floats:
        """Each node's vote, then how far the splits on each column moved it on the way there."""
        tree = estimator.tree_
        targets = np.zeros((tree.node_count, 1 + self._columns))
        targets[:, 0] = votes = _votes(estimator)
        for parent in np.flatnonzero(tree.children_left >= 0):  # parents come before children
            for child in (tree.children_left[parent], tree.children_right[parent]):
                targets[child, 1:] = targets[parent, 1:]
                targets[child, 1 + columns[parent]] += votes[child] - votes[parent]
        return targets


def _votes(estimator: DecisionTreeClassifier) -> Floats:
    """Each node's share of anomalous rows. A bag may have held one class only."""
    votes: Floats = estimator.tree_.value[:, 0] @ estimator.classes_
    return votes


def _token_codes(
    tokenizer: Tokenizer, tokens: Tokens, labels: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """What each token adds to its cell's evidence. States are ordered by how often they fail."""
    size, rate = len(tokenizer.known), labels.mean()
    seen = np.bincount(tokens.ravel(), minlength=size)
    anomalous = np.bincount(tokens[labels].ravel(), minlength=size)
    # Drawn well towards the overall rate, so that a rare state does not give its own label away.
    rates = np.where(seen >= 20, (anomalous + 10 * rate) / (seen + 10), rate)
    is_state = np.repeat(tokenizer.gains == 0, np.diff(tokenizer.offsets))
    codes = np.zeros((size, 3), np.float32)
    codes[is_state, 2] = rates[is_state]
    codes[tokenizer.offsets[1:] - 1, 2] = _BLANK_CODE
    return codes
