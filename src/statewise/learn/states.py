"""What can be said of fitted states: their use, whether they have degenerated, and their standard order."""

from dataclasses import fields
from numbers import Real

import numpy as np

from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.scale import RELATIVE_FLOOR
from statewise.engine import Expectation, Graph
from statewise.learn.batch import Parameters
from statewise.learn.problem import Problem
from statewise.priors import Prior, Rules

EMPTY_ROWS = 0.5  # a state that is expected to explain fewer rows is empty
_AXES_IN_ONE_STATE = {"symbols": 1, "means": 1, "coefficients": 3}
_TIED = 1e-6  # of a profile's size; states that differ by less are ordered by the next column


def expected_rows(graph: Graph, expected: Expectation, states: int) -> np.ndarray | None:
    """How many rows each of the emission's states explains; None if the E-step's counts do not show it."""
    moves = expected.counts.get("moves")
    if moves is None or graph.varying is not None or moves.shape != graph.weights.shape:
        return None
    nodes = len(graph.start)
    arrivals = moves.sum(axis=0) if graph.target is None else np.bincount(graph.target, moves, nodes)[:nodes]
    return np.bincount(graph.shown, expected.counts["start"] + arrivals, states)


def collapsed(parameters: Parameters, rules: Rules) -> np.ndarray:
    """Which of the emission's states have shrunk to the variance floor in a column where others have not."""
    emission, states = parameters.emission, len(parameters.chain.owners)
    if not isinstance(emission, LinearEmission) or emission.min_variance is not None or "covariances" in rules.frozen:
        return np.zeros(states, bool)
    variances = emission.linear().variances
    floored = variances <= 2 * RELATIVE_FLOOR * emission.scale_and_floor(rules)[0].unit[-variances.shape[1] :]
    return np.asarray((floored & ~floored.all(axis=0)).reshape(states, -1).any(axis=1))


def tells_states_apart(prior: Prior) -> bool:
    """Whether some setting has an axis of states."""
    if prior.towards is not None and prior.other_emission.n_states != 1:
        return True
    settings = (field.name for field in fields(prior) if field.name != "towards")
    return any(np.ndim(getattr(prior, name)) > _AXES_IN_ONE_STATE.get(name, 0) for name in settings)


def are_interchangeable(problem: Problem) -> bool:
    """Whether nothing that the user said tells one state from another."""
    request = problem.request
    return (
        not (request.named or request.bounds is not None or problem.batch.labels is not None)
        and not request.chain.given - ({"start"} if problem.neutral.chain.stationary else set())
        and not request.emission.given().keys() - set(request.emission.shared)
        and not tells_states_apart(request.prior)
        and all(value is None or isinstance(value, Real | str) for value in (request.stays, request.chain.substates))
        and np.ndim(getattr(request.emission, "lags", 0)) == 0
        and np.ndim(request.chain.durations) == 0
        and problem.neutral.chain.is_symmetric
    )


def standard_order(parameters: Parameters) -> np.ndarray:
    """The named states by the first column of the emission's profile, ascending; later columns settle ties."""
    profile, owners = list(parameters.emission.profile().values()), parameters.chain.owners
    table = np.nan_to_num(np.hstack([np.zeros((len(owners), 1)), *profile]))
    members = owners == np.arange(owners.max() + 1)[:, None]
    table = members @ table / members.sum(axis=1, keepdims=True)
    spans = np.ptp(table, axis=0)
    varies = spans > 1e-12 * np.abs(table).max(axis=0)
    keys = np.round((table - table.min(axis=0)) / np.where(varies, spans, np.inf) / _TIED)
    return np.lexsort(keys.T[::-1])
