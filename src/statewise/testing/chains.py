"""The conformance suite for chains. The built-in ones pass it, and so should yours."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from statewise.chain import Chain, ChainArguments, build_chain
from statewise.data import Sequences
from statewise.emissions import Gaussian
from statewise.emissions.base import Inputs
from statewise.hmm import HMM
from statewise.storage import dumps
from statewise.stream.rows import cut
from statewise.testing.suite import (
    ROUNDING,
    close,
    problem_of,
    require,
    require_climbing,
    require_gradient,
    require_saved,
    run_checks,
)

_SPACING = 2.0  # between the states' means, in deviations: they overlap, so the chain matters
_ERRORS_ALLOWED = 6.0  # standard errors of a mean dwell time, whose distribution is skewed
_FEWEST_STAYS = 30  # for a standard error to be trusted


def check_chain(chain: Chain, *, rows: int = 2000, inputs: Inputs = None, random_state: int = 0) -> None:
    """Test a chain against the contract of `statewise.Chain`, on data that it simulates under Gaussian states.

    Parameters
    ----------
    chain : Chain
        With a value for every parameter, and `start` for at least two states.
    rows : int, default 2000
        How many rows to simulate.
    inputs : array or frame of shape (rows, inputs), optional
        The input columns, if the chain takes any. They become the first columns of the data.
    random_state : int, default 0
        Seeds the simulation.

    Raises
    ------
    AssertionError
        It names each part of the contract that the chain breaks.

    Examples
    --------
    >>> sw.testing.check_chain(sw.Chain(start=[0.5, 0.5], transitions=[[0.9, 0.1], [0.2, 0.8]]), rows=300)
    """
    is_complete = (chain.n_states or 0) > 1 and chain.given >= set(chain.parameters)
    require(is_complete, "give every parameter, for two states or more")
    run_checks(chain, _CHECKS, lambda: _Trial(chain, rows, inputs, random_state))


class _Trial:
    """A chain with one Gaussian for each of its emission's states, and rows that they drew."""

    def __init__(self, chain: Chain, rows: int, inputs: Inputs, seed: int) -> None:
        self.given, self.inputs, self.seed = chain, inputs, seed
        self.chain = build_chain(ChainArguments(chain=chain), chain.n_states or 0)
        means = _SPACING * np.arange(len(self.chain.owners))[:, None]
        self.emission = Gaussian("diag", means=means, covariances=np.ones(means.shape))
        x, self.path = self.model().sample(rows, seed, inputs=inputs)
        self.data = Sequences(x)
        if inputs is not None:
            drivers = Sequences(inputs)
            self.data = Sequences(
                np.hstack([drivers.values, x]), columns=drivers.columns and [*drivers.columns, "emitted"]
            )

    def model(self, **options: Any) -> HMM:
        return HMM(emission=self.emission, chain=self.given, **options)

    def fitted(self, steps: int, frozen: Sequence[str] = (), **options: Any) -> HMM:
        """After so many steps of EM on the chain alone."""
        return self.model(max_iter=steps, tol=0, frozen=[*frozen, "means", "covariances"], **options).fit(self.data)


def _probabilities_sum_to_one(trial: _Trial) -> None:
    graph = trial.chain.graph()
    leaving = graph.weights.sum(axis=1) if graph.source is None else np.bincount(graph.source, graph.weights)
    require(np.allclose(graph.start.sum(), 1), "the graph's start does not sum to 1")
    require(np.allclose(leaving, 1), "the graph's weights out of some state do not sum to 1")


def _samples_match_the_chain(trial: _Trial) -> None:
    model, path = trial.model(), trial.path
    again = model.sample(len(path), trial.seed, inputs=trial.inputs)[1]
    require(np.array_equal(again, path), "sample must draw from the generator that it is given")
    model.decode(trial.data, path)  # refuses a path that the graph rules out
    if trial.chain.takes_inputs or (trial.chain.has_geometric_dwell and not trial.chain.graph().is_matrix):
        return  # `mean_stays` then describes a typical row, or a first-order summary
    begins = np.flatnonzero(np.diff(path)) + 1
    for state, mean in enumerate(trial.chain.mean_stays()):
        if len(stays := np.diff(begins)[path[begins[:-1]] == state]) >= _FEWEST_STAYS:
            is_near = abs(stays.mean() - mean) <= _ERRORS_ALLOWED * stays.std() / np.sqrt(len(stays)) + ROUNDING
            require(is_near, f"mean_stays gives {mean:.3g} rows for state {state}, and its samples {stays.mean():.3g}")


def _em_never_loses(trial: _Trial) -> None:
    require_climbing(trial.model(frozen=["means", "covariances"]), trial.data)


def _each_parameter_is_learned_unless_frozen(trial: _Trial) -> None:
    names, counts, score = trial.chain.learned, trial.chain.parameter_counts(), trial.model().score(trial.data)
    require(counts.keys() == set(names), "parameter_counts must have an entry for each of parameters")
    require(close(trial.fitted(2, names, prior=None).score(trial.data), score), "a frozen parameter has changed")
    for name in filter(counts.get, names):
        alone = trial.fitted(2, [other for other in names if other != name], prior=None)
        require(alone.score(trial.data) > score + ROUNDING, f"maximise does not improve {name}")


def _gradient_matches_finite_differences(trial: _Trial) -> None:
    require_gradient(problem_of(trial.model(), trial.data), "chain", np.random.default_rng(trial.seed))


def _methods_return_copies(trial: _Trial) -> None:
    problem = problem_of(trial.model(), trial.data)
    chain, rules = problem.neutral.chain, problem.rules
    before = dumps(chain)
    chain.maximise(problem.batch.e_step(problem.neutral, rules).counts, rules)
    chain.seeded(chain.owners.searchsorted(trial.path), trial.data.offsets, rules).checked()
    require(dumps(chain) == before, "the chain changed in place; use dataclasses.replace")


def _reordering_states(trial: _Trial) -> None:
    if trial.chain.is_symmetric:
        model, order = trial.model(), np.roll(np.arange(len(trial.chain.start)), 1)
        other = copy.copy(model)
        other.chain_, other.emission_ = model.view().parameters.take_states(order)
        found, expected = other.predict_proba(trial.data), model.predict_proba(trial.data)[:, order]
        require(close(found, expected), "take_states must reorder every parameter that has an axis of states")


def _streaming(trial: _Trial) -> None:
    model, data = trial.model(), trial.data
    stream, halves = model.stream(), (cut(data, 0, data.n_rows // 2), cut(data, data.n_rows // 2))
    found = np.concatenate([stream.update_many(half).probabilities for half in halves])
    require(close(found, model.filter(data)), "a stream and filter disagree")


def _saving(trial: _Trial) -> None:
    require_saved(trial.model(), trial.data)
    require_saved(trial.fitted(1), trial.data)


_CHECKS = (
    _probabilities_sum_to_one,
    _samples_match_the_chain,
    _em_never_loses,
    _each_parameter_is_learned_unless_frozen,
    _gradient_matches_finite_differences,
    _methods_return_copies,
    _reordering_states,
    _streaming,
    _saving,
)
