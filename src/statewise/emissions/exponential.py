"""One implementation of exponential families with independent columns. A family only supplies its formulas."""

from functools import partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import Emission, refuse_priors, require_columns, require_support
from statewise.emissions.compiled import CompiledEmission
from statewise.emissions.optional import Residuals
from statewise.emissions.residuals import Tails, mixed_residuals
from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.engine.kernels import products, transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.likelihood import single_columns, weigh
from statewise.engine.rowwise import pool
from statewise.engine.workspace import flat
from statewise.errors import InputError
from statewise.priors import Parameter, Rules
from statewise.priors.declaration import Support
from statewise.validation import Shapes

SHARPEST = 1e8  # the largest fitted shape or concentration: a relative variance of 1e-8, as for Gaussian states
FEW_ROWS = 0.01  # of a prior: enough to place an empty state, and too little to blur a sharp one
NEVER = -1e280  # stands for the log of 0 in a product, where 0 × infinity would be NaN
_EMPTY = 1e-10  # rows; a state with less keeps its parameters

Checked = TypeVar("Checked", bound=Emission)


class FeatureLikelihood(EmissionLikelihood):
    """Log-densities that are linear in a row's features.

    Statistics: "sums" (features + 1, states, columns), the last being counts.
    """

    def __init__(self, family: "ExponentialFamily", coefficients: np.ndarray, data: Sequences) -> None:
        self.family, self.data, (_, self.states, self.columns) = family, data, coefficients.shape
        self.table = transpose.Table(flat(data.cells), self.columns, 0, np.zeros(self.columns))
        self.has_zeros = bool(np.isneginf(coefficients).any())
        self.matrix = np.maximum(np.hstack([*coefficients, np.ones((self.states, 1))]), NEVER)
        self.width, self.cost = self.matrix.shape[1] + self.columns, self.matrix.size + 40 * self.columns

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        values, family = space.array("values", len(rows), self.columns, WIDTH), self.family
        block = space.marks["features"] = space.array("features", len(rows), self.matrix.shape[1], WIDTH)
        transpose.gather(self.table, rows, values)
        if not family.features(values, block):
            family._require_allowed(self.data)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.load(rows, space)
        products.multiply_block(self.matrix, space.marks["features"], out)
        if self.has_zeros:
            np.putmask(out, out < NEVER / 2, -np.inf)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        weigh(weights, space.marks["features"], single_columns(self.matrix.shape[1] - 1), space, statistics, "sums")

    def finish(self, statistics: Statistics) -> Statistics:
        return {"sums": np.ascontiguousarray(statistics["sums"].reshape(self.states, -1, self.columns).swapaxes(0, 1))}


