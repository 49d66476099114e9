"""Dirichlet priors and draws, and the chain's part of a sweep."""

from dataclasses import replace

import numpy as np

from statewise.chain import Chain
from statewise.chain.transitions import prior_start_counts, prior_transition_counts
from statewise.engine import Statistics
from statewise.priors import Rules
from statewise.priors.dirichlet import concentrations, count_pairs, draw_dirichlet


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
