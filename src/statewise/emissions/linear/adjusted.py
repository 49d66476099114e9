"""Hamilton's autoregression, in which each row is measured from the mean of its own state.

Given the states of a row and of its lags (a run), that is a plain autoregression with an intercept for the run. So the
likelihood is that of one Gaussian for each run, and only the M-step and the gradient know that they share parameters.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from statewise.emissions.linear import m_step
from statewise.emissions.linear.gradient import linear_gradient
from statewise.emissions.linear.model import Linear
from statewise.engine import Statistics

_FLAT_CURVATURE = 1e-12  # relative; a unit root, or a state without rows, leaves a mean where it is


def run_codes(path: np.ndarray, states: int, lags: int) -> np.ndarray:
    """The number of each row's run, with the present state as the leading digit; -1 if the path has a -1 in it."""
    digits = np.array([np.roll(path, lag) for lag in range(lags + 1)])
    return np.where((digits >= 0).all(axis=0), states ** np.arange(lags, -1, -1) @ digits, -1)


class Runs:
    """`model` with the states' means in place of its intercepts, spread over the runs of states."""

    def __init__(self, model: Linear) -> None:
        self.model, self.states = model, len(model.slopes)
        self.runs = np.indices((self.states,) * (model.lags + 1)).reshape(model.lags + 1, -1).T[:, ::-1]  # oldest first
        self.present = self.runs[:, -1]
        self.levels = model.intercepts[self.runs].reshape(len(self.runs), -1)  # (runs, design) the mean of each cell
        slopes, split = model.slopes[self.present], model.slopes.shape[2]
        intercepts = self.levels[:, split:] - (slopes @ self.levels[:, :split, None])[..., 0]
        self.expanded = Linear(slopes, intercepts, model.covariances[self.present], model.kind, model.lags)

    def _by_state(self, by_run: np.ndarray) -> np.ndarray:
        return np.asarray(by_run.reshape(self.states, -1, *by_run.shape[1:]).sum(axis=1))

    @cached_property
    def _effects(self) -> np.ndarray:
        """(runs, columns, states × columns): how each run's intercepts move with the means."""
        count, columns = self.expanded.intercepts.shape
        weights = self.expanded.residual_weights(self.levels[0])[:, :, :-1].reshape(count, columns, -1, columns)
        return np.asarray(
            np.einsum("rdle,rlk->rdke", weights, np.eye(self.states)[self.runs]).reshape(count, columns, -1)
        )

    def gradient(self, statistics: Statistics, centre: np.ndarray) -> Linear:
        """The derivative in each entry of `model`."""
        found = linear_gradient(self.expanded, statistics, centre)
        slopes = found.slopes - found.intercepts[:, :, None] * self.levels[:, None, : found.slopes.shape[2]]
        means = np.einsum("rd,rdm->m", found.intercepts, self._effects).reshape(self.states, -1)
        return replace(
            found, slopes=self._by_state(slopes), intercepts=means, covariances=self._by_state(found.covariances)
        )

    def _best_means(self, moments: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Generalised least squares, for the present slopes and noise."""
        pull, effects = self.gradient({"moments": moments}, centre).intercepts.ravel(), self._effects
        weighted = moments[:, -1:, -1:] * np.linalg.inv(self.model.matrices)[self.present] @ effects
        gram = effects.reshape(-1, len(pull)).T @ weighted.reshape(-1, len(pull))
        units = np.sqrt(self.model.variances).ravel()
        step = units * np.linalg.lstsq(gram * np.outer(units, units), pull * units, _FLAT_CURVATURE)[0]
        return np.asarray(self.model.intercepts + step.reshape(self.states, -1))

    def maximise(self, statistics: Statistics, constraints: m_step.Constraints) -> Linear:
        """One cycle of ECM: the means, and then a regression of the deviations from them."""
        model, centre, prior = self.model, constraints.scale.centre, constraints.pseudo_data
        moments = statistics["moments"].copy()
        moments[(self.runs == self.present[:, None]).all(axis=1)] += prior.sums  # the prior's rows stay in one state
        means = self._best_means(moments, centre) if constraints.intercepts else model.intercepts
        shift = np.tile(np.eye(len(centre) + 1), (len(moments), 1, 1))
        shift[:, :-1, -1] = centre - means[self.runs].reshape(len(moments), -1)
        deviations = {
            "moments": self._by_state(shift @ moments @ shift.swapaxes(1, 2)),
            "rows": self._by_state(statistics["moments"][:, -1, -1]),
        }
        about_zero = replace(
            constraints,
            scale=replace(constraints.scale, centre=np.zeros(len(centre))),
            pseudo_data=replace(prior, sums=np.zeros(prior.sums.shape)),
            intercepts=False,
        )
        found = m_step.maximise(replace(model, intercepts=np.zeros(means.shape)), deviations, about_zero)
        return replace(found, intercepts=means)
