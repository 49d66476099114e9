"""Two regressions held as plain arrays, so that they can be saved."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from statewise.engine.compiler import kernel
from statewise.errors import InputError
from statewise.health.life.sensors import TINY, check_fields
from statewise.storage import Stored
from statewise.validation import Shapes

PENALTIES = np.array(
    [0.001, 0.02, 0.4]
)  # for each random feature: one suits a large clean fleet, one a few noisy units
_FEATURES = 300
_TREES = 20
_MOST_LEAVES = 100  # which bounds the size of a saved model
_LEAF = 5  # the fewest moments in one
_TREE_ROWS, _RIDGE_ROWS = 2000, 20_000  # more do not help so few leaves or features


@dataclass(eq=False)
class KernelRidge(Stored, tag="LifeRidge"):
    """Ridge regression on random tanh features, under each of the penalties."""

    hidden: np.ndarray  # (inputs, features)
    bias: np.ndarray  # (features,)
    output: np.ndarray  # (features, penalties)

    @classmethod
    def fit(
        cls, inputs: np.ndarray, scales: np.ndarray, target: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> Self:
        """Inputs matter in proportion to their spread over `scales`."""
        rows = rng.permutation(len(inputs))[:_RIDGE_ROWS]
        inputs, target, weights = inputs[rows], target[rows], weights[rows]
        hidden = rng.normal(size=(len(scales), _FEATURES)) / scales[:, None]
        hidden /= np.linalg.norm(inputs.std(axis=0) / scales) + TINY
        bias = rng.normal(size=_FEATURES) - inputs.mean(axis=0) @ hidden
        design = np.tanh(inputs @ hidden + bias)
        weighted = design.T * (weights / weights.mean())
        grams = weighted @ design + np.multiply.outer(_FEATURES * PENALTIES, np.eye(_FEATURES))
        return cls(hidden, bias, np.linalg.solve(grams, weighted @ target).T)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """A column for each penalty."""
        return np.asarray(np.tanh(inputs @ self.hidden + self.bias) @ self.output)

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        check_fields(self, shapes, hidden="inputs features", bias="features", output="features penalties")


@dataclass(eq=False)
class Forest(Stored, tag="LifeForest"):
    """Extremely randomised trees, their nodes laid end to end."""

    roots: np.ndarray  # (trees,)
    splits: np.ndarray  # (nodes, 3): the input that is tested (negative in a leaf), and the nodes below and above
    thresholds: np.ndarray  # (nodes,)
    values: np.ndarray  # (nodes, targets)

    @classmethod
    def fit(cls, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Self:
        """Every column of `targets` has the same say in the splits."""
        from sklearn.tree import ExtraTreeRegressor

        scales, trees = targets.std(axis=0) + TINY, []
        for seed in rng.integers(2**31, size=_TREES):
            rows = rng.permutation(len(inputs))[:_TREE_ROWS]
            tree = ExtraTreeRegressor(
                min_samples_leaf=_LEAF, max_leaf_nodes=_MOST_LEAVES, max_features=1 / 3, random_state=seed
            )
            trees.append(tree.fit(inputs[rows], targets[rows] / scales, weights[rows]).tree_)
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        splits = [
            np.column_stack([tree.feature, tree.children_left + root, tree.children_right + root])
            for tree, root in zip(trees, roots, strict=True)
        ]
        values = np.concatenate([tree.value[..., 0] for tree in trees]) * scales
        return cls(roots, np.concatenate(splits), np.concatenate([tree.threshold for tree in trees]), values)

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """A column for each target."""
        if self.splits[:, 0].max() >= inputs.shape[1]:
            raise InputError("its trees test an input that it does not have")
        leaves = np.empty((len(inputs), len(self.roots)), np.int64)
        _descend(self.roots, self.splits, self.thresholds, np.ascontiguousarray(inputs), leaves)
        return np.asarray(self.values[leaves].mean(axis=1))

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together, or a path that would not end in a leaf."""
        check_fields(self, shapes, roots="trees", splits="nodes three", thresholds="nodes", values="nodes targets")
        self.roots, self.splits, nodes = self.roots.astype(np.int64), self.splits.astype(np.int64), len(self.splits)
        inner = np.flatnonzero(self.splits[:, 0] >= 0)
        reached = np.append(self.roots, self.splits[inner, 1:])
        if reached.min() < 0 or reached.max() >= nodes or (self.splits[inner, 1:] <= inner[:, None]).any():
            raise InputError("its trees are broken")


@kernel
def _descend(
    roots: np.ndarray, splits: np.ndarray, thresholds: np.ndarray, inputs: np.ndarray, leaves: np.ndarray
) -> None:
    for row in range(len(inputs)):
        for tree, root in enumerate(roots):
            node = root
            while splits[node, 0] >= 0:
                node = splits[node, 1 + (inputs[row, splits[node, 0]] > thresholds[node])]
            leaves[row, tree] = node
