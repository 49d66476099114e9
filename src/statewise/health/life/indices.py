"""Health indices: the few combinations of columns in which wear stands out."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from statewise.health.life.sensors import FAST, RIDGE, SPANS, TINY, second_moment

_MOST_INDICES = 4
_NOISE_BLOCK = 0.05  # of the typical life: noise is measured at the time scale on which wear shows
_SIGNAL_MARGIN = 1.5  # times the largest eigenvalue that pure noise would give (the Marchenko-Pastur edge)


class Indices(NamedTuple):
    """The weights of the indices, and what the search showed."""

    weights: np.ndarray  # (columns, indices); the strongest come last, and then that on which failed units agree best
    importance: np.ndarray  # (columns,) each one's share in showing wear, taken alone
    shows_wear: bool


def health_indices(failures: list[np.ndarray], life: float) -> Indices:
    """Maximise change over noise, in scaled histories that end in failure. What load alone moves cancels out."""
    columns, width = failures[0].shape[1], max(round(_NOISE_BLOCK * life), 1)
    # Second differences remove a steady trend; their variance is six times the noise's.
    fast = second_moment(np.concatenate([np.diff(history, 2, axis=0) for history in failures])) / 6
    blocks = [history[: len(history) * 3 // 4 // width * width].reshape(-1, width, columns) for history in failures]
    slow = np.concatenate([np.diff(each.mean(axis=1), 2, axis=0) for each in blocks])
    trust = len(slow) / (len(slow) + 1.5 * columns**2)  # three blocks for each entry of a covariance
    noise = trust * width * second_moment(slow) / 6 + (1 - trust) * fast + RIDGE * np.eye(columns)

    early, late = (np.array([max(len(history) // part, 1) for history in failures]) for part in (4, 10))
    first = np.array([history[:rows].mean(axis=0) for history, rows in zip(failures, early, strict=True)])
    last = np.array([history[-rows:].mean(axis=0) for history, rows in zip(failures, late, strict=True)])
    strength, directions = linalg.eigh(second_moment(last - first), noise)
    by_chance = np.mean(1 / early + 1 / late) * (1 + np.sqrt(columns / len(failures))) ** 2
    count = int((strength > _SIGNAL_MARGIN * by_chance).sum())

    ends = np.array([history[-max(round(SPANS[FAST] * life), 1) :].mean(axis=0) for history in failures])
    scatter = second_moment(ends - ends.mean(axis=0)) + RIDGE * np.eye(columns)
    scatter += columns / len(failures) * np.diag(np.diag(scatter))  # few units show few true correlations
    discriminant = np.linalg.solve(scatter, (ends - first).mean(axis=0))
    weights = np.column_stack([directions[:, -np.clip(count, 1, _MOST_INDICES) :], discriminant])
    weights /= np.sqrt(np.mean(((ends - first) @ weights) ** 2, axis=0)) + TINY  # each changes by about 1 in a life
    importance = np.mean((last - first) ** 2, axis=0) / np.diag(noise) + TINY
    return Indices(weights, importance / importance.sum(), count > 0)
