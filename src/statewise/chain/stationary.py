"""The stationary distribution of a transition matrix, and the M-step of a chain that starts from it."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csgraph, csr_array

from statewise.priors.rules import dirichlet_log_density

_MOST_ROUNDS = 200  # a handful is usual; many short sequences need more
_HALVINGS = 30
_SETTLED = 1e-13  # of the objective: a smaller gain is rounding


def stationary_distribution(transitions: np.ndarray) -> np.ndarray | None:
    """The distribution that a step leaves unchanged, or None if there is more than one."""
    transitions = np.asarray(transitions, dtype=float)
    recurring = _recurring_states(transitions > 0)
    if recurring is None:
        return None
    # Grassmann, Taksar and Heyman's elimination never subtracts, so very rare transitions keep their digits.
    reduced = transitions[np.ix_(recurring, recurring)]
    for last in range(len(reduced) - 1, 0, -1):
        reduced[:last, last] /= max(reduced[last, :last].sum(), np.finfo(float).tiny)
        reduced[:last, :last] += np.outer(reduced[:last, last], reduced[last, :last])
    shares = np.ones(len(reduced))
    for state in range(1, len(reduced)):
        shares[state] = shares[:state] @ reduced[:state, state]
        shares[: state + 1] /= shares[: state + 1].sum()
    distribution = np.zeros(len(transitions))
    distribution[recurring] = shares
    return distribution


def stationary_gradient(transitions: np.ndarray, shares: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The gradient in `transitions` of starts · log shares, where `shares` is stationary. Leading axes are a batch."""
    pull = np.divide(starts, shares, out=np.zeros(shares.shape), where=shares > 0)
    fundamental = np.linalg.pinv(np.eye(shares.shape[-1]) - transitions + shares[..., None, :])
    return np.asarray(shares[..., None] * (fundamental @ pull[..., None]).swapaxes(-1, -2))


def _recurring_states(moves: np.ndarray) -> np.ndarray | None:
    """The states of the one class that is never left; None if there are several such classes."""
    if moves.all():
        return np.arange(len(moves))
    classes = csgraph.connected_components(csr_array(moves), connection="strong")[1]
    closed = np.setdiff1d(classes, classes[(moves & (classes[:, None] != classes)).any(axis=1)])
    return np.flatnonzero(classes == closed[0]) if len(closed) == 1 else None


def best_stationary_transitions(
    present: np.ndarray, moves: np.ndarray, starts: np.ndarray, best_for: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The transitions under which these transition counts, and `starts` from the stationary distribution, are likeliest.

    `best_for(counts)` gives the best allowed matrix for transition counts alone. Each round turns the starts into such counts
    with the same gradient, and steps towards the best matrix for those only as far as the true objective rises.
    """

    def rated(transitions: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        shares = stationary_distribution(transitions)
        if shares is None or (starts[shares == 0] > 0).any() or (moves[transitions == 0] > 0).any():
            return -np.inf, transitions, starts
        return dirichlet_log_density(moves, transitions) + dirichlet_log_density(starts, shares), transitions, shares

    value, transitions, shares = max(rated(best_for(moves)), rated(best_for(present)), key=lambda found: found[0])
    if value == -np.inf:
        return present
    for _ in range(_MOST_ROUNDS):
        step = best_for(_matching_counts(transitions, shares, moves, starts)) - transitions
        trials = (rated(transitions + 0.5**halving * step) for halving in range(_HALVINGS))
        rounding = _SETTLED * (1 + abs(value))
        better = next((trial for trial in trials if trial[0] > value - rounding), None)
        if better is None or better[0] <= value:
            break
        gain, (value, transitions, shares) = better[0] - value, better
        if gain < rounding:
            break
    return transitions


def _matching_counts(transitions: np.ndarray, shares: np.ndarray, moves: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Counts whose log-likelihood has the gradient of that of the transitions and starts together."""
    slopes = stationary_gradient(transitions, shares, starts)
    # Rows sum to 1, so a row's slopes may all be shifted alike: by their mean, or less if a count would turn negative.
    with np.errstate(over="ignore"):
        room = np.divide(0.5 * moves, transitions, out=np.full(moves.shape, np.inf), where=transitions > 0)
    shift = np.minimum((transitions * slopes).sum(axis=1), (slopes + room).min(axis=1))
    return np.asarray(np.maximum(moves + transitions * (slopes - shift[:, None]), 0.0))
