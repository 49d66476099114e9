"""Priors on the start and the transitions: independent Dirichlet distributions, and the sticky HDP."""

from dataclasses import dataclass, replace

import numpy as np

from statewise.chain import Chain
from statewise.engine import Statistics
from statewise.priors import Rules
from statewise.priors.dirichlet import concentrations, count_pairs, draw_dirichlet, log_gammas


def count_moves(path: np.ndarray, offsets: np.ndarray, states: int) -> Statistics:
    """`Chain.count_path` for a path with no unknown row, in one pass."""
    moves, boundaries = np.zeros((2, states, states), np.int64)
    count_pairs(path[:-1], path[1:], moves)
    count_pairs(path[offsets[1:-1] - 1], path[offsets[1:-1]], boundaries)
    return {"start": np.bincount(path[offsets[:-1]], minlength=states), "moves": moves - boundaries}


class ChainPrior:
    """Independent Dirichlet priors on the start and on each row of transitions."""

    def __init__(self, chain: Chain, rules: Rules) -> None:
        self.frozen = rules.frozen
        self.start = concentrations(chain.prior_start_counts(rules), chain.can_start)
        self.moves = concentrations(chain.prior_transition_counts(rules), chain.can_move)

    def draw(self, chain: Chain, counts: Statistics, rng: np.random.Generator) -> Chain:
        """The chain's free parameters, given a path's counts."""
        shapes = {"start": self.start + counts["start"], "transitions": self.moves + counts["moves"]}
        drawn: dict = {name: draw_dirichlet(shape, rng) for name, shape in shapes.items() if name not in self.frozen}
        return replace(chain, **drawn)


DIVERSITY_PRIOR = (2.0, 1.0)  # gamma shape and rate: a few states, though tens are possible
CONCENTRATION_PRIOR = (10.0, 0.01)  # gamma shape and rate: worth about a thousand transitions
STICKINESS_PRIOR = (100.0, 1.0)  # beta: states last, unless many quick switches say otherwise


@dataclass
class StickyPrior:
    """The weak-limit sticky HDP prior (Fox, Sudderth, Jordan and Willsky, 2011). Each draw also updates these fields.

    popularity ~ Dirichlet(diversity / states); the start is the popularity; and a state's transitions are
    Dirichlet(concentration × ((1 − stickiness) × popularity + stickiness × staying)).
    """

    popularity: np.ndarray
    diversity: float = 2.0
    concentration: float = 100.0
    stickiness: float = 0.9

    @property
    def moves(self) -> np.ndarray:
        """The Dirichlet prior of the transitions."""
        staying = self.stickiness * np.eye(len(self.popularity))
        return self.concentration * ((1 - self.stickiness) * self.popularity + staying)

    def draw(self, chain: Chain, counts: Statistics, rng: np.random.Generator) -> Chain:
        """Draw this prior's parameters with the transitions integrated out, and then the transitions."""
        tables = count_tables(counts["moves"], self.moves, rng)
        override_share = self.stickiness / (self.stickiness + (1 - self.stickiness) * self.popularity)
        overrides = rng.binomial(np.diagonal(tables), override_share)
        self.stickiness = rng.beta(*np.add(STICKINESS_PRIOR, [overrides.sum(), tables.sum() - overrides.sum()]))
        self.concentration = _concentration(
            self.concentration, counts["moves"].sum(axis=1), tables.sum(), CONCENTRATION_PRIOR, rng
        )
        votes = tables.sum(axis=0) - overrides + counts["start"]
        dishes = count_tables(votes, np.full(len(votes), self.diversity / len(votes)), rng).sum()
        self.diversity = _concentration(self.diversity, votes.sum(keepdims=True), dishes, DIVERSITY_PRIOR, rng)
        self.popularity = draw_dirichlet(self.diversity / len(votes) + votes, rng)
        return replace(chain, start=self.popularity, transitions=draw_dirichlet(self.moves + counts["moves"], rng))


def count_tables(customers: np.ndarray, shapes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The tables that so many customers open in each Chinese restaurant."""
    sizes = customers.ravel()
    restaurant = np.repeat(np.arange(sizes.size), sizes)
    earlier, shape = np.arange(len(restaurant)) - (sizes.cumsum() - sizes)[restaurant], shapes.ravel()[restaurant]
    opens = rng.random(len(restaurant)) * (earlier + shape) <= shape
    return np.bincount(restaurant[opens], minlength=sizes.size).reshape(customers.shape)


def _concentration(
    present: float, customers: np.ndarray, tables: int, prior: tuple[float, float], rng: np.random.Generator
) -> float:
    """Γ(c) / Γ(c + n) is a beta integral, and given a draw of its variable the concentration c is gamma."""
    customers = customers[customers > 0]
    own, others = log_gammas(np.array([np.full(len(customers), present), customers]), rng)
    return float(rng.gamma(prior[0] + tables) / (prior[1] - (own - np.logaddexp(own, others)).sum()))
