"""How many lags are worth trying, from one autoregression fitted to all the rows."""

import numpy as np

from statewise.data import Sequences
from statewise.learn.features import Features

MOST_LAGS = 6
_ALWAYS_TRIED = 3  # states with opposite dynamics can cancel out in one autoregression
_ROWS_PER_PREDICTOR = 10
_RIDGE = 1e-8  # in standard units, so that constant and duplicated columns are harmless


def lags_to_try(data: Sequences) -> range:
    """From none up to the order that BIC gives one autoregression, as far as the sequences' lengths allow."""
    points = Features(data, symbols=False).points
    columns, typical = points.shape[1], int(np.median(np.repeat(data.lengths, data.lengths)))
    most = min(MOST_LAGS, typical // 4, data.n_rows // (_ROWS_PER_PREDICTOR * columns))
    if most <= _ALWAYS_TRIED:
        return range(most + 1)
    rows = np.flatnonzero(np.arange(data.n_rows) - np.repeat(data.offsets[:-1], data.lengths) >= most)
    design = np.hstack([points[rows - lag] for lag in range(most + 1)])
    moments = np.cov(design.T) + _RIDGE * np.eye(design.shape[1])

    def criterion(lags: int) -> float:
        end = (lags + 1) * columns
        noise = np.linalg.slogdet(moments[:end, :end])[1] - np.linalg.slogdet(moments[columns:end, columns:end])[1]
        return float(len(rows) * noise + lags * columns**2 * np.log(len(rows)))

    return range(max(min(range(most + 1), key=criterion), _ALWAYS_TRIED) + 1)
