"""How unexpected each row is, as a whole and sensor by sensor."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from statewise.data import Sequences
from statewise.emissions import Autoregressive, HasSymbols
from statewise.engine.rowwise import log_densities
from statewise.errors import InputError
from statewise.health.monitor import kernels
from statewise.health.monitor.tracks import precision_of
from statewise.hmm import HMM
from statewise.prepare import Difference
from statewise.priors import Prior
from statewise.storage import Stored
from statewise.stream import Tracker
from statewise.validation import Shapes

_RIDGE = 10.0  # imagined rows that pull the coefficients to zero
_KEPT_PRECISION = 0.25  # a residual is skipped when gaps elsewhere more than double its deviation
_CHUNK_CELLS = 2**22  # bounds the working memory of the solves for missing values
_LARGEST_SURPRISE = 1e12  # nats; stands for an impossible row
_NO_EVIDENCE = 1e-12  # nats; a row without evidence scores 0 only up to rounding


@dataclass(eq=False)
class Forecaster(Stored, tag="Forecaster"):
    """A one-state autoregression of the modelled sensors on the row before."""

    slopes: np.ndarray
    intercepts: np.ndarray
    precision: np.ndarray  # of its residuals

    @classmethod
    def learn(cls, data: Sequences) -> Self:
        """Fit to standardised rows without gaps."""
        if not data.values.shape[1]:
            return cls(np.empty((0, 0)), np.empty(0), np.empty((0, 0)))
        emission: Any = HMM(1, Autoregressive(1), prior=Prior(ridge=_RIDGE), n_init=1, max_iter=1).fit(data).emission_
        slopes, intercepts = emission.coefficients[0, 0], emission.intercepts[0]
        residuals = data.values[1:] - intercepts - data.values[:-1] @ slopes.T
        return cls(slopes, intercepts, precision_of(np.delete(residuals, data.offsets[1:-1] - 1, axis=0)))

    def surprises(self, inputs: np.ndarray, before: np.ndarray, stale: np.ndarray) -> np.ndarray:
        """(rows, 1 + sensors): minus the log-likelihood up to a constant, then each residual given the others.

        Stale sensors are integrated out, and each is charged the half nat that it costs on average, so that a gap
        neither raises nor lowers the expected score.
        """
        precision, residuals = self.precision, inputs - self.intercepts - np.nan_to_num(before) @ self.slopes.T
        residuals[stale] = 0
        pull, sharpness = residuals @ precision, np.tile(np.diag(precision), (len(inputs), 1))
        surprise, counts = ((pull * residuals).sum(axis=1) - np.linalg.slogdet(precision)[1]) / 2, stale.sum(axis=1)
        for count in np.unique(counts[(counts > 0) & (counts < len(precision))]):
            group = np.flatnonzero(counts == count)
            for rows in np.array_split(group, 1 + len(group) * count * len(precision) // _CHUNK_CELLS):
                gaps = np.nonzero(stale[rows])[1].reshape(-1, count)
                inverse = np.linalg.inv(precision[gaps[:, :, None], gaps[:, None, :]])
                weights, gap_pull = inverse @ precision[gaps], np.take_along_axis(pull[rows], gaps, axis=1)
                surprise[rows] += (count - np.einsum("ng,ngh,nh->n", gap_pull, inverse, gap_pull)) / 2
                pull[rows] -= np.einsum("ng,ngm->nm", gap_pull, weights)
                sharpness[rows] -= (precision[gaps] * weights).sum(axis=1)
        surprise[counts == len(precision)] = np.nan
        # A sensor that has lost its closest partner is no longer the quantity that was calibrated.
        unknown = stale | (sharpness < _KEPT_PRECISION * np.diag(precision))
        return np.column_stack([surprise, pull / np.sqrt(np.where(unknown, np.nan, sharpness))])

    def _check_restored(self) -> None:
        if len(self.intercepts):
            shapes = Shapes()
            shapes.check("intercepts", self.intercepts, "sensors")
            shapes.check("slopes", self.slopes, "sensors", "sensors")
            if np.linalg.eigvalsh(shapes.check("precision", self.precision, "sensors", "sensors"))[0] <= 0:
                raise InputError("the monitor's precision is not positive definite")


def fit_model(template: HMM, data: Sequences) -> HMM:
    """A fitted copy of the user's model. A new symbol must raise an alarm rather than an error."""
    model: HMM = clone(template)
    if isinstance(model.emission, HasSymbols) and not model.emission.given():
        model.set_params(emission=model.emission.allowing_unseen())
    return model.fit(data)


def refit_model(fitted: HMM, data: Sequences) -> HMM:
    """The same states, lags and optimum, learned from other rows."""
    model: HMM = clone(fitted).set_params(states=fitted.states_, emission=fitted.emission_, n_init=1)
    return model.fit(data)


def row_likelihoods(tracker: Tracker, rows: Sequences, slots: np.ndarray, viterbi: bool) -> np.ndarray:
    """What each row adds to the log-likelihood of all paths, or of the best one."""
    if not viterbi:
        return tracker.advance(rows, slots).scores
    with tracker.chunk(rows, slots) as chunk:
        graph, evidence = chunk.bind()
        if graph.varying is not None:
            raise InputError("the Viterbi likelihood cannot be used with transitions that depend on inputs")
        densities = np.ascontiguousarray(log_densities(evidence, chunk.offsets)[chunk.places])
        places, sources, targets = graph.edges
        order = np.argsort(targets < len(graph.start), kind="stable")
        moves = sources[order], targets[order], np.log(graph.weights.ravel()[places[order]])
        messages, nodes, gains = (
            tracker.memory.messages,
            np.empty(len(graph.start) + graph.junctions),
            np.empty(len(slots)),
        )
        kernels.best_path_gains(densities, slots, messages, graph.shown, moves, nodes, gains)
        chunk.commit(messages[chunk.machines])
        return gains


def model_surprises(likelihoods: np.ndarray, streaks: np.ndarray, model: HMM) -> np.ndarray:
    """NaN for a row that carries no evidence, or less than was calibrated because it needs a missing cell."""
    reach = model.emission_.history + sum(step.memory for step in model.steps_ if isinstance(step, Difference))
    partial = (np.abs(likelihoods) < _NO_EVIDENCE) | (streaks.min(axis=1) <= reach)
    return np.where(partial, np.nan, np.minimum(-likelihoods, _LARGEST_SURPRISE))
