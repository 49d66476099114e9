"""Fitted states: how many rows each explains, whether it has collapsed, and their standard order."""

from dataclasses import fields
from numbers import Real

import numpy as np

from statewise.emissions import Emission, HasVariances
from statewise.engine import Expectation, Graph
from statewise.learn.batch import Parameters
from statewise.learn.problem import Problem
from statewise.priors import Prior, Rules

EMPTY_ROWS = 0.5  # a state that is expected to explain fewer rows is empty
_AXES_IN_ONE_STATE = {"symbols": 1, "means": 1, "coefficients": 3}  # of a prior's setting for all states
_TIED = 1e-6  # of a profile's size; states that differ by less are ordered by the next column


def expected_rows(graph: Graph, expected: Expectation, states: int) -> np.ndarray | None:
    """How many rows each of the emission's states explains; None if the E-step's counts do not show it."""
    counts = expected.counts.get("moves")
    if counts is None or graph.varying is not None or counts.shape != graph.weights.shape:
        return None
    nodes = len(graph.start)
    arrivals = counts.sum(axis=0) if graph.target is None else np.bincount(graph.target, counts, nodes)[:nodes]
    return np.bincount(graph.shown, expected.counts["start"] + arrivals, states)


def collapsed(parameters: Parameters, rules: Rules) -> np.ndarray:
    """Which of the emission's states have shrunk to the variance floor in a column that is not constant."""
    emission, states = parameters.emission, len(parameters.chain.owners)
    return emission.collapsed(rules) if isinstance(emission, HasVariances) else np.zeros(states, bool)


def tells_states_apart(prior: Prior) -> bool:
    """Whether the prior differs between states."""
    if prior.towards is not None and prior.other_emission.n_states != 1:
        return True
    settings = (field.name for field in fields(prior) if field.name != "towards")
    return any(np.ndim(getattr(prior, name)) > _AXES_IN_ONE_STATE.get(name, 0) for name in settings)


def count_distinct(emission: Emission) -> int:
    """How many different states the parameters that have a value describe; 1 if they are the same in all."""
    own = [value.reshape(len(value), -1) for name, value in emission.given().items() if name not in emission.shared]
    return len(np.unique(np.hstack(own), axis=0)) if own else 1


def are_interchangeable(problem: Problem) -> bool:
    """Whether nothing that the user said tells one state from another."""
    config = problem.config
    return (
        not (config.named or config.bounds is not None or problem.batch.labels is not None)
        and not config.chain.given - ({"start"} if problem.neutral.chain.stationary else set())
        and count_distinct(config.emission) == 1
        and not tells_states_apart(config.prior)
        and all(value is None or isinstance(value, Real | str) for value in (config.stays, config.chain.substates))
        and not config.emission.has_state_settings
        and np.ndim(config.chain.durations) == 0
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
