"""Kernel ridge regression, held as plain arrays so that it can be saved."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from statewise.health.life.sensors import TINY, check_fields
from statewise.storage import Stored
from statewise.validation import Shapes

_FEATURES = 500  # with fewer, the answers for a small fleet depend on the seed
_PENALTY = 40.0  # in rows learned from, so it holds a small fleet closer to the guess
_SHARPNESS = 3.0  # the spread of what each feature takes in; beyond 1, a feature is more a step than a slope
_REACH = 2.0  # the spread of where the steps lie
_MOST_ROWS = 5000  # more do not help so few features


@dataclass(eq=False)
class Ridge(Stored, tag="LifeRidge"):
    """A multiple of a first guess, plus random tanh features. They level off, so a wild reading has a bounded say."""

    hidden: np.ndarray  # (inputs, features)
    bias: np.ndarray  # (features,)
    output: np.ndarray  # (features,)
    slope: float  # of the guess

    @classmethod
    def fit(
        cls,
        inputs: np.ndarray,
        scales: np.ndarray,
        guess: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Inputs matter in proportion to their spread over `scales`."""
        hidden = rng.normal(size=(len(scales), _FEATURES)) / scales[:, None]
        hidden *= _SHARPNESS / (np.linalg.norm(inputs.std(axis=0) / scales) + TINY)
        bias = _REACH * rng.normal(size=_FEATURES) - inputs.mean(axis=0) @ hidden
        rows = rng.permutation(len(inputs))[:_MOST_ROWS]
        features = np.tanh(inputs[rows] @ hidden + bias, dtype=np.float32)
        design = np.column_stack([features, guess[rows], (target - guess)[rows]])
        design *= np.sqrt(weights[rows] / weights.mean())[:, None]
        gram, penalties = design.T @ design, np.append(np.full(_FEATURES, _PENALTY), target.var() + TINY)
        solved = np.linalg.solve(gram[:-1, :-1] + np.diag(penalties), gram[-1, :-1])
        return cls(hidden, bias, solved[:-1], 1 + solved[-1])

    def predict(self, inputs: np.ndarray, guess: np.ndarray) -> np.ndarray:
        """The target at these inputs."""
        return np.asarray(self.slope * guess + np.tanh(inputs @ self.hidden + self.bias) @ self.output)

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        check_fields(self, shapes, hidden="inputs features", bias="features", output="features", slope="")
