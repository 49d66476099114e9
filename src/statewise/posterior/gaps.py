"""Exact draws of missing cells, given the path and the parameters."""

import numpy as np

from statewise.data import Sequences
from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.scale import Scale
from statewise.limits import check_memory
from statewise.posterior.kernels import add_gap_equations

_ROUNDING = 1e-13  # relative; an explosive state in a long gap makes the precision singular to rounding


class Gaps:
    """The missing cells that the likelihood depends on. Jointly they are Gaussian, with a banded precision.

    An empty row that no observed row looks back to tells nothing, and is left `idle`. A cell of the rows that are
    conditioned on has its column's mean and variance as its prior.
    """

    def __init__(self, data: Sequences, lags: int, scale: Scale) -> None:
        self.data, self.scale = data, scale
        missing, rows, width = np.isnan(data.values), np.arange(data.n_rows), data.values.shape[1]
        self.idle = missing.all(axis=1)
        steps = rows - np.repeat(data.offsets[:-1], data.lengths)
        if lags:
            needed = ~self.idle | (steps < lags)
            last = np.maximum.reduceat(np.where(needed, rows, 0), data.offsets[:-1])
            self.idle = rows > np.repeat(last, data.lengths)
        self.cells = np.flatnonzero(missing & ~self.idle[:, None])
        self._leading = np.flatnonzero(steps[self.cells // width] < lags)
        self._centred = np.nan_to_num(data.values - scale.centre[:width]).reshape(-1)

        low, high = (np.searchsorted(self.cells, width * edge) for edge in (rows - lags, rows + 1))
        self._rows = np.flatnonzero((high > low) & (steps >= lags) & ~self.idle)
        self._designs = np.column_stack([rows, width * (rows - lags), low, high])[self._rows]
        self._reach = int((high - low)[self._rows].max(initial=1))
        check_memory(16 * self._reach * len(self.cells), f"drawing {len(self.cells):,} missing cells")

    def filled(self, model: Linear, path: np.ndarray, rng: np.random.Generator) -> Sequences:
        """The data with a draw in each of `cells`."""
        from scipy.linalg import cholesky_banded, lapack

        if not len(self.cells):
            return self.data
        columns, designs = self.cells % self.data.values.shape[1], self._designs.copy()
        band, pull = np.zeros((self._reach, len(self.cells))), np.zeros(len(self.cells))
        band[0, self._leading] = 1 / self.scale.unit[columns[self._leading]]
        pull[self._leading] = (self.scale.mean / self.scale.unit)[columns[self._leading]]
        weights, designs[:, 0] = model.whitened(self.scale.centre)[0], path[self._rows]
        add_gap_equations(self._centred, self.cells, designs, weights.mT @ weights, band, pull)
        band[0] *= 1 + _ROUNDING
        factor = cholesky_banded(band, lower=True, check_finite=False)
        white = lapack.dtbtrs(factor, pull[:, None], uplo="L")[0] + rng.standard_normal((len(pull), 1))
        values = np.array(self.data.values, order="C")
        drawn = lapack.dtbtrs(factor, white, uplo="L", trans="T")[0][:, 0]
        values.reshape(-1)[self.cells] = drawn + self.scale.centre[columns]
        return self.data.with_values(values, self.data.columns)
