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

_LEAST_TREES, _MOST_TREES = 24, 64
_MOST_LEAVES = 96
_ENOUGH_LEAVES = 2000
"""In all trees together. Large trees are slow to consult, and fewer of them do."""
_MOST_ROWS_PER_TREE = 20_000
_NUMBER = 2
"""The place of the number in a cell's evidence. Its deviation comes just before."""
_BLANK_CODE = -10.0
"""Below every number, so that one split sets blanks apart."""


def confidence(labels: Mask) -> float:
    """From 0 to 1: how far there are anomalies enough to learn a subtle pattern from."""
    return float(labels.sum() / (labels.sum() + 100))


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
        while not self._is_grown():
            index = len(self._trees)
            # Deviations show broken relations, but to a handful of anomalies they are only noise.
            used = (
                with_deviations
                if index % 2 and rng.random() < confidence(labels)
                else self._numbers
            )
            bag = rng.integers(rows, size=min(rows, _MOST_ROWS_PER_TREE))
            tree = DecisionTreeClassifier(
                splitter="random" if index % 3 == 2 else "best",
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

    def _is_grown(self) -> bool:
        leaves = sum(tree.get_n_leaves() for tree, _ in self._trees)
        return len(self._trees) >= (_LEAST_TREES if leaves > _ENOUGH_LEAVES else _MOST_TREES)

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
    # Drawn well towards the overall rate, so that a rare state does not give its own label away.
    rates = np.where(seen >= 20, (anomalous + 10 * rate) / (seen + 10), rate)
    is_state = np.repeat(tokenizer.gains == 0, np.diff(tokenizer.offsets))
    codes = np.zeros((size, EVIDENCE), np.float32)
    codes[is_state, _NUMBER] = np.log((rates[is_state] + 0.01) / (rate + 0.01))
    codes[tokenizer.offsets[1:] - 1, _NUMBER] = _BLANK_CODE
    return codes