class ExponentialFamily(CompiledEmission):
    """A cell's log-density is a constant plus coefficients times its features. Every parameter is (states, columns)."""

    support: ClassVar[str]  # the values that a cell may hold, in words
    examples: ClassVar[tuple[float, ...]]  # values that spread the prior of constant data
    ranges: ClassVar[tuple[Support, ...]]  # of each parameter, in order
    capped: ClassVar[tuple[str, ...]] = ()  # the parameters that a fit keeps below SHARPEST
    n_features: ClassVar[int] = 2
    allows: ClassVar[Any]  # whether each value of an array lies in the support
    features: ClassVar[Any]  # a kernel that gives the sufficient statistics

    def coefficients(self) -> list[np.ndarray]:
        """The coefficient of each feature, then the constant."""
        raise NotImplementedError

    def estimate(self, averages: np.ndarray, frozen: frozenset[str]) -> dict[str, np.ndarray]:
        """The likeliest parameters for these (features, states, columns) averages."""
        raise NotImplementedError

    def derivatives(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        """The gradient of the log-likelihood of rows with these (features + 1, states, columns) sums and counts."""
        raise NotImplementedError

    def tails(self, x: np.ndarray, state: int) -> Tails:
        """The distribution function of one state at the (rows, columns) values `x`."""
        raise NotImplementedError

    def prior_rows(self, pooled: np.ndarray) -> np.ndarray | float:
        """How many rows with the `pooled` (features, columns) averages the weak prior lends each state."""
        raise NotImplementedError

    def checked(self) -> Self:
        shapes = Shapes()
        return self.replace(**{name: shapes.check(name, v, "states", "columns") for name, v in self.given().items()})

    def _encode(self, data: Sequences) -> Sequences:
        """The likelihood checks the values as it reads, which spares a pass over the data."""
        data.require_numbers()
        require_columns(data, next((value.shape[1] for value in self.given().values()), None))
        return data

    def _require_allowed(self, data: Sequences, rows: np.ndarray | slice = slice(None)) -> None:
        require_family(data, self, type(self).__name__, rows)

    def _likelihood(self, encoded: Sequences, rules: Rules | None) -> EmissionLikelihood:
        return FeatureLikelihood(self, self._coefficients(), encoded)

    def _sums(self, data: Sequences, n_jobs: int | None = None) -> np.ndarray:
        """(features + 1, columns) over all the rows."""
        likelihood = FeatureLikelihood(self, np.zeros((self.n_features + 1, 1, data.n_columns)), data)
        return pool(likelihood, data.offsets, n_jobs)["sums"][:, 0]

    def _coefficients(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.array(self.coefficients())

    def anchor(self, head: Sequences) -> Statistics:
        """The "examples": the average features of the family's examples, for each column."""
        averages = self._sums(Sequences.stacked(np.array(self.examples)))[:-1] / len(self.examples)
        return {"examples": np.repeat(averages, head.n_columns, axis=1)}

    def _survey(self, encoded: Sequences, rules: Rules, n_jobs: int | None) -> Statistics:
        refuse_priors(self, rules)
        return {"sums": self._sums(encoded, n_jobs)}

    def pooled(self, rules: Rules) -> np.ndarray:
        """(features, columns) averages over all the data and one row of examples, so that no value is impossible."""
        sums = rules.survey["sums"]
        require_values(sums[-1], rules)
        return np.asarray((sums[:-1] + rules.anchor["examples"]) / (sums[-1] + 1))

    def _pseudo_observations(self, rules: Rules) -> np.ndarray:
        def derive() -> np.ndarray:
            pooled = self.pooled(rules)
            rows = float(rules.prior.weak) * self.prior_rows(pooled)
            return np.asarray(np.vstack([pooled, np.ones(pooled.shape[1])]) * rows)[:, None]

        return rules.once("pseudo-observations", derive)

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        return self.replace(**self.estimate(np.repeat(self.pooled(rules)[:, None], states, axis=1), frozenset()))

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        sums = statistics["sums"] + self._pseudo_observations(rules)
        filled = sums[-1] > _EMPTY
        averages = np.where(filled, sums[:-1] / np.maximum(sums[-1], _EMPTY), self.pooled(rules)[:, None])
        found = self.estimate(averages, rules.frozen)
        return self.replace(**{name: np.where(filled, value, getattr(self, name)) for name, value in found.items()})

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """Each parameter and its range."""
        return {
            name: Parameter(value, support, ("state", "column"), most=SHARPEST if name in self.capped else np.inf)
            for (name, value), support in zip(self.given().items(), self.ranges, strict=False)
        }

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """The log-likelihood's derivative in each parameter."""
        return self.derivatives(statistics["sums"])

    def _errors(self, x: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        moments = self.moments()
        return np.asarray(x - (np.nan if moments is None else predicted @ moments[0]))

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's (rows, states) `predicted` probabilities."""
        return mixed_residuals(self._errors(data.values, predicted), predicted, partial(self.tails, data.values))

    def log_prior(self, rules: Rules) -> float:
        coefficients = self._coefficients()  # a zero can only have been given, so it is left out
        return float((self._pseudo_observations(rules) * np.where(np.isneginf(coefficients), 0.0, coefficients)).sum())


def require_family(
    data: Sequences, family: ExponentialFamily, who: str, rows: np.ndarray | slice = slice(None)
) -> None:
    """Refuse text, and any value in these `rows` that lies outside the family's support."""

    def allowed(values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.asarray(family.allows(values) | np.isnan(values))

    data.require_numbers()
    if not allowed(data.values[rows]).all():
        require_support(data, allowed(data.values), f"{who} takes {family.support}")


def require_values(counts: np.ndarray, rules: Rules, which: str = "") -> None:
    """Refuse training data with a column whose count of values is 0."""
    if not counts.all():
        column = int(counts.argmin())
        raise InputError(
            f"column {column if rules.columns is None else repr(rules.columns[column])} has no values{which}"
        )


def within(emission: Checked, name: str, highest: float) -> Checked:
    """The emission, unless that parameter has a value below 0 or above `highest`."""
    value = getattr(emission, name)
    if value is not None and (wrong := (value < 0) | (value > highest)).any():
        place = tuple(np.argwhere(wrong)[0].tolist())
        allowed = "at least 0" if highest == np.inf else f"from 0 to {highest:g}"
        raise InputError(f"{name}{list(place)} is {value[place]:g}, but must be {allowed}")
    return emission
