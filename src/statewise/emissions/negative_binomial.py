"""States that emit counts which vary more than Poisson ones.

The shape r has no finite sufficient statistic: its gradient needs the sum over rows of r (ψ(x + r) − ψ(r)) at each r. That
is a smooth curve in log r, so its Chebyshev coefficients serve instead. They add up over rows and depend on no parameter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special, stats

from statewise.data import Sequences
from statewise.emissions.base import UNSET, Array, ratio, refuse_priors, require_columns
from statewise.emissions.compiled import CompiledEmission
from statewise.emissions.exponential import require_family, require_values, within
from statewise.emissions.families import Poisson
from statewise.emissions.optional import Residuals
from statewise.emissions.residuals import mixed_residuals, tails_of
from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.engine.kernels import transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.likelihood import look_up
from statewise.engine.workspace import flat
from statewise.limits import check_memory
from statewise.priors import Parameter, Rules
from statewise.validation import Shapes, require_positive

_LEAST, _MOST = 1e-3, 1e6  # fitted shapes; past the second, the curve is lost in rounding and the state is Poisson
_MIDDLE, _REACH = np.log(_LEAST * _MOST) / 2, np.log(_MOST / _LEAST) / 2
_TERMS = 96  # the curve's poles lie π from the real axis, so each term is 0.74 of the one before
_NODES = chebyshev.chebpts1(_TERMS)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, _TERMS - 1)).T
_HALVINGS = 40  # of the range of log shapes, to 2e-11
_EMPTY = 1e-10  # rows; a state with less keeps its parameters


def _features(counts: np.ndarray) -> np.ndarray:
    """For each count: 1, itself, and the coefficients of its curve. All are 0 for a missing one."""
    check_memory(8 * 3 * _TERMS * len(counts), f"fitting a negative binomial to {len(counts):,} different counts")
    x, shapes = np.nan_to_num(counts)[:, None], np.exp(_MIDDLE + _REACH * _NODES)
    curves = shapes * (special.digamma(x + shapes) - special.digamma(shapes))
    return np.column_stack([~np.isnan(counts), x, curves @ _TO_SERIES])


def _series_at(series: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    angles = np.arccos(np.clip((np.log(shapes) - _MIDDLE) / _REACH, -1, 1))
    return np.asarray((series * np.cos(angles[..., None] * np.arange(series.shape[-1]))).sum(axis=-1))


def _shape_slope(sums: np.ndarray, means: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The log-likelihood's derivative in the log of each shape."""
    rows, total = sums[..., 0], sums[..., 1]
    rest = (total - rows * means) / (means + shapes) + rows * np.log1p(means / shapes)
    return np.asarray(_series_at(sums[..., 2:], shapes) - shapes * rest)


class _Column:
    """A column's different counts, and which of them each row has."""

    def __init__(self, values: np.ndarray) -> None:
        self.counts, self.codes = np.unique(values, return_inverse=True)

    @cached_property
    def features(self) -> np.ndarray:
        return _features(self.counts)


class _CountLikelihood(EmissionLikelihood):
    """Looks each count up in a table. Statistics: "sums" (states, columns, features)."""

    def __init__(self, means: np.ndarray, shapes: np.ndarray, columns: list[_Column]) -> None:
        self.columns, self.states, self.cost, self.tables = columns, len(means), 4 * means.size, []
        for column, mean, shape in zip(columns, means.T, shapes.T, strict=True):
            x = column.counts[:, None]
            ways = -special.betaln(x + 1, shape) - np.log(x + shape)
            table = ways + special.xlogy(x, mean / (mean + shape)) - shape * np.log1p(mean / shape)
            self.tables.append(flat(np.where(np.isnan(x), 0.0, table)))

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        for index, column in enumerate(self.columns):
            look_up(self.tables[index], column.codes, rows, out, space, add=index > 0)

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        """The codes are all that counting needs."""

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        for index, column in enumerate(self.columns):
            if (name := str(index)) not in statistics:
                statistics[name] = np.zeros(len(self.tables[index]))
            picked = space.array("picked", WIDTH, dtype=np.int64)
            transpose.count_codes(weights, flat(column.codes), rows, statistics[name], picked)

    def finish(self, statistics: Statistics) -> Statistics:
        sums = [statistics[str(i)].reshape(-1, self.states).T @ each.features for i, each in enumerate(self.columns)]
        return {"sums": np.stack(sums, axis=1)}


