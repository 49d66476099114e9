"""States that divide a row's total count among the columns."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from scipy import special, stats

from statewise.data import Sequences
from statewise.emissions.base import UNSET, Array, Count, ratio, refuse_priors, require_columns
from statewise.emissions.compiled import CompiledEmission
from statewise.emissions.exponential import NEVER, require_family
from statewise.emissions.families import Poisson
from statewise.emissions.optional import Residuals
from statewise.emissions.residuals import mixed_residuals, tails_of
from statewise.engine import EmissionLikelihood, Statistics, Workspace, add_statistics
from statewise.engine.kernels import products, transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.likelihood import single_columns, weigh
from statewise.engine.workspace import flat
from statewise.errors import InputError
from statewise.priors import Parameter, Rules
from statewise.priors.rules import dirichlet_log_density, normalised
from statewise.validation import Shapes, require_distributions, whole_number


class _MultinomialLikelihood(EmissionLikelihood):
    """Statistics: "counts" (states, columns), with what each state expects in the missing cells."""

    def __init__(self, probabilities: np.ndarray, table: np.ndarray) -> None:
        self.probabilities, (self.states, self.columns) = probabilities, probabilities.shape
        self.table = transpose.Table(flat(table), self.columns + 1, 0, np.zeros(self.columns + 1))
        with np.errstate(divide="ignore"):
            self.matrix = np.column_stack([np.maximum(np.log(probabilities), NEVER), np.ones(self.states)])
        self.width, self.cost = self.columns + 1, self.matrix.size

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        block = space.marks["counts"] = space.array("counts", len(rows), self.columns + 1, WIDTH)
        space.marks["missing"] = None
        if not transpose.gather(self.table, rows, block):
            missing = np.isnan(block[:, :-1])
            block[:, :-1][missing] = 0.0
            space.marks["missing"] = missing, block[:, :-1].sum(axis=1, keepdims=True), self.probabilities @ ~missing

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.load(rows, space)
        products.multiply_block(self.matrix, space.marks["counts"], out)
        if space.marks["missing"] is not None:
            _, totals, shares = space.marks["missing"]
            out -= totals * np.log(np.where(shares > 0, shares, 1.0))
        if not self.probabilities.all():
            np.putmask(out, out < NEVER / 2, -np.inf)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        weigh(weights, space.marks["counts"], single_columns(self.columns), space, statistics, "counts")
        if space.marks["missing"] is not None:
            missing, totals, shares = space.marks["missing"]
            unseen = np.einsum("tkl,tdl->kd", weights * ratio(totals, shares), missing)
            add_statistics(statistics, {"counts": unseen * self.probabilities})


@dataclass(eq=False, repr=False)
class Multinomial(CompiledEmission, tag="Multinomial"):
    """Counts of several kinds, given their total: the words of a message, say, or the hits and misses of a binomial.

    Totals may differ from row to row. In a row with missing cells, the other cells are scored given their own total.

    Parameters
    ----------
    probabilities : array-like of shape (states, columns), optional
        Each kind's share.
    trials : int, optional
        The total of a row in samples and forecasts. By default the median total of the training data.

    Examples
    --------
    >>> emission = sw.Multinomial([[0.5, 0.5]])
    >>> emission.log_density([[1, 1], [3, 0]]).round(2)
    array([[-0.69],
           [-2.08]])
    """

    probabilities: Array = UNSET
    _: KW_ONLY
    trials: Count = UNSET

    parameters = ("probabilities",)

    def checked(self) -> Self:
        probabilities = Shapes().check("probabilities", self.probabilities, "states", "columns")
        if probabilities is not None:
            require_distributions("probabilities", probabilities)
        trials = None if self.trials is None else whole_number("trials", self.trials, 1)
        return self.replace(probabilities=probabilities, trials=trials)

    def adapted(self, data: Sequences) -> Self:
        if self.trials is not None:
            return self
        totals = np.where(np.isfinite(data.values), data.values, 0).sum(axis=1)
        return self.replace(trials=int(np.ceil(np.median(totals[totals > 0]))) if (totals > 0).any() else 1)

    def _encode(self, data: Sequences) -> np.ndarray:
        """The counts, and then the log of the multinomial coefficient."""
        data.require_numbers()
        require_columns(data, None if self.probabilities is None else self.probabilities.shape[1])
        if data.n_columns < 2:
            raise InputError(
                "Multinomial needs a column of counts for each of at least two kinds; for symbols use Categorical"
            )
        require_family(data, Poisson(), "Multinomial")
        counts = np.nan_to_num(data.values)
        ways = special.gammaln(counts.sum(axis=1) + 1) - special.gammaln(counts + 1).sum(axis=1)
        return np.column_stack([data.values, ways])

    def _likelihood(self, encoded: np.ndarray, rules: Rules | None) -> EmissionLikelihood:
        return _MultinomialLikelihood(self.probabilities, encoded)

    def _survey(self, encoded: np.ndarray, rules: Rules, n_jobs: int | None) -> Statistics:
        refuse_priors(self, rules)
        return {"counts": np.nansum(encoded[:, :-1], axis=0)}

    @staticmethod
    def _pooled(rules: Rules, states: int) -> np.ndarray:
        counts = rules.survey["counts"] + 1  # so that a kind that was never seen is possible
        return np.tile(counts / counts.sum(), (states, 1))

    def _prior_counts(self, rules: Rules) -> np.ndarray:
        """One count for each state, spread like all the data."""
        return np.asarray(rules.prior.weak * self._pooled(rules, len(self.probabilities)))

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        return self.replace(probabilities=self._pooled(rules, states))

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        return self.replace(
            probabilities=normalised(statistics["counts"] + self._prior_counts(rules), self.probabilities)
        )

    def log_prior(self, rules: Rules) -> float:
        return dirichlet_log_density(self._prior_counts(rules), self.probabilities)

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """The probabilities."""
        return {"probabilities": Parameter(self.probabilities, "simplex", ("state", "column"))}

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """The log-likelihood's derivative in each probability."""
        return {"probabilities": ratio(statistics["counts"], self.probabilities)}

    def parameter_counts(self) -> dict[str, int]:
        return {"probabilities": self.probabilities.size - len(self.probabilities)}

    def _total(self) -> int:
        if self.trials is None:
            raise InputError("Multinomial needs trials=, the total of a row, to sample or forecast")
        return self.trials

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.multinomial(self._total(), normalised(self.probabilities, self.probabilities)[states])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        means = self._total() * self.probabilities
        return means, means * (1 - self.probabilities)

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals of each count given its row's total, from the (rows, states) `predicted` probabilities."""
        x, seen = data.values, ~np.isnan(data.values)
        totals = np.nansum(x, axis=1, keepdims=True)

        def shares(state: int) -> np.ndarray:
            own = self.probabilities[state] * seen
            return ratio(own, own.sum(axis=1, keepdims=True))

        errors = x - totals * sum(weights[:, None] * shares(state) for state, weights in enumerate(predicted.T))
        return mixed_residuals(errors, predicted, lambda state: tails_of(stats.binom, x, totals, shares(state)))

    def profile(self) -> dict[str, np.ndarray]:
        return {"probability": self.probabilities}
