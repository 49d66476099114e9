"""Stacking: the weights of the predictors and the spread of the truth about their blend, from units left out."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

from statewise.health.life.lifetime import Lifetime
from statewise.health.life.predictors import COUNT, OFFSET
from statewise.health.life.sensors import TINY, check_fields
from statewise.storage import Stored
from statewise.validation import Shapes

DECILES = np.array([0.1, 0.5, 0.9])  # the quantiles that hold a distribution
_BANDS = np.linspace(0, 1, 9) ** 2  # quantiles of the blend; each two neighbouring bands have their own spread
_RESAMPLES = 30  # of the units; averaging their weights steadies those of a small fleet
_FREEDOM = np.array([2, 4])  # below and above the median: a unit may fail more suddenly than any that was seen
_DECILE_SCORES = special.stdtrit(_FREEDOM, DECILES[-1])
_LONGEST = 0.99  # the quantile of whole lives that bounds a decile
_SUREST = 3e-5  # no chance is closer to 0 or 1


class Forecast(NamedTuple):
    """Distributions of rows left: on each side of the median a Student's t through the decile, below it in logarithms."""

    mean: np.ndarray  # (n,) capped at the horizon
    deciles: np.ndarray  # (n, 3) not capped

    def quantile(self, level: float) -> np.ndarray:
        """The whole rows left that are not exceeded with this chance."""
        low, median, high = self.deciles.T + 1
        below, above = special.stdtrit(_FREEDOM, level) / _DECILE_SCORES
        rows = (median * (median / low) ** below if below < 0 else median + above * (high - median)) - 1
        return np.asarray(np.maximum(np.rint(rows), 0))

    def chance_within(self, rows: float) -> np.ndarray:
        """The chance that at most so many rows are left."""
        (low, median, high), edge = self.deciles.T + 1, rows + 1.5  # rows left is a whole number
        scores = np.log(edge / median) / (np.log(median / low) + TINY), (edge - median) / (high - median + TINY)
        below, above = special.stdtr(_FREEDOM, np.column_stack(scores) * _DECILE_SCORES).T
        return np.where(edge < median, below, above).clip(_SUREST, 1 - _SUREST)


class Trials(NamedTuple):
    """What was predicted at moments of units that were left out, and what came true."""

    predictions: np.ndarray  # (n, predictors)
    left: np.ndarray  # (n,) expected, for a unit that is still running
    drawn: np.ndarray  # (n,) the same, but a draw for such a unit
    unit: np.ndarray  # (n,)
    rows: np.ndarray  # (n,) that each moment stands for, up to a factor


@dataclass(eq=False)
class Blend(Stored, tag="LifeBlend"):
    """A weighted mean of the predictors, and the deciles of rows left that went with each value of it."""

    weights: np.ndarray  # (predictors,) summing to 1
    knots: np.ndarray  # (bands,) values of the blend
    ratios: np.ndarray  # (bands, 3) each decile over the blend, both plus `offset`
    offset: float
    longest: float  # rows; no decile goes beyond

    @classmethod
    def fit(cls, trials: Trials, members: list[int], lifetime: Lifetime, horizon: float, caution: float) -> Self:
        """Blend these `members`. Straying from the first costs as much as the errors of `caution` further units."""
        offset, weights = OFFSET * lifetime.median, np.zeros(COUNT)
        left, predictions = np.minimum(trials.left, horizon), trials.predictions[:, members]
        # An error counts for more near failure.
        errors = (predictions - left[:, None]) * np.sqrt(trials.rows / (left + 2 * offset))[:, None]
        units = errors.reshape(len(np.unique(trials.unit)), -1, len(members))  # each has as many moments
        grams = units.swapaxes(1, 2) @ units
        prior = np.zeros_like(grams[0])
        prior[1:, 1:] = caution * grams.mean(axis=0).diagonal().min()
        shares = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(units)))  # the Bayesian bootstrap
        weights[members] = np.mean([_least_on_simplex(gram + prior) for gram in np.tensordot(shares, grams, 1)], axis=0)

        mean = trials.predictions @ weights
        order, edges = np.argsort(mean, kind="stable"), (_BANDS * (len(mean) - 1)).astype(int)
        bands = [order[first : last + 1] for first, last in zip(edges[:-2], edges[2:], strict=True)]
        logs = np.log((trials.drawn + offset) / (mean + offset))
        logs = np.array([np.quantile(logs[b], DECILES, weights=trials.rows[b], method="inverted_cdf") for b in bands])
        # The deciles of a few units are too narrow, as a normal's are beside Student's.
        wider = special.stdtrit(len(units), DECILES[-1]) / special.ndtri(DECILES[-1])
        ratios = np.exp(logs[:, [1]] + wider * (logs - logs[:, [1]]))
        knots = np.array([np.median(mean[band]) for band in bands])
        return cls(weights, knots, ratios, offset, lifetime.life(_LONGEST))

    def forecast(self, predictions: np.ndarray) -> Forecast:
        """The distributions that go with these predictions."""
        mean = predictions @ self.weights
        ratios = np.column_stack([np.interp(mean, self.knots, ratio) for ratio in self.ratios.T])
        return Forecast(mean, ((mean[:, None] + self.offset) * ratios - self.offset).clip(0, self.longest))

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        check_fields(self, shapes, weights="predictors", knots="bands", ratios="bands three", offset="", longest="")


def _least_on_simplex(gram: np.ndarray) -> np.ndarray:
    """The weights, none negative and summing to 1, that minimise a quadratic form."""
    values, vectors = np.linalg.eigh(gram / (np.trace(gram) + TINY))
    root = (vectors * np.sqrt(np.maximum(values, TINY))).T
    weights = optimize.nnls(np.vstack([root, np.ones(len(gram))]), np.append(np.zeros(len(gram)), 1))[0]
    return np.asarray(weights / weights.sum())
