"""The likelihood of each row under an `HMM` that the user gave."""

import numpy as np
from sklearn.base import clone

from statewise.data import Sequences
from statewise.emissions import HasSymbols
from statewise.engine.rowwise import log_densities
from statewise.errors import InputError
from statewise.health.monitor import kernels
from statewise.hmm import HMM
from statewise.prepare import Difference
from statewise.stream import Tracker

_LARGEST_SURPRISE = 1e12  # nats; stands for an impossible row
_NO_EVIDENCE = 1e-12  # nats; a row without evidence scores 0 only up to rounding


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
