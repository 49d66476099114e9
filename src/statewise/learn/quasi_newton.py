"""The end of a fit in which EM has no exact M-step, or crawls: L-BFGS-B on the exact gradient."""

from dataclasses import replace

import numpy as np

from statewise.chain.transitions import transition_range
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.learn.batch import Parameters
from statewise.learn.baum_welch import CAPPED, CONVERGED, LABELLED, Run, Source
from statewise.learn.constraints import has_constraints
from statewise.learn.coordinates import Coordinates
from statewise.learn.gradient import LogLikelihood, differences
from statewise.learn.problem import Problem
from statewise.learn.search import Outcome
from statewise.priors import Rules

_MOST_COORDINATES = 200  # scaling them takes an E-step each; constrained fits are finished whatever their size
_SMALL_DATA = 10_000  # rows, up to which plain maximum likelihood is always finished: its digits get published
_CRAWLING = 100  # EM steps, after which finishing costs less than EM already has
_MOST_STEPS = 300
_MEMORY = 40  # steps that L-BFGS remembers; an E-step costs far more than using them
_FLAT = 1e-4  # a gradient, in standard errors, at which about 1e-8 nats remain
_COLLINEAR = 1e-10  # the least eigenvalue of a correlation matrix that differences can resolve
_LEAST_CURVATURE = 1e-2  # in a coordinate's own scale, so that one that hardly matters does not leap


def needs_finish(parameters: Parameters, rules: Rules) -> bool:
    """Whether EM alone would not reach the optimum."""
    return has_constraints(rules) or any(getattr(part, "crawls", False) for part in parameters)


def _left_to_em(parameters: Parameters, rules: Rules) -> set[str]:
    """The parameters that have limits or kinks which only their M-steps know of."""
    names = {"coefficients", "lag_coefficients"} if np.any(rules.prior.lasso) else set()
    if rules.bounds is not None and rules.bounds.deviations is not None:
        names.add("covariances")
    if transition_range(parameters.chain.can_move, rules) is not None:
        names.add("transitions")
    return names


def finish(problem: Problem, outcome: Outcome) -> None:
    """Take the fit the rest of the way to its optimum, in place, if EM is likely to have stopped short of it."""
    run, rules, stopping = outcome.run, problem.rules, problem.config.stopping
    is_cut_short = run.reason == CAPPED and len(run.history) < _CRAWLING
    if is_cut_short or not stopping.tol or outcome.record.sticky:
        return
    is_needed = needs_finish(run.parameters, rules)
    is_exacting = not rules.prior.weak and rules.rows <= _SMALL_DATA and run.reason != LABELLED
    is_worthwhile = stopping.loosens and (is_exacting or len(run.history) >= _CRAWLING)
    if is_needed or (is_worthwhile and run.parameters.count(rules.frozen) <= _MOST_COORDINATES):
        with single_threaded_blas():
            outcome.record.quasi_newton_steps = climb(problem.source or problem.batch, run, rules, is_needed)


def climb(source: Source, run: Run, rules: Rules, is_needed: bool = True) -> int:
    """Maximise the log-likelihood plus the log prior from `run`, in place, and return the number of steps.

    Unless it `is_needed`, a model without exact gradients is left alone: its M-step may keep to limits of its own.
    """
    from scipy.optimize import minimize

    likelihood = LogLikelihood(
        source, run.parameters, replace(rules, frozen=rules.frozen | _left_to_em(run.parameters, rules))
    )
    coordinates, origin = likelihood.coordinates, np.zeros(likelihood.coordinates.size)
    places = range(coordinates.size)

    def log_prior(point: np.ndarray) -> float:
        return coordinates.at(point).log_prior(rules)

    value, gradient = likelihood.with_gradient(origin)
    if not coordinates.size or not (likelihood.is_exact or is_needed):
        return 0
    with_prior = np.flatnonzero(differences(log_prior, origin, likelihood.steps, places))
    start, basis = value + log_prior(origin), _basis(likelihood.curvature(gradient), coordinates)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        point = basis @ scaled
        try:
            with np.errstate(all="ignore"):
                value, gradient = likelihood.with_gradient(point)
                gradient[with_prior] += differences(log_prior, point, likelihood.steps, with_prior)
                value += log_prior(point)
        except (InputError, np.linalg.LinAlgError):
            value = -np.inf
        if np.isfinite(value) and np.isfinite(gradient).all():
            return start - value, -gradient @ basis
        return 1 + scaled @ scaled, 2 * scaled  # worse than the start, and sloping back to it

    options = {"maxiter": _MOST_STEPS, "maxcor": _MEMORY, "gtol": _FLAT, "ftol": 1e-15 * (1 + abs(start))}
    limits = (coordinates.limits / np.diag(basis)).T
    found = minimize(loss, origin, jac=True, method="L-BFGS-B", bounds=limits, options=options)
    try:
        chain, emission = coordinates.at(basis @ found.x)
        parameters = Parameters(chain.checked(), emission.checked())
    except InputError:  # the optimum breaks a rule of the model, such as stability, which EM has kept
        return 0
    if not found.fun < 0:
        return 0
    run.parameters, run.expected = parameters, source.e_step(parameters, rules)
    run.reason = CONVERGED if found.nit < _MOST_STEPS else run.reason
    return int(found.nit)


def _basis(curvature: np.ndarray, coordinates: Coordinates) -> np.ndarray:
    """Columns that are each a step of about one standard error.

    Coordinates without limits are decorrelated too: an intercept and the slope of an input far from zero form a ridge.
    """
    own = np.abs(np.diag(curvature))
    units = np.maximum(own, _LEAST_CURVATURE / coordinates.sizes**2) ** -0.5
    is_open = np.isinf(coordinates.limits).all(axis=0) & (own * units**2 > 0.5)
    basis, block = np.diag(units), np.ix_(is_open, is_open)
    values, vectors = np.linalg.eigh((curvature * np.outer(units, units))[block])
    basis[block] = units[is_open, None] * (vectors / np.sqrt(np.maximum(np.abs(values), _COLLINEAR))) @ vectors.T
    return basis
