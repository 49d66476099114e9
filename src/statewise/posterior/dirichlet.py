"""Dirichlet priors and draws, and the chain's part of a sweep."""

from dataclasses import replace

import numpy as np

from statewise.chain import Chain
from statewise.chain.transitions import prior_start_counts, prior_transition_counts
from statewise.engine import Statistics
from statewise.posterior.kernels import count_pairs
from statewise.priors import Rules

_FLAT_OUTCOMES = 8  # a flat prior over more outcomes than this would outweigh real data, so they share so many counts
_LEAST_PROBABILITY = 1e-80  # what is allowed stays possible, and the engine keeps to its fast arithmetic


def concentrations(imagined: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The Dirichlet prior that imagined counts stand for: they add to a flat one."""
    return np.asarray((imagined + np.minimum(1, _FLAT_OUTCOMES / allowed.sum(axis=-1, keepdims=True))) * allowed)


def log_gammas(shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Logs of gamma variates, which tiny shapes do not underflow; minus infinity for a shape of zero."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(np.shape(shapes)) / shapes)


def draw_dirichlet(shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A distribution along the last axis, exactly zero where the shape is."""
    if shapes.sum(axis=-1).min() >= 1:
        weights = rng.standard_gamma(shapes)
    else:
        logs = log_gammas(shapes, rng)
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(np.maximum(weights / weights.sum(axis=-1, keepdims=True), _LEAST_PROBABILITY) * (shapes > 0))


def count_moves(path: np.ndarray, offsets: np.ndarray, states: int) -> Statistics:
    """`Chain.count_path` for a path with no unknown row, in one pass."""
    moves, seams = np.zeros((2, states, states), np.int64)
    count_pairs(path[:-1], path[1:], moves)
    count_pairs(path[offsets[1:-1] - 1], path[offsets[1:-1]], seams)
    return {"start": np.bincount(path[offsets[:-1]], minlength=states), "moves": moves - seams}


class ChainPrior:
    """Independent Dirichlet priors on the start and on each row of transitions."""

    def __init__(self, chain: Chain, rules: Rules) -> None:
        self.frozen = rules.frozen
        self.start = concentrations(prior_start_counts(chain, rules), chain.can_start)
        self.moves = concentrations(prior_transition_counts(chain, rules), chain.can_move)

    def draw(self, chain: Chain, counts: Statistics, rng: np.random.Generator) -> Chain:
        """The chain's free parameters, given a path's counts."""
        shapes = {"start": self.start + counts["start"], "transitions": self.moves + counts["moves"]}
        drawn: dict = {name: draw_dirichlet(shape, rng) for name, shape in shapes.items() if name not in self.frozen}
        return replace(chain, **drawn)
