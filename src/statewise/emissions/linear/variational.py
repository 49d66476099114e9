"""What variational Bayes needs of linear-Gaussian states: expected log-densities, and the divergence from the prior."""

import numpy as np

from statewise.data import Sequences
from statewise.emissions.linear.model import Linear
from statewise.engine import EmissionLikelihood, Statistics, Workspace


class NoisePosterior:
    """The Wishart distribution of precisions, from a posterior's `scatter` and `rows`. A variance is a 1 × 1 matrix."""

    def __init__(self, scatter: np.ndarray, rows: np.ndarray, kind: str) -> None:
        self.shape, self.is_diagonal = scatter.shape, scatter.ndim == 2
        rows = np.broadcast_to(rows, scatter.shape) if self.is_diagonal else rows[:, 0]
        if kind in ("tied", "spherical"):
            axis = int(kind == "spherical")
            scatter, rows = scatter.sum(axis=axis, keepdims=True), rows.sum(axis=axis, keepdims=True)
        self.scatter = scatter[..., None, None] if self.is_diagonal else 0.5 * (scatter + scatter.mT)
        self.size = self.scatter.shape[-1]
        self.rows, self.degrees = rows, rows + self.size + 1
        self.halves = (self.degrees[..., None] - np.arange(self.size)) / 2  # of the multivariate gamma function

    def over(self, divisor: np.ndarray) -> np.ndarray:
        """Covariances as `Linear` holds them: over `rows` their mean, and over `degrees` the inverse mean precision."""
        matrices = self.scatter / divisor[..., None, None]
        return np.array(np.broadcast_to(matrices[..., 0, 0] if self.is_diagonal else matrices, self.shape))

    def log_determinant_gap(self) -> np.ndarray:
        """E log |precision| − log |E precision| for each state, or for each of its variances."""
        from scipy.special import digamma

        gap = (digamma(self.halves) - np.log(self.degrees / 2)[..., None]).sum(axis=-1)
        return np.broadcast_to(gap, self.shape if self.is_diagonal else self.shape[:1])

    def divergence(self, prior: "NoisePosterior") -> float:
        """The Kullback-Leibler divergence from `prior`."""
        from scipy.special import digamma, gammaln

        ratio = np.linalg.solve(self.scatter, prior.scatter)
        matrices = self.degrees * (np.einsum("...dd", ratio) - self.size) - prior.degrees * np.linalg.slogdet(ratio)[1]
        shapes = gammaln(prior.halves) - gammaln(self.halves) + (self.halves - prior.halves) * digamma(self.halves)
        return float(0.5 * matrices.sum() + shapes.sum())


def regression_divergence(shift: np.ndarray, root: np.ndarray, prior_sums: np.ndarray, model: Linear) -> float:
    """The expected divergence of the means and slopes from their prior, whose location lies `shift` away.

    `root` is that of `LinearPosterior`, and `model` has the inverses of the mean precisions.
    """
    if model.is_independent:
        ratio = prior_sums[..., 0] * root**2
        return float(0.5 * (ratio - 1 - np.log(ratio) + prior_sums[..., 0] * shift**2 / model.covariances).sum())
    ratio = root @ prior_sums @ root.mT
    np.einsum("kpp->kp", ratio)[~root.any(axis=2)] = 1.0  # past a state's own lags, nothing is learned
    spread = (np.einsum("kpp", ratio) - ratio.shape[1] - np.linalg.slogdet(ratio)[1]).sum()
    distance = np.einsum("kdd->", np.linalg.solve(model.matrices, shift @ prior_sums @ shift.mT))
    return float(0.5 * (shift.shape[1] * spread + distance))


class ExpectedLikelihood(EmissionLikelihood):
    """Expected log-densities: those of `plain`, at the mean precision, less what the parameters' uncertainty costs.

    In that cost, a missing lag counts as lying at the centre.
    """

    def __init__(
        self,
        plain: EmissionLikelihood,
        data: Sequences,
        model: Linear,
        root: np.ndarray,
        gap: np.ndarray,
        centre: np.ndarray,
    ) -> None:
        self.plain, self.data, self.model = plain, data, model
        self.states, self.skip, self.width, self.cost = plain.states, plain.skip, plain.width, plain.cost
        _, self.targets, predictors = model.slopes.shape
        self.root, self.centre, self.has_gaps = root, centre[:predictors], bool(np.isnan(data.values.sum()))
        self.gap = gap - root**2 if model.is_independent else gap.reshape(self.states, -1).sum(axis=1)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.plain.log_densities(rows, out, space, fitting)
        values, rows = self.data.values, np.minimum(rows, self.data.n_rows - 1)  # idle slots may lie past the end
        # (steps, columns, lanes). What is the same in every row is worked out for one.
        seen = ~np.isnan(values[rows if self.has_gaps else rows[:1, :1]]).mT
        if self.model.is_independent:
            out += 0.5 * (self.gap @ seen)
            return
        rows = rows if self.skip else rows[:1, :1]
        lags = values[rows[:, :, None] + np.arange(-self.skip, 0)].reshape(*rows.shape, -1)
        predictors = np.nan_to_num(lags - self.centre).mT
        leverages = np.empty((len(rows), self.states, rows.shape[1]))
        for state, root in enumerate(self.root):
            whitened = root[:, : len(self.centre)] @ predictors + root[:, -1:]
            np.einsum("spl,spl->sl", whitened, whitened, out=leverages[:, state])
        out += 0.5 * (self.gap[:, None] - self.targets * leverages) * seen.any(axis=1, keepdims=True)

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        self.plain.load(rows, space)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.plain.accumulate(rows, weights, space, statistics)

    def finish(self, statistics: Statistics) -> Statistics:
        return self.plain.finish(statistics)
