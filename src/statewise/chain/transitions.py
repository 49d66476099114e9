"""The prior and the M-step of a start vector and a transition matrix."""

from typing import TYPE_CHECKING

import numpy as np

from statewise.engine import Statistics
from statewise.knowledge import Rules
from statewise.knowledge.rules import normalised

if TYPE_CHECKING:
    from statewise.chain.markov import Chain


def imagined_starts(chain: "Chain", rules: Rules) -> np.ndarray:
    """The prior's counts: by default one start, spread over the states."""
    return np.asarray(rules.prior.counts("start", chain.can_start / chain.can_start.sum()) * chain.can_start)


def imagined_moves(chain: "Chain", rules: Rules) -> np.ndarray:
    """The prior's counts: by default one move out of each state, spread over those allowed."""
    even = chain.can_move / chain.can_move.sum(axis=-1, keepdims=True)
    return np.asarray(rules.prior.counts("transitions", even) * chain.can_move)


def best_transitions(chain: "Chain", counts: Statistics, rules: Rules) -> np.ndarray:
    """The likeliest transitions for these expected counts and the prior."""
    if "transitions" in rules.frozen:
        return chain.transitions
    return normalised(counts["moves"] * chain.can_move + imagined_moves(chain, rules), chain.transitions)


def best_start(chain: "Chain", starts: np.ndarray, transitions: np.ndarray, rules: Rules) -> np.ndarray:
    """The likeliest start for these expected counts and the prior."""
    if "start" in rules.frozen:
        return chain.start
    return normalised(starts * chain.can_start + imagined_starts(chain, rules), chain.start)
