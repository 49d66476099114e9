"""A first-order chain from what a user gives: a start, transitions and a topology."""

from typing import Any

import numpy as np

from statewise.chain.markov import Chain
from statewise.chain.stationary import stationary_distribution
from statewise.errors import InputError
from statewise.validation import Shapes, require_choice, require_distributions


def checked_probabilities(start: Any, transitions: Any, states: int | None = None) -> tuple[Any, Any]:
    """The given start and transitions as arrays; None for what is left to the fit."""
    shapes = Shapes(states=states)
    if isinstance(start, str):
        require_choice("start, as a name,", start, ["stationary"])
    start = None if isinstance(start, str) else shapes.check("start", start, "states")
    transitions = shapes.check("transitions", transitions, "states", "states")
    for name, array in [("start", start), ("transitions", transitions)]:
        if array is not None:
            require_distributions(name, array)
    return start, transitions


def first_order(states: int, start: Any, transitions: Any, topology: Any) -> Chain:
    """The chain with the given values, and even ones elsewhere."""
    stationary = isinstance(start, str)
    start, transitions = checked_probabilities(start, transitions, states)
    can_start, can_move = _topology(topology, states)
    if start is not None:
        can_start = start > 0
    if transitions is not None:
        if (forbidden := (transitions > 0) & ~can_move).any():
            source, target = np.argwhere(forbidden)[0]
            raise InputError(f"transitions[{source}, {target}] is not zero, but the topology forbids that move")
        can_move = transitions > 0
    else:
        transitions = can_move / can_move.sum(axis=1, keepdims=True)
    if stationary:
        start = _stationary_start(transitions, topology)
        can_start = start > 0
    return Chain(can_start / can_start.sum() if start is None else start, transitions, can_start, can_move, stationary)


def _stationary_start(transitions: np.ndarray, topology: Any) -> np.ndarray:
    if isinstance(topology, str) and topology == "left-right":
        raise InputError("start='stationary' cannot be combined with topology='left-right', which starts at the left")
    if (start := stationary_distribution(transitions)) is None:
        raise InputError(
            "start='stationary' needs one stationary distribution, but these moves have several: "
            "some states never lead to each other"
        )
    return start


def _topology(topology: Any, states: int) -> tuple[np.ndarray, np.ndarray]:
    anywhere = np.ones(states, bool)
    if isinstance(topology, str):
        require_choice("topology, as a name,", topology, ["ergodic", "left-right"])
        if topology == "ergodic":
            return anywhere, np.ones((states, states), bool)
        return np.arange(states) == 0, np.eye(states, dtype=bool) | np.eye(states, k=1, dtype=bool)
    mask = Shapes(states=states).check("topology", topology, "states", "states")
    if mask is None or not np.isin(mask, (0, 1)).all():
        raise InputError("topology must be 'ergodic', 'left-right' or a matrix of True and False")
    if not mask.any(axis=1).all():
        raise InputError(f"row {mask.any(axis=1).argmin()} of topology allows no move; let that state stay where it is")
    return anywhere, mask > 0
