"""The conformance suite for emissions. The built-in ones pass it, and so should yours."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import kstest

from statewise.data import Sequences, as_sequences
from statewise.emissions import Emission, HasResiduals
from statewise.emissions.base import Inputs
from statewise.emissions.columns import sample_rows
from statewise.emissions.linear.adjusted import run_codes
from statewise.engine import Statistics, add_statistics, log_densities, tally
from statewise.hmm import HMM
from statewise.priors.declaration import HasGradient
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

_ERRORS_ALLOWED = 5.0  # standard errors: a sound emission fails about once in a million checks
_UNLIKELY = 1e-6  # the same as a p-value


def check_emission(emission: Emission, *, rows: int = 2000, inputs: Inputs = None, random_state: int = 0) -> None:
    """Raise an `AssertionError` that names each part of the contract which the emission breaks.

    Give it every parameter, for at least two states that differ yet overlap; the checks run on its own samples. An error
    in the density that is the same for every state cannot be seen.

    Parameters
    ----------
    emission : Emission
        The one to check.
    rows : int
        How many rows to simulate.
    inputs : array or frame of shape (rows, inputs), optional
        Input columns, if the emission needs them to sample.
    random_state : int
        Seeds the simulation.

    Examples
    --------
    >>> sw.testing.check_emission(sw.Poisson([[1.0], [3.0]]), rows=500)
    """
    checked = emission.checked()
    require(checked.is_complete and (checked.n_states or 0) > 1, "give every parameter, for at least two states")
    run_checks(emission, _CHECKS, lambda: _Trial(checked, rows, inputs, random_state))


class _Trial:
    """An emission, and rows that it drew for independent, equally likely states."""

    def __init__(self, emission: Emission, rows: int, inputs: Any, seed: int) -> None:
        self.before = copy.deepcopy(emission.given())
        self.emission = emission.replace(**copy.deepcopy(self.before))
        self.states, self.inputs, self.seed = emission.n_states or 0, inputs, seed
        self.path = np.random.default_rng(seed).integers(self.states, size=rows)
        self.runs = run_codes(self.path, self.states, emission.state_history)  # the states, if none before matters
        self.run_shape = (self.states,) * (emission.state_history + 1)
        self.x = self.sample()
        require(len(self.x) == rows, f"sample gave {len(self.x)} rows for a path of {rows}")
        self.data = as_sequences(self.x)

    def sample(self) -> np.ndarray:
        return np.asarray(sample_rows(self.emission, self.path, np.random.default_rng(self.seed + 1), self.inputs))

    def densities(self, emission: Emission | None = None, data: Sequences | None = None) -> np.ndarray:
        emission, data = emission or self.emission, data or self.data
        return log_densities(emission.bind(emission.encode(data)), data.offsets)

    def model(self, **options: Any) -> HMM:
        even = np.full(self.states, 1 / self.states)
        return HMM(emission=self.emission, start=even, transitions=(even + np.eye(self.states)) / 2, **options)

    def with_gaps(self) -> Sequences:
        """Every seventh row is missing."""
        values = self.data.values.copy()
        values[3::7] = np.nan
        return Sequences.stacked(values, levels=self.data.levels)


def _same(found: dict[str, Any], expected: dict[str, Any], agree: Callable[..., bool] = np.array_equal) -> bool:
    return found.keys() == expected.keys() and all(agree(found[name], expected[name]) for name in found)


def _seeded_samples(trial: _Trial) -> None:
    require(np.array_equal(trial.sample(), trial.x), "sample must draw from the generator that it is given")


def _densities_match_samples(trial: _Trial) -> None:
    """If they do, Bayes' rule is calibrated: its errors have mean zero, however sure it was."""
    table = trial.densities().reshape(len(trial.path), trial.states, -1)
    given_past = table[np.arange(len(table)), :, trial.runs % table.shape[2]]
    densities, path = given_past[trial.emission.history :], trial.path[trial.emission.history :]
    require(np.isfinite(densities[np.arange(len(path)), path]).all(), "a state's own sample has a density of 0")
    probabilities = softmax(densities, axis=1)
    require(np.ptp(probabilities) > ROUNDING, "every state gives the same density")
    for weights in (1.0, probabilities - 1 / trial.states):
        error = (weights * (np.eye(trial.states)[path] - probabilities)).sum(axis=0)
        spread = np.sqrt(
            (weights**2 * probabilities * (1 - probabilities)).sum(axis=0) + 1
        )  # the 1 allows for rare events
        worst = np.abs(error / spread).max()
        require(worst < _ERRORS_ALLOWED, f"log_density and sample disagree by {worst:.0f} standard errors")