@dataclass(eq=False, repr=False)
class NegativeBinomial(CompiledEmission, tag="NegativeBinomial"):
    """Overdispersed counts. Columns are independent given the state.

    Parameters
    ----------
    means : array-like of shape (states, columns), optional
    shapes : array-like of shape (states, columns), optional
        The variance is mean + mean² / shape. This is R's `size`, and 1 / `alpha` in statsmodels. A fitted one lies
        between 1e-3 and 1e6, which is as good as Poisson.

    Examples
    --------
    >>> emission = sw.NegativeBinomial(means=[[1.0]], shapes=[[1.0]])
    >>> emission.log_density([[0], [1]]).round(2)
    array([[-0.69],
           [-1.39]])
    """

    means: Array = UNSET
    shapes: Array = UNSET

    parameters = ("means", "shapes")
    has_closed_form = True

    def checked(self) -> Self:
        shapes = Shapes()
        found = self.replace(**{name: shapes.check(name, v, "states", "columns") for name, v in self.given().items()})
        if found.shapes is not None:
            require_positive("shapes", found.shapes)
        return within(found, "means", np.inf)

    def _encode(self, data: Sequences) -> list[_Column]:
        require_columns(data, next((value.shape[1] for value in self.given().values()), None))
        require_family(data, Poisson(), "NegativeBinomial")
        return [_Column(values) for values in data.values.T]

    def _likelihood(self, encoded: list[_Column], rules: Rules | None) -> EmissionLikelihood:
        return _CountLikelihood(self.means, self.shapes, encoded)

    def _survey(self, encoded: list[_Column], rules: Rules, n_jobs: int | None) -> Statistics:
        refuse_priors(self, rules)
        return {"sums": np.array([np.bincount(column.codes) @ column.features for column in encoded])}

    def _pseudo_observations(self, rules: Rules) -> np.ndarray:
        """(columns, features): at most a row or half an event, spread like all the data and one count of 1."""

        def derive() -> np.ndarray:
            require_values(rules.survey["sums"][:, 0], rules)
            sums = rules.survey["sums"] + _features(np.ones(1))
            return np.asarray(sums / np.maximum(sums[:, :1], 2 * sums[:, 1:2]))

        return rules.once("pseudo-observations", derive)

    def _estimate(self, sums: np.ndarray, frozen: frozenset[str]) -> dict[str, np.ndarray]:
        """The mean is the average whatever the shape, which bisection then finds."""
        means = self.means if "means" in frozen else ratio(sums[..., 1], sums[..., 0])
        logs = np.full(means.shape, _MIDDLE)
        for halving in range(1, _HALVINGS + 1):
            logs += np.where(_shape_slope(sums, means, np.exp(logs)) < 0, -_REACH, _REACH) / 2**halving
        return {"means": means, "shapes": np.exp(logs)}

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        return self.replace(**self._estimate(np.tile(self._pseudo_observations(rules), (states, 1, 1)), frozenset()))

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        sums = statistics["sums"] + rules.prior.weak * self._pseudo_observations(rules)
        found, filled = self._estimate(sums, rules.frozen), sums[..., 0] > _EMPTY
        return self.replace(**{name: np.where(filled, value, getattr(self, name)) for name, value in found.items()})

    def log_prior(self, rules: Rules) -> float:
        if not rules.prior.weak:
            return 0.0
        sums, means, shapes = self._pseudo_observations(rules), self.means, self.shapes
        ways = _series_at(rules.once("integral", lambda: chebyshev.chebint(sums[:, 2:], scl=_REACH, axis=1)), shapes)
        events = special.xlogy(sums[:, 1] * (means > 0), means / (means + shapes))  # a zero can only have been given
        return float(rules.prior.weak * (ways + events - sums[:, 0] * shapes * np.log1p(means / shapes)).sum())

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """Each parameter and its range."""
        axes = ("state", "column")
        return {
            "means": Parameter(self.means, "positive", axes),
            "shapes": Parameter(self.shapes, "positive", axes, least=_LEAST, most=_MOST),
        }

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """The log-likelihood's derivative in each parameter; not in the shapes if one is far outside the curve's range."""
        sums, means, shapes = statistics["sums"], self.means, self.shapes
        found = {"means": ratio(sums[..., 1], means) - (sums[..., 1] + sums[..., 0] * shapes) / (means + shapes)}
        if shapes.min() > _LEAST / 2 and shapes.max() < 2 * _MOST:
            found["shapes"] = _shape_slope(sums, means, shapes) / shapes
        return found

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.negative_binomial(self.shapes[states], (self.shapes / (self.means + self.shapes))[states])

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's (rows, states) `predicted` probabilities."""
        x, shares = data.values, self.shapes / (self.means + self.shapes)
        return mixed_residuals(
            x - predicted @ self.means, predicted, lambda k: tails_of(stats.nbinom, x, self.shapes[k], shares[k])
        )

    def profile(self) -> dict[str, np.ndarray]:
        return {"mean": self.means, "deviation": np.sqrt(self.means + self.means**2 / self.shapes)}
