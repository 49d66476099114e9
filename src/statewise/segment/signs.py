"""The signs that an answer is the one a person would give, and what each is worth.

Likelihood alone cannot choose: real regimes are not stationary, so more states always raise it. The weights are a
multinomial logit from `benchmarks/regimes_rule.py`, and one state scores 0. That fit is not convex, and small changes to the
search move it, so take new weights only if tests/segment and `benchmarks/regimes.py` bear them out.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import xlogy

from statewise.segment.rhythm import rhythm_of
from statewise.segment.scales import Scale
from statewise.segment.search import state_means

WEIGHTS = {
    "constant": -9.6,
    "gain per window": 10.9,
    "last state's gain": -20.8,
    "gain per switch": 4.0,
    "gain in the worst octave": 3.5,
    "gap to the next split": 2.9,
    "wide gap passed over": -2.4,
    "agreement across scales": 11.0,
    "phases of a rhythm": -25.7,
    "slices of a drift": -8.8,
    "states": -1.3,
    "log states": -10.3,
    "log switches": -0.9,
    "log window": 0.6,
}
_NATS_PER_SWITCH = 3  # what choosing its place gains by chance
_CHANCE, _UNMISTAKABLE = 10, 3000  # Wald statistics: below the first they mean nothing, above the second no more
_WIDE_GAP, _WIDEST_GAP = 1.5, 5  # in log contrast
_LONG_WINDOW = 512  # rows; up to here a longer window sees more kinds of texture
_FAINT_RHYTHM = 0.05  # of the variance
_CHANCE_PEAK = 3  # standard errors, in the autocorrelation of noise
_COMPARED_HOPS = 400


def signs(scale: Scale, scales: list[Scale]) -> dict[str, np.ndarray]:
    """Each sign, for each answer of `scale` but the first. Gains are in nats over one state, on a compressed scale."""
    answers = scale.answers[1:]
    states, switches = np.array([each.states for each in answers]), np.array([each.switches for each in answers])
    likelihoods = np.array([each.noise.log_likelihood for each in scale.answers])
    volumes = np.array([each.noise.log_volumes for each in scale.answers])
    gains = likelihoods[1:] - likelihoods[0]
    # A state's mean is free in every direction, and those were picked from all the columns.
    by_chance = _NATS_PER_SWITCH * switches + (states - 1) * (scale.directions.shape[1] / 2 + np.log(len(scale.levels)))
    levels = uniform_filter1d(scale.levels.T, scale.search.hops, axis=0).astype(float)  # in deviations of the rows
    gaps = _gaps(scale, scales)
    return {
        "constant": np.ones(len(answers)),
        "gain per window": np.arcsinh((gains - by_chance) / scale.windows),
        "last state's gain": np.arcsinh(np.diff(likelihoods) / scale.windows).clip(0, 1),
        "gain per switch": np.arcsinh(gains / switches),
        "gain in the worst octave": np.arcsinh(3 * (volumes[0] - volumes[1:]).min(axis=1)),
        "gap to the next split": gaps,
        "wide gap passed over": np.maximum.accumulate(np.append(0, gaps - _WIDE_GAP))[:-1],
        "agreement across scales": _agreement(scale, scales),
        "phases of a rhythm": _phases(scale, levels),
        "slices of a drift": levels.var(axis=0).mean() * np.clip(1 - gaps / _WIDEST_GAP, 0, 1),
        "states": states,
        "log states": np.log(states),
        "log switches": np.log(switches),
        "log window": np.full(len(answers), np.log(min(scale.window, _LONG_WINDOW))),
    }


def _contrasts(scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """The log of Wald's statistic for the likest two states of each answer, and the largest such of the finer answers."""
    weakest = np.array([min(each.noise.contrasts.min(), _UNMISTAKABLE) for each in scale.answers[1:]])
    unused = np.maximum.accumulate(np.append(weakest[1:], weakest[-1:] * scale.is_full)[::-1])[::-1]
    return np.log(weakest + _CHANCE), np.log(unused + _CHANCE)


def _gaps(scale: Scale, scales: list[Scale]) -> np.ndarray:
    """How much clearer each answer's weakest split is than any that it lacks: here, or standing out at a longer window."""
    weakest, unused = _contrasts(scale)
    states, stays = np.array([(each.states, scale.mean_stay(each)) for each in scale.answers[1:]]).reshape(-1, 2).T
    for longer in (each for each in scales if each.window > scale.window):
        for answer, contrast, beyond in zip(longer.answers[1:], *_contrasts(longer), strict=True):
            if contrast - beyond > _WIDE_GAP:
                is_divided = (states < answer.states) & (stays > longer.mean_stay(answer))
                unused[is_divided] = np.maximum(unused[is_divided], contrast)
    return np.asarray(weakest - unused)


def _phases(scale: Scale, levels: np.ndarray) -> np.ndarray:
    """How strongly both the levels and each answer's path repeat, unless the states are all there is to that rhythm."""
    strength, found = rhythm_of(levels).strength, np.zeros(len(scale.answers) - 1)
    for place, answer in enumerate(scale.answers[1:] if strength > _FAINT_RHYTHM else []):
        members = np.eye(answer.states, dtype=np.float32)[answer.path]
        members -= members.mean(axis=0)
        residuals = levels - state_means(levels, answer.path)[0][answer.path]
        left = max(rhythm_of(residuals).strength - _CHANCE_PEAK * np.mean(residuals**2) / np.sqrt(scale.windows), 0)
        found[place] = strength * rhythm_of(members).strength / np.mean(members**2) * min(left / _FAINT_RHYTHM, 1)
    return found


def _agreement(scale: Scale, scales: list[Scale]) -> np.ndarray:
    """Each answer's normalised mutual information with its best match at half the window and at twice, on average."""
    found = []
    for other in (each for each in scales if each.window in (scale.window // 2, scale.window * 2)):
        common, own_hops, other_hops = np.intersect1d(scale.places, other.places, True, return_indices=True)
        if len(common):
            some = slice(None, None, len(common) // _COMPARED_HOPS + 1)
            (own, rows), (others, columns) = _members(scale, own_hops[some]), _members(other, other_hops[some])
            shares = own.T @ others / len(own)
            joint = np.add.reduceat(np.add.reduceat(-xlogy(shares, shares), rows, axis=0), columns, axis=1)
            apart = joint[:, :1] + joint[:1]  # entropies; the first answer of a scale has one state
            found.append((2 * (apart - joint) / np.maximum(apart, 1e-4)).max(axis=1)[1:])
    return np.mean(found, axis=0) if found else np.zeros(len(scale.answers) - 1)


def _members(scale: Scale, hops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which states these hops are in, with a column for each state of each answer; and each answer's first column."""
    starts = np.cumsum([0, *(answer.states for answer in scale.answers)])
    members = np.zeros((len(hops), starts[-1]), np.float32)
    np.put_along_axis(members, np.array([answer.path[hops] for answer in scale.answers]).T + starts[:-1], 1, axis=1)
    return members, starts[:-1]