def _rows_stand_alone(trial: _Trial) -> None:
    history, whole = trial.emission.history, trial.densities()
    for begin, size in ((0, len(whole) // 3), (len(whole) // 2, history + 1)):
        part = Sequences.stacked(trial.data.values[begin : begin + size], levels=trial.data.levels)
        found = trial.densities(data=part)[history:]
        require(close(found, whole[begin + history : begin + size]), "a row's density depends on the rest of its block")


def _missing_rows(trial: _Trial) -> None:
    densities = trial.densities(data=trial.with_gaps())
    require(np.allclose(densities[3::7], 0.0), "a missing row must not be scored")
    require(np.isfinite(trial.model().score(trial.with_gaps())), "data with missing rows has no finite score")


def _statistics_add_up(trial: _Trial) -> None:
    problem, weights = problem_of(trial.model(prior=None), trial.data), np.eye(math.prod(trial.run_shape))
    likelihood = trial.emission.bind(problem.batch.encoded, problem.rules)
    whole = tally(likelihood, trial.data.offsets, trial.runs, weights)
    early, shared = np.arange(len(trial.path)) < len(trial.path) // 3, Statistics()
    for rows, share in ((early, 1.0), (~early, 0.25), (~early, 0.75)):
        add_statistics(shared, tally(likelihood, trial.data.offsets, np.where(rows, trial.runs, -1), share * weights))
    require(_same(shared, whole, close), "statistics must be sums over rows, in proportion to the weights")


def _methods_return_copies(trial: _Trial) -> None:
    emission, problem = trial.emission, problem_of(trial.model(), trial.data)
    emission.updated(
        problem.batch.e_step(problem.neutral._replace(emission=emission), problem.rules).statistics, problem.rules
    )
    emission.initial(trial.data, trial.states, problem.rules)
    emission.take_states(np.arange(trial.states)[::-1])
    require(_same(emission.given(), trial.before), "the parameters changed in place; use self.replace")


def _learning_from_labels(trial: _Trial) -> None:
    """A maximum of the likelihood is at least as likely as the truth."""
    problem, rows = problem_of(trial.model(prior=None), trial.data), np.arange(len(trial.path))
    encoded, rules, offsets = problem.batch.encoded, problem.rules, trial.data.offsets
    fitted = trial.emission.initial(trial.data, trial.states, rules).checked()
    require(fitted.is_complete and fitted.n_states == trial.states, "initial must give every parameter for every state")
    learned = trial.emission.parameter_counts()
    fitted = fitted.replace(**{key: value for key, value in trial.before.items() if key.split(".")[-1] not in learned})
    fitted = fitted.seeded(encoded, offsets, trial.path, rules, np.random.default_rng(trial.seed))
    weights = np.eye(math.prod(trial.run_shape))
    for _ in range(20):
        fitted = fitted.updated(tally(fitted.bind(encoded, rules), offsets, trial.runs, weights), rules)
    found, true = (
        log_densities(each.bind(encoded, rules), offsets)[rows, trial.runs].sum()
        for each in (fitted.checked(), trial.emission)
    )
    slack = _ERRORS_ALLOWED + np.sqrt(len(rows)) / 4  # for an emission that takes many small steps, or keeps a floor
    require(found > true - slack, f"maximise ends {true - found:,.1f} nats below the true parameters")


def _steps_climb(trial: _Trial) -> None:
    require_climbing(trial.model(), trial.data)


def _gradient(trial: _Trial) -> None:
    """Along a random direction in each parameter, on rows with missing cells too."""
    if isinstance(trial.emission, HasGradient):
        rng = np.random.default_rng(trial.seed)
        values = np.where(rng.random(trial.data.values.shape) < 0.1, np.nan, trial.data.values)
        for data in (trial.data, Sequences.stacked(values, levels=trial.data.levels)):
            require_gradient(problem_of(trial.model(prior=None), data), "emission", rng)


def _residuals(trial: _Trial) -> None:
    """Given the true states, they are standard normal."""
    if isinstance(emission := trial.emission, HasResiduals):
        pseudo = emission.residuals(trial.data, np.eye(math.prod(trial.run_shape))[trial.runs], 1).pseudo
        require(pseudo.shape == trial.data.values.shape, f"they have the shape {pseudo.shape}, unlike the data")
        for column in pseudo.T[~np.isnan(pseudo).all(axis=0)]:
            require(kstest(column[~np.isnan(column)], "norm").pvalue > _UNLIKELY, "they are not standard normal")


def _frozen_parameters(trial: _Trial) -> None:
    for name in trial.emission.parameters:
        fitted = trial.model(frozen=name, max_iter=2).fit(trial.data).emission_.given()
        kept = (np.array_equal(value, trial.before[key]) for key, value in fitted.items() if key.split(".")[-1] == name)
        require(all(kept), f"{name} changed although it was frozen")


def _reordering_states(trial: _Trial) -> None:
    order = np.roll(np.arange(trial.states), 1)
    found = trial.densities(trial.emission.take_states(order))
    runs = np.arange(found.shape[1]).reshape(trial.run_shape)[np.ix_(*[order] * len(trial.run_shape))].ravel()
    require(close(found, trial.densities()[:, runs]), "a parameter has no first axis of states; list it in shared")
    require(
        all(len(value) == trial.states for value in trial.emission.profile().values()), "profile needs a row a state"
    )


def _saving(trial: _Trial) -> None:
    require_saved(trial.model(), trial.data)


_CHECKS = (
    _seeded_samples,
    _densities_match_samples,
    _rows_stand_alone,
    _missing_rows,
    _statistics_add_up,
    _methods_return_copies,
    _learning_from_labels,
    _steps_climb,
    _gradient,
    _residuals,
    _frozen_parameters,
    _reordering_states,
    _saving,
)
