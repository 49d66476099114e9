"""The prior, the bounds and the constrained M-step of a transition matrix."""

import numpy as np

from statewise.errors import InputError
from statewise.priors import Rules
from statewise.priors.bounds import Range, best_distribution
from statewise.priors.rules import normalised

# `stays` acts in two ways. It adds the pseudo-counts of this many stays of that length, which settles a short log.
# No fixed count outweighs a long log, so the mean dwell time is also kept within a factor of `stays`.
_PRIOR_STAYS = 2
_STAY_FACTOR = 2
_TRACE = 1e-40  # added to each probability, so that unseen transitions share evenly what the bounds force on them
_ROUNDING = 1e-12


def transition_pseudo_counts(can_move: np.ndarray, rules: Rules) -> np.ndarray:
    """The Dirichlet pseudo-counts that the prior and `stays` give to each allowed transition."""
    even = can_move / can_move.sum(axis=-1, keepdims=True)
    counts = rules.prior.counts("transitions", even)
    if rules.prior.sticky is not None:
        if not np.diag(can_move).any():
            raise InputError("a sticky prior needs states that can follow themselves; with durations, use stays")
        counts = counts + np.diag(rules.prior.spread("sticky", (len(even),)))
    if rules.stays is not None:
        stays, exits = _typical_stays(can_move, rules), can_move & ~np.eye(len(even), dtype=bool)
        stay = np.diag(stays - 1) + exits / np.maximum(exits.sum(axis=1, keepdims=True), 1)
        counts = counts + _PRIOR_STAYS * np.nan_to_num(stay) * np.isfinite(stays)[:, None]
    return np.asarray(counts * can_move)


def _typical_stays(can_move: np.ndarray, rules: Rules) -> np.ndarray:
    """`stays` for each state; NaN for one that cannot both stay and leave."""
    return np.where(np.diag(can_move) & (can_move.sum(axis=1) > 1), rules.stays, np.nan)


def transition_range(can_move: np.ndarray, rules: Rules) -> Range | None:
    """The range that the bounds, `stays` and the topology allow each transition; None without bounds or `stays`."""
    bounded = rules.bounds is not None and bool(rules.bounds.transitions)
    if not bounded and rules.stays is None:
        return None
    low, high = np.zeros(can_move.shape), np.ones(can_move.shape)
    if bounded and rules.bounds is not None:
        low, high = rules.bounds.range_of("transitions", rules.states, rules.states)
    if rules.stays is not None:
        stays = _typical_stays(can_move, rules)
        np.fill_diagonal(low, np.fmax(np.diag(low), 1 - _STAY_FACTOR / stays))
        np.fill_diagonal(high, np.fmin(np.diag(high), 1 - 1 / (_STAY_FACTOR * stays)))
    high = high * can_move
    for wrong, why in [
        (((low > 0) & ~can_move).any(axis=1), "need a transition that the model's structure rules out"),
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


def refuse_transition_bounds(rules: Rules, what: str) -> None:
    """Refuse bounds on transitions, for a chain that has no single free matrix to hold within them."""
    if rules.bounds is not None and rules.bounds.transitions:
        raise InputError(f"bounds on transitions cannot be combined with {what}")
