"""Health indices: the few combinations of columns in which wear stands out."""

import numpy as np
from scipy import linalg

from statewise.health.life.sensors import FAST, RIDGE, SPANS, TINY, second_moment


def health_indices(failures: list[np.ndarray], life: float) -> tuple[np.ndarray, np.ndarray]:
    """The (columns, indices) weights, and each column's share in showing wear, from scaled histories that end in failure.

    Two indices, the stronger second, maximise change over noise. The last is that on which failed units agree best.
    """
    columns = failures[0].shape[1]
    # Second differences remove a steady trend; their variance is six times the noise's.
    noise = second_moment(np.concatenate([np.diff(history, 2, axis=0) for history in failures])) / 6
    noise += RIDGE * np.eye(columns)
    ends = np.array([history[-max(round(SPANS[FAST] * life), 1) :].mean(axis=0) for history in failures])
    changes = ends - [history[: max(len(history) // 4, 1)].mean(axis=0) for history in failures]
    scatter = second_moment(ends - ends.mean(axis=0)) + RIDGE * np.eye(columns)
    scatter += columns / len(failures) * np.diag(np.diag(scatter))  # few units show few true correlations
    strongest = linalg.eigh(second_moment(changes), noise)[1][:, -2:]
    weights = np.column_stack([strongest, np.linalg.solve(scatter, changes.mean(axis=0))])
    weights /= np.sqrt(np.mean((changes @ weights) ** 2, axis=0)) + TINY  # each changes by about 1 in a life
    importance = np.mean(changes**2, axis=0) / np.diag(noise) + TINY
    return weights, importance / importance.sum()
