"""Stickiness that the data has earned.

Real noise comes in bursts. The likeliest fit then spends a state on the bursts, and merges two regimes to pay for it.
A strong sticky prior prevents that, but it would spoil states that really are brief, and bias a model that is right.
"""

from dataclasses import replace

import numpy as np

from statewise.emissions import Autoregressive
from statewise.engine.rowwise import leading_rows
from statewise.learn.batch import Batch, Parameters
from statewise.learn.candidates import Candidate, CandidateFits
from statewise.learn.em import Run
from statewise.learn.problem import FitConfig, Problem
from statewise.learn.search import Outcome, run_final_em, solve
from statewise.priors import Prior, Rules

_MOST_SWITCHING = 2 / 3  # of the rate that chance gives; above it the states are taken to be brief by nature
_MOST_LOSS = 1 / 3  # of the log-likelihood that having several states gains over having one
_SIGNIFICANT = 3.5  # standard errors
_STAYS_PER_ROW = 100.0  # imagined; a switch then costs 5 nats and more beyond its own rarity, which a burst seldom pays


def sticky_stages(problem: Problem) -> tuple[Rules, Rules]:
    """The rules for finding states under the sticky prior, and for then fitting their transitions without it."""
    rules, emitted = problem.rules, frozenset(problem.neutral.emission.parameters)
    return replace(rules, prior=Prior(sticky=_STAYS_PER_ROW * rules.rows)), replace(rules, frozen=emitted)


def should_be_sticky(fits: CandidateFits, winner: Candidate) -> bool:
    """Whether the user left the stays open, the winner's states last, and a sticky fit costs little and shows bursts."""
    parameters = fits.fitted[winner].parameters
    if winner.states == 1 or fits.labels is not None or not _is_left_open(fits.training.request):
        return False
    batch = Batch(fits.data, parameters, None, fits.training.request.n_jobs)
    path = batch.path(parameters)[1]
    switches = np.delete(np.diff(path) != 0, fits.data.offsets[1:-1] - 1)
    shares = np.bincount(path) / len(path)
    by_chance = 1 - shares @ shares  # the rate of switching if rows were shuffled; rare spikes switch no less than that
    if not len(switches) or switches.mean() > _MOST_SWITCHING * by_chance:
        return False
    # The trial is milder than the fit, since the full prior would put bursts into the residuals of a right model.
    request = replace(fits.config_of(winner), prior=Prior(sticky=float(batch.rows)))
    sticky = fits.fit(request, fits.data, None, [parameters])[1].run.parameters
    pooled = fits.fit(fits.config_of(winner._replace(states=1)), fits.data, None, [])[1].run.parameters
    likeliest, steady, single = (
        batch.inference.score(*batch.bind(each)).sum() for each in (parameters, sticky, pooled)
    )
    return likeliest - steady < _MOST_LOSS * (likeliest - single) and _is_bursty(batch, sticky, fits.rng)


def _is_left_open(request: FitConfig) -> bool:
    """Whether the lags are to be chosen or steadiness was asked for, and nothing was said of the chain or the states."""
    chain, emission = request.chain, request.emission
    said = [chain.start, chain.transitions, chain.durations, chain.inputs, request.bounds]
    return (
        isinstance(emission, Autoregressive)
        and (emission.lags is None or request.steady)
        and not (emission.given() or request.frozen or np.ndim(emission.lags))
        and (request.stays is None or request.steady)
        and all(value is None for value in said)
        and all(value is None or value is True for value in vars(request.prior).values())
        and (str(chain.topology), chain.order, str(chain.substates)) == ("ergodic", 1, "1")
    )


def _is_bursty(batch: Batch, parameters: Parameters, rng: np.random.Generator) -> bool:
    """Along a path drawn from the posterior, a right model's residuals are independent and normal."""
    emission = parameters.emission
    assert isinstance(emission, Autoregressive)
    path, squares = batch.path(parameters, rng.random(batch.rows))[1], np.empty(batch.shown.values.shape)
    model, values = emission.linear(), batch.shown.values
    past = np.hstack([values[:, :0], *(np.roll(values, lag, axis=0) for lag in range(model.lags, 0, -1))])
    past[leading_rows(batch.data.offsets, model.lags)] = np.nan
    for state, variances in enumerate(model.variances):
        errors = values - model.intercepts[state] - past @ model.slopes[state].T
        squares[path == state] = errors[path == state] ** 2 / variances
    counts = np.maximum((~np.isnan(squares)).sum(axis=0), 1)
    second, fourth = np.nansum(squares, axis=0) / counts, np.nansum(squares**2, axis=0) / counts
    kurtosis = fourth / np.maximum(second, 0.5) ** 2 - 3  # a column that never varies must not count
    return bool(np.max(kurtosis * np.sqrt(counts / 24)) > _SIGNIFICANT)


def solve_sticky(problem: Problem, rng: np.random.Generator, hints: list[Parameters]) -> Outcome:
    """Search and fit in those two stages."""
    sticky, plain = sticky_stages(problem)
    outcome = solve(replace(problem, rules=sticky), rng, hints)
    outcome.run, outcome.record.sticky = Run(outcome.run.parameters), True
    return run_final_em(replace(problem, rules=plain), outcome)
