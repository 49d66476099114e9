"""Numbering states by their rows, so that models of different kinds give a regime the same number."""

import numpy as np

from statewise.learn.problem import Problem
from statewise.learn.search import Outcome
from statewise.learn.states import are_interchangeable

_ALIKE = 0.25  # deviations of the column, between the states' means


def order_by_rows(first: np.ndarray, path: np.ndarray, states: np.ndarray) -> np.ndarray:
    """These states by their mean of the standardised column `first`, or by first appearance if those are all but equal."""
    count = max(states.max(), path.max()) + 1
    means = np.bincount(path, np.nan_to_num(first), count) / np.maximum(np.bincount(path, minlength=count), 1)
    appearances = np.array([np.argmax(path == state) for state in range(count)])
    return states[np.argsort((means if np.ptp(means[states]) > _ALIKE else appearances)[states], kind="stable")]


def renumbered(problem: Problem, outcome: Outcome) -> tuple[Problem, Outcome]:
    """A finished fit with its states in `order_by_rows` of the first numbers that vary, if nothing else tells them apart."""
    data, run, record = problem.batch.data, outcome.run, outcome.record
    numbers = (
        np.ma.masked_invalid(data.values[:, place]) for place in range(data.n_columns) if place not in data.levels
    )
    first = next((column for column in numbers if column.count() and column.std()), None)
    if first is None or problem.config.emission.takes_symbols or not are_interchangeable(problem):
        return problem, outcome
    path, states = problem.batch.path(run.parameters)[1], np.arange(len(problem.config.states))
    order = order_by_rows(((first - first.mean()) / first.std()).filled(0), path, states)
    if (order != states).any():
        run.parameters = run.parameters.take_states(order)
        run.expected = problem.batch.e_step(run.parameters, problem.rules)
        record.collapsed = [record.collapsed[state] for state in order]
        record.state_rows = record.state_rows and [record.state_rows[state] for state in order]
    return problem, outcome
