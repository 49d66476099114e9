"""Fitting under a sticky prior, and the decision to do so.

Real noise comes in bursts. The likeliest fit then spends a state on the bursts, and merges two regimes to afford it.
A strong prior on self-transitions prevents that: it adds 0.04 to 0.4 of accuracy on two bee dances and two motion
captures. But it would spoil states that really are brief, and bias a model that is right, so both are tested for.
"""

from dataclasses import replace

import numpy as np

from statewise.emissions import HasLinearGaussian
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Run, Stopping, run_em
from statewise.learn.candidates import Candidate, CandidateFits, Solver
from statewise.learn.problem import FitConfig, Problem
from statewise.learn.search import Outcome, run_final_em
from statewise.priors import Prior
from statewise.validation import is_automatic

_MOST_SWITCHING = 2 / 3  # of the rate in shuffled rows; above it the states are taken to be brief by nature
_SIGNIFICANT = 3.5  # standard errors of the residuals' kurtosis
_QUICK = Stopping(12, 5e-4)  # for runs on a sample
_LOOSER = 10  # times the default tolerance: the result is no optimum of the likelihood, so its last digits mean nothing
_PSEUDO_COUNTS = 100.0  # self-transitions per row; a switch then costs 5 nats more, which a burst seldom gains


def sticky_stages(problem: Problem) -> tuple[Problem, Problem]:
    """The problems of finding the states under the sticky prior, and of then fitting their transitions without it."""
    rules, emitted, stopping = problem.rules, frozenset(problem.neutral.emission.parameters), problem.config.stopping
    if stopping.loosens:
        problem = replace(
            problem, config=replace(problem.config, stopping=replace(stopping, tol=_LOOSER * stopping.tol))
        )
    sticky = replace(rules, prior=Prior(sticky=_PSEUDO_COUNTS * rules.rows))
    return replace(problem, rules=sticky), replace(problem, rules=replace(rules, frozen=emitted))


def solve_sticky(solve: Solver, problem: Problem, rng: np.random.Generator, hints: list[Parameters]) -> Outcome:
    """Search and fit in the two `sticky_stages`."""
    sticky, plain = sticky_stages(problem)
    outcome = solve(sticky, rng, hints)
    parameters = outcome.run.parameters
    if outcome.sample is not None and outcome.sample.rows < problem.batch.rows and problem.config.stopping.max_iter:
        parameters = run_em(outcome.sample, Run(parameters), plain.rules, _QUICK).parameters  # most of the way
    outcome.run, outcome.record.sticky = Run(parameters), True
    return run_final_em(plain, outcome)


def should_be_sticky(fits: CandidateFits, best: Candidate) -> bool:
    """Whether the user left the dwell times open, the best candidate's states last, and its noise has heavy tails."""
    parameters = fits.fitted[best].parameters
    if best.states == 1 or fits.labels is not None or not _is_left_open(fits.training.config):
        return False
    batch = Batch(fits.data, parameters, None, fits.training.config.n_jobs)
    path = batch.path(parameters)[1]
    switches = np.delete(np.diff(path) != 0, fits.data.offsets[1:-1] - 1)
    shares = np.bincount(path) / len(path)
    if not len(switches) or switches.mean() > _MOST_SWITCHING * (1 - shares @ shares):
        return False
    # One pseudo-count per row: the full prior would put heavy tails into the residuals of a right model too.
    problem = fits.fitted[best].problem
    rules = replace(problem.rules, prior=Prior(sticky=float(batch.rows)))
    return _has_heavy_tails(batch, run_em(problem.batch, Run(parameters), rules, _QUICK).parameters, fits.rng)


def _is_left_open(config: FitConfig) -> bool:
    """Whether the lags are to be chosen or `stays` is "auto", and nothing was said of the chain or the states."""
    chain, emission = config.chain, config.emission
    return (
        isinstance(emission, HasLinearGaussian)
        and "coefficients" in emission.parameters
        and (is_automatic(config.stays) or (config.stays is None and "lags" in emission.open_choices))
        and not (
            emission.given()
            or emission.has_state_settings
            or config.frozen | config.shared
            or chain.given
            or chain.kind
        )
        and config.bounds is None
        and all(value is None or value is True for value in vars(config.prior).values())
        and str(chain.topology) == "ergodic"
    )


def _has_heavy_tails(batch: Batch, parameters: Parameters, rng: np.random.Generator) -> bool:
    """Tests the kurtosis of the residuals along a path drawn from the posterior: a right model's are normal."""
    assert isinstance(parameters.emission, HasLinearGaussian)
    model = parameters.emission.linear_gaussian()
    path, squares = batch.path(parameters, rng.random(batch.rows))[1], np.empty(batch.shown.values.shape)
    for state, errors in enumerate(model.errors(batch.shown)):
        squares[path == state] = errors[path == state] ** 2 / model.variances[state]
    counts = np.maximum((~np.isnan(squares)).sum(axis=0), 1)
    second, fourth = np.nansum(squares, axis=0) / counts, np.nansum(squares**2, axis=0) / counts
    kurtosis = fourth / np.maximum(second, 0.5) ** 2 - 3  # a column that never varies must not count
    return bool(np.max(kurtosis * np.sqrt(counts / 24)) > _SIGNIFICANT)
