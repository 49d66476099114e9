"""Rank-normalised split R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021).

Draws are (chains, draws, quantities). A quantity that never varies gets NaN.
"""

import numpy as np
from scipy import fft, special, stats

_TAILS = (0.05, 0.95)


def r_hat(draws: np.ndarray) -> np.ndarray:
    """The larger of the values for location and for spread. Above 1.01, the chains have not mixed."""
    halves = _split(draws)
    folded = np.abs(halves - np.median(halves, axis=(0, 1)))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = [np.divide(*_variances(_normal_scores(each))[::-1]) for each in (halves, folded)]
    return np.asarray(np.sqrt(np.fmax(*ratios)))


def bulk_size(draws: np.ndarray) -> np.ndarray:
    """How many independent draws would place the centre as well."""
    return _effective_size(_normal_scores(_split(draws)))


def tail_size(draws: np.ndarray) -> np.ndarray:
    """How many independent draws would place the 5% and 95% quantiles as well."""
    sizes = [_effective_size(_split(draws <= edge).astype(float)) for edge in np.quantile(draws, _TAILS, axis=(0, 1))]
    return np.asarray(np.fmin(*sizes))


def _split(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    ranks = stats.rankdata(draws.reshape(-1, draws.shape[2]), axis=0)
    return np.asarray(special.ndtri((ranks - 0.375) / (len(ranks) + 0.25)).reshape(draws.shape))


def _variances(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within chains, and over all of them."""
    within = draws.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (1 - 1 / draws.shape[1]) + draws.mean(axis=1).var(axis=0, ddof=1)


def _effective_size(draws: np.ndarray) -> np.ndarray:
    """Sums correlations in pairs, for as long as the pairs are positive and made to fall (Geyer's rule)."""
    chains, length, count = draws.shape
    within, overall = _variances(draws)
    size = fft.next_fast_len(2 * length)
    power = np.abs(fft.rfft(draws - draws.mean(axis=1, keepdims=True), size, axis=1)) ** 2
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = 1 - (within - fft.irfft(power.mean(axis=0), size, axis=0)[:length] / length) / overall
    correlations[0] = 1.0
    pairs = correlations[: 2 * max((length - 1) // 2, 1)].reshape(-1, 2, count).sum(axis=1)
    kept = np.logical_and.accumulate(pairs > 0)
    kept[-1] = False
    next_term = np.maximum(correlations[2 * kept.sum(axis=0), np.arange(count)], 0)
    time = 2 * np.where(kept, np.minimum.accumulate(pairs), 0).sum(axis=0) - 1 + next_term
    return np.where(overall > 0, chains * length / np.maximum(time, 1 / np.log10(chains * length)), np.nan)
