"""With labels, a small forest and a linear model vote on how like the anomalies a row is.

The forest finds the sharp limits that labels often follow, and its out-of-bag votes give an honest
threshold. It joins the graph as one node, which also says how much each column added to the vote.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from edgead.data.rows import Floats, Indices, Mask, Singles
from edgead.detect.records.encoder import EVIDENCE
from edgead.explain.tokenizer import Tokenizer, Tokens

_TREES, _MOST_LEAVES, _MOST_ROWS_PER_TREE = 32, 96, 20_000
_ANOMALIES_FOR_DEVIATIONS = 100
"""Deviations show broken relations, but to fewer anomalies they are only noise."""
_NUMBER = 2
"""The place of the number in a cell's evidence. Its deviation comes just before."""
_PRIOR_ROWS = 20
"""A state needs so many rows for a code of its own, or it would give their labels away."""
_BLANK_CODE = -10.0
"""Below every number, so that one split sets blanks apart."""


class Forest:
    """Reads each cell's evidence, in which a state's code stands in for the number."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        tokens: Tokens,
        evidence: Singles,
        labels: Mask,
        seed: int,
    ) -> None:
        rng, (rows, self._columns) = np.random.default_rng(seed), tokens.shape
        self._codes = _token_codes(tokenizer, tokens, labels)
        features = (evidence + self._codes[tokens]).reshape(rows, -1)
        # Halfway to balancing the classes, which suits F1 better than either extreme.
        weights = np.where(labels, np.sqrt((~labels).sum() / labels.sum()), 1.0)
        self._numbers = EVIDENCE * np.arange(self._columns) + _NUMBER
        with_deviations = np.append(self._numbers, self._numbers - 1)

        numbers = features[:, self._numbers].astype(np.float64)
        self._linear = LogisticRegression(C=3, max_iter=1000).fit(numbers, labels, weights)
        self.linear_logits: Floats = self._linear.decision_function(numbers)

        # Bagged here: scikit-learn's forests draw by weight, which leaves no rare row out of bag.
        self._trees: list[tuple[DecisionTreeClassifier, Indices]] = []
        votes, voters = np.zeros(rows), np.zeros(rows)
        for index in range(_TREES):
            reads_deviations = index % 2 and labels.sum() >= _ANOMALIES_FOR_DEVIATIONS
            used = with_deviations if reads_deviations else self._numbers
            bag = rng.integers(rows, size=min(rows, _MOST_ROWS_PER_TREE))
            tree = DecisionTreeClassifier(
                max_features=0.5,
                max_leaf_nodes=_MOST_LEAVES,
                random_state=int(rng.integers(2**32)),
            ).fit(features[bag][:, used], labels[bag], weights[bag])
            self._trees.append((tree, used))
            left_out = np.bincount(bag, minlength=rows) == 0
            votes += left_out * _votes(tree)[tree.apply(features[:, used])]
            voters += left_out
        self.held_out_votes: Floats = votes / np.maximum(voters, 1)

    def join(self, graph: bytes) -> bytes:
        """Add the outputs `linear_logit` and `votes`: the vote, then each column's part."""
        slopes = np.zeros(EVIDENCE * self._columns)
        slopes[self._numbers] = self._linear.coef_[0]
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
                helper.make_node(
                    "LinearRegressor",
                    ["features"],
                    ["linear_logit"],
                    domain="ai.onnx.ml",
                    coefficients=slopes.tolist(),
                    intercepts=self._linear.intercept_.tolist(),
                ),
            ]
        )
        for name, size in (("votes", 1 + self._columns), ("linear_logit", 1)):
            output = helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, size])
            model.graph.output.append(output)
        joined: bytes = model.SerializeToString()
        return joined

    def _attributes(self) -> dict[str, Any]:
        lists: dict[str, list[Any]] = defaultdict(list)
        for index, (estimator, used) in enumerate(self._trees):
            tree = estimator.tree_
            is_leaf = tree.children_left < 0
            features = used[np.maximum(tree.feature, 0)]
            lists["nodes_treeids"] += [index] * tree.node_count
            lists["nodes_nodeids"] += range(tree.node_count)
            lists["nodes_featureids"] += features.tolist()
            lists["nodes_modes"] += np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist()
            lists["nodes_values"] += tree.threshold.tolist()
            lists["nodes_truenodeids"] += np.maximum(tree.children_left, 0).tolist()
            lists["nodes_falsenodeids"] += np.maximum(tree.children_right, 0).tolist()
            targets = self._targets(estimator, features // EVIDENCE)
            nodes, places = np.nonzero(is_leaf[:, None] & (targets != 0))
            lists["target_treeids"] += [index] * len(nodes)
            lists["target_nodeids"] += nodes.tolist()
            lists["target_ids"] += places.tolist()
            lists["target_weights"] += targets[nodes, places].tolist()
        return lists

    def _targets(self, estimator: DecisionTreeClassifier, columns: Indices) -> Floats:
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


def _token_codes(tokenizer: Tokenizer, tokens: Tokens, labels: Mask) -> Singles:
    """What each token adds to its cell's evidence. States are ordered by how often they fail."""
    size, rate = len(tokenizer.known), labels.mean()
    seen = np.bincount(tokens.ravel(), minlength=size)
    anomalous = np.bincount(tokens[labels].ravel(), minlength=size)
    is_state = tokenizer.gains[tokenizer.owners] == 0
    rates = (anomalous + _PRIOR_ROWS * rate) / (seen + _PRIOR_ROWS)
    codes = np.zeros((size, EVIDENCE), np.float32)
    codes[:, _NUMBER] = np.log(rates / rate) * (is_state & (seen >= _PRIOR_ROWS))
    codes[tokenizer.offsets[1:] - 1, _NUMBER] = _BLANK_CODE
    return codes
