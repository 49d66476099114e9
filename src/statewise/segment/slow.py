"""Slow feature analysis: the few mixtures of many features that change far more overall than from window to window."""

import numpy as np
from scipy.linalg import eigh
from scipy.ndimage import uniform_filter1d

_LEVELS, _TEXTURES = 12, 20  # principal components kept
_WINDOWS_PER_COMPONENT = 4  # with fewer, some mixture of noise always looks slow
_LEVEL_FLOOR, _TEXTURE_FLOOR = 1e-3, 3e-2  # the least noise, as shares of the variance
_BEYOND_CHANCE = 1.5  # times the largest variance that a component of pure noise has
_RIDGE = 0.05  # of the noise, so that a column computed from others adds no direction
_SLOW = 1.5  # the least ratio of overall variance to that between neighbouring windows
_STILL = 1e-3  # a texture that varies less is left out
_MOST_WINDOWS = 400  # that principal components are taken from
_FEW_MISSING = 0.01  # up to this share of gaps is filled with the mean
_FILL_RANK, _FILL_STEPS = 4, 4  # and more from principal components


def centre(features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Subtract each feature's mean in place, and return the means. Gaps are filled from the other features."""
    means = features.mean(axis=1)
    if not np.isnan(means).any():
        features -= means[:, None]
        return np.asarray(means)
    missing = np.isnan(features)
    features[missing] = 0
    means = features.sum(axis=1) / np.maximum((~missing).sum(axis=1, dtype=np.float32), 1)
    features -= means[:, None]
    features[missing] = 0
    if len(gappy := np.flatnonzero(missing.any(axis=1))) and missing.mean() > _FEW_MISSING:
        rank = min(_FILL_RANK, len(features) // 2)
        for _ in range(_FILL_STEPS * bool(rank)):
            axes = _principal_axes(features, rank, rng)
            features[gappy] = np.where(missing[gappy], axes[gappy] @ (axes.T @ features), features[gappy])
    return np.asarray(means)


def slow_directions(levels: np.ndarray, textures: np.ndarray, hops: int, rng: np.random.Generator) -> np.ndarray:
    """(features, directions), slowest first, in units of a window's noise. Both inputs are (features, hops), centred."""
    windows = _tapered(levels.T, hops)
    noise = np.sqrt(_noise_variances(windows, hops) + _LEVEL_FLOOR * windows.var(axis=0) + 1e-12)
    of_levels = np.diag(
        1 / noise
    )  # components come from windows side by side: those of overlapping noise would be slow
    most = max(2, len(windows) // hops // _WINDOWS_PER_COMPONENT)
    if len(levels) > min(_LEVELS, most):
        of_levels = of_levels @ _principal_axes((windows[::hops] / noise).T, min(_LEVELS, most), rng)
        by_chance = (1 + np.sqrt(len(levels) * hops / len(windows))) ** 2  # the Marchenko-Pastur bound
        of_levels = of_levels[
            :, : max(1, np.count_nonzero((windows @ of_levels).var(axis=0) > _BEYOND_CHANCE * by_chance))
        ]
    of_textures = _texture_axes(textures, hops, min(_TEXTURES, most), rng)
    reduced = _tapered(textures.T @ of_textures, hops)
    unit = (
        np.sqrt(
            (_noise_variances(reduced, hops) + _TEXTURE_FLOOR * reduced.var(axis=0)).sum() / max(reduced.shape[1], 1)
        )
        + _STILL
    )
    windows = np.hstack([windows @ of_levels, reduced / unit]).astype(float)
    changes = windows[hops:] - windows[:-hops]
    noise = changes.T @ changes / (2 * len(changes)) + _RIDGE * np.eye(windows.shape[1])
    ratios, directions = eigh(windows.T @ windows / len(windows), noise, check_finite=False)
    directions = directions[:, ::-1][:, : max(1, (ratios > _SLOW).sum())]
    split = of_levels.shape[1]
    return np.vstack([of_levels @ directions[:split], of_textures / unit @ directions[split:]]).astype(np.float32)


def _texture_axes(textures: np.ndarray, hops: int, kept: int, rng: np.random.Generator) -> np.ndarray:
    if not len(textures):
        return np.zeros((0, 0), np.float32)
    count, stride = textures.shape[1], max(hops, textures.shape[1] // _MOST_WINDOWS)
    taper = np.convolve(np.ones(hops), np.ones(hops // 2 + 1)).astype(np.float32)
    starts = count - len(taper) + 1
    windows = np.asarray(
        sum(weight * textures[:, lag : lag + starts : stride] for lag, weight in enumerate(taper / taper.sum()))
    )
    deviations = np.sqrt(np.einsum("fw,fw->f", windows, windows) / windows.shape[1])[:, None]
    scales = (deviations > _STILL) / np.maximum(deviations, np.float32(_STILL))
    return np.asarray(scales * _principal_axes(windows * scales, kept, rng))


def _principal_axes(features: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(features, count), by two steps of a randomised power method."""
    axes = features @ rng.standard_normal((features.shape[1], count + 8), np.float32)
    for _ in range(2):
        spanned = np.linalg.qr(features.T @ axes)[0]
        axes = features @ spanned
    variances, rotation = np.linalg.eigh((axes.T @ axes).astype(float))
    rotation = rotation / np.sqrt(np.maximum(variances, 1e-6 * variances[-1] + 1e-30))
    return np.asarray(axes @ rotation[:, ::-1][:, :count].astype(np.float32))


def _tapered(by_hop: np.ndarray, hops: int) -> np.ndarray:
    """Window means with sloping ends, through which less of a rhythm leaks."""
    return np.asarray(uniform_filter1d(uniform_filter1d(by_hop, hops, axis=0), hops // 2 + 1, axis=0))


def _noise_variances(windows: np.ndarray, hops: int) -> np.ndarray:
    return np.asarray(((windows[hops:] - windows[:-hops]) ** 2).mean(axis=0) / 2)
