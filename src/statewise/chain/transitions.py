"""The prior, the bounds and the M-step of a start vector and a transition matrix."""

from typing import TYPE_CHECKING

import numpy as np

from statewise.chain.stationary import best_stationary_transitions, stationary_distribution
from statewise.engine import Statistics
from statewise.errors import InputError
from statewise.priors import Rules
from statewise.priors.bounds import Range, best_distribution
from statewise.priors.rules import normalised

if TYPE_CHECKING:
    from statewise.chain.markov import Chain

# A few imagined stays of the typical length settle a short log. No fixed count outweighs a long one, and counts that
# grew with it would drown what it shows of where states lead, so the mean stay is also kept near the typical one.
_IMAGINED_STAYS = 2
_STAY_FACTOR = 2
_TRACE = 1e-40  # of a row's counts: moves never seen share what bounds force on them, and are otherwise nothing
_ROUNDING = 1e-12


def prior_start_counts(chain: "Chain", rules: Rules) -> np.ndarray:
    """The prior's counts: by default one start, spread over the states."""
    allowed = chain.can_start
    return rules.once(
        ("starts", allowed.tobytes()), lambda: rules.prior.counts("start", allowed / allowed.sum()) * allowed
    )


def prior_transition_counts(chain: "Chain", rules: Rules) -> np.ndarray:
    """The prior's counts: by default one move out of each state, spread over those allowed."""
    return rules.once(("moves", chain.can_move.tobytes()), lambda: _imagine_moves(chain.can_move, rules))


def _imagine_moves(can_move: np.ndarray, rules: Rules) -> np.ndarray:
    even = can_move / can_move.sum(axis=-1, keepdims=True)
    counts = rules.prior.counts("transitions", even)
    if rules.prior.sticky is not None:
        if not np.diag(can_move).any():
            raise InputError("a sticky prior needs states that can follow themselves; with durations, use stays")
        counts = counts + np.diag(rules.prior.spread("sticky", (len(even),)))
    if rules.stays is not None:
        stays, exits = _typical_stays(can_move, rules), can_move & ~np.eye(len(even), dtype=bool)
        stay = np.diag(stays - 1) + exits / np.maximum(exits.sum(axis=1, keepdims=True), 1)
        counts = counts + _IMAGINED_STAYS * np.nan_to_num(stay) * np.isfinite(stays)[:, None]
    return np.asarray(counts * can_move)


def _typical_stays(can_move: np.ndarray, rules: Rules) -> np.ndarray:
    """`stays` for each state; NaN for one that cannot both stay and leave."""
    return np.where(np.diag(can_move) & (can_move.sum(axis=1) > 1), rules.stays, np.nan)


def transition_range(can_move: np.ndarray, rules: Rules) -> Range | None:
    """What the bounds, `stays` and the structure leave to each move; None if the first two say nothing."""
    bounded = rules.bounds is not None and bool(rules.bounds.transitions)
    if not bounded and rules.stays is None:
        return None
    low, high = np.zeros(can_move.shape), np.ones(can_move.shape)
    if bounded:
        low, high = rules.bounds.range_of("transitions", rules.states, rules.states)
    if rules.stays is not None:
        stays = _typical_stays(can_move, rules)
        np.fill_diagonal(low, np.fmax(np.diag(low), 1 - _STAY_FACTOR / stays))
        np.fill_diagonal(high, np.fmin(np.diag(high), 1 - 1 / (_STAY_FACTOR * stays)))
    high = high * can_move
    for wrong, why in [
        (((low > 0) & ~can_move).any(axis=1), "need a move that the model's structure rules out"),
        ((low > high).any(axis=1), "contradict stays"),
        (low.sum(axis=1) > 1 + _ROUNDING, "have lower limits that add up to more than 1"),
        (high.sum(axis=1) < 1 - _ROUNDING, "have upper limits that add up to less than 1"),
    ]:
        if wrong.any():
            raise InputError(f"the bounds on transitions from {rules.states[wrong.argmax()]!r} {why}")
    return Range(low, high)


def best_within(counts: np.ndarray, fallback: np.ndarray, limits: Range | None) -> np.ndarray:
    """The likeliest rows in range for these counts. A row with no counts stays near that of `fallback`."""
    best = normalised(counts, fallback)
    if limits is not None:
        for row in np.flatnonzero((limits.clip(best) != best).any(axis=1)):
            best[row] = best_distribution(best[row] + _TRACE, Range(limits.low[row], limits.high[row]))
    return best


def best_transitions(chain: "Chain", counts: Statistics, rules: Rules) -> np.ndarray:
    """The likeliest transitions for these expected counts, the prior and the bounds."""
    if "transitions" in rules.frozen:
        return chain.transitions
    moves = counts["moves"] * chain.can_move + prior_transition_counts(chain, rules)
    limits = transition_range(chain.can_move, rules)
    if not chain.stationary:
        return best_within(moves, chain.transitions, limits)
    if rules.prior.start is not None:
        raise InputError("a prior on start cannot be combined with start='stationary'")
    return best_stationary_transitions(
        chain.transitions,
        moves,
        counts["start"] * chain.can_start,
        lambda each: best_within(each, chain.transitions, limits),
    )


def best_start(chain: "Chain", starts: np.ndarray, transitions: np.ndarray, rules: Rules) -> np.ndarray:
    """The likeliest start for these expected counts and the prior, or the stationary one if it is tied to that."""
    if chain.stationary:
        shares = stationary_distribution(transitions)
        return chain.start if shares is None else shares
    if "start" in rules.frozen:
        return chain.start
    return normalised(starts * chain.can_start + prior_start_counts(chain, rules), chain.start)
