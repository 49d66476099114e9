"""The spread of the truth about an answer, from units left out."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from statewise.health.life.lifetime import Lifetime
from statewise.health.life.predictors import OFFSET
from statewise.health.life.sensors import TINY, check_fields
from statewise.storage import Stored
from statewise.validation import Shapes

DECILES = np.array([0.1, 0.5, 0.9])  # the quantiles that hold a distribution
_BANDS = np.linspace(0, 1, 9) ** 2  # quantiles of the answers; each two neighbouring bands have their own spread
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
        # The deciles were learned from whole rows, so rounding outwards would allow for their coarseness twice.
        middle = np.rint(median - 1)
        return np.asarray(np.clip(middle, np.floor(rows), np.ceil(rows)).clip(0))

    def chance_within(self, rows: float) -> np.ndarray:
        """The chance that at most so many rows are left."""
        low, median, high = self.deciles.T + 1
        edge = rows + 1 + (rows >= np.rint(median - 1))  # as `quantile` rounds
        scores = np.log(edge / median) / (np.log(median / low) + TINY), (edge - median) / (high - median + TINY)
        below, above = special.stdtr(_FREEDOM, np.column_stack(scores) * _DECILE_SCORES).T
        return np.where(edge < median, below, above).clip(_SUREST, 1 - _SUREST)


@dataclass(eq=False)
class Spread(Stored, tag="LifeSpread"):
    """The deciles of rows left that went with each value of an answer."""

    knots: np.ndarray  # (bands,) values of the answer
    ratios: np.ndarray  # (bands, 3) each decile over the answer, both plus `offset`
    offset: float
    longest: float  # rows; no decile goes beyond

    @classmethod
    def fit(cls, answers: np.ndarray, truth: np.ndarray, lengths: np.ndarray, lifetime: Lifetime) -> Self:
        """Learn from the (units, moments) `answers` and `truth` of units with these `lengths`."""
        offset, mean, rows = OFFSET * lifetime.median, answers.ravel(), np.repeat(lengths, answers.shape[1])
        order, edges = np.argsort(mean, kind="stable"), (_BANDS * (len(mean) - 1)).astype(int)
        bands = [order[first : last + 1] for first, last in zip(edges[:-2], edges[2:], strict=True)]
        logs = np.log((truth.ravel() + offset) / (mean + offset))
        logs = np.array([np.quantile(logs[band], DECILES, weights=rows[band], method="inverted_cdf") for band in bands])
        # The lower decile of the few units that fill a band is too high, as a normal's is beside Student's.
        shares = [np.bincount(band // answers.shape[1], rows[band]) for band in bands]
        units = [share.sum() ** 2 / (share @ share) for share in shares]  # in effect (Kish)
        logs[:, 0] = logs[:, 1] + (logs[:, 0] - logs[:, 1]) * special.stdtrit(units, 0.1) / special.ndtri(0.1)
        return cls(np.array([np.median(mean[band]) for band in bands]), np.exp(logs), offset, lifetime.life(_LONGEST))

    def forecast(self, mean: np.ndarray) -> Forecast:
        """The distributions that go with these answers."""
        ratios = np.column_stack([np.interp(mean, self.knots, ratio) for ratio in self.ratios.T])
        return Forecast(mean, ((mean[:, None] + self.offset) * ratios - self.offset).clip(0, self.longest))

    def check(self, shapes: Shapes) -> None:
        """Refuse arrays that do not fit together."""
        check_fields(self, shapes, knots="bands", ratios="bands three", offset="", longest="")
