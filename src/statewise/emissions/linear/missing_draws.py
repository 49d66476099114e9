"""Exact draws of missing cells, given the path and the parameters."""

import numpy as np

from statewise.data import Sequences
from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.scale import Scale
from statewise.engine.compiler import kernel
from statewise.limits import check_memory

_ROUNDING = 1e-13  # relative; an explosive state in a long gap makes the precision singular to rounding


class LinearMissingCells:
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

    def filled(self, emission: LinearEmission, path: np.ndarray, rng: np.random.Generator) -> Sequences:
        """The data with a draw in each of `cells`."""
        from scipy.linalg import cholesky_banded, lapack

        if not len(self.cells):
            return self.data
        columns, designs = self.cells % self.data.values.shape[1], self._designs.copy()
        band, pull = np.zeros((self._reach, len(self.cells))), np.zeros(len(self.cells))
        band[0, self._leading] = 1 / self.scale.unit[columns[self._leading]]
        pull[self._leading] = (self.scale.mean / self.scale.unit)[columns[self._leading]]
        weights, designs[:, 0] = emission.linear().whitened(self.scale.centre)[0], path[self._rows]
        _add_gap_equations(self._centred, self.cells, designs, weights.mT @ weights, band, pull)
        band[0] *= 1 + _ROUNDING
        factor = cholesky_banded(band, lower=True, check_finite=False)
        white = lapack.dtbtrs(factor, pull[:, None], uplo="L")[0] + rng.standard_normal((len(pull), 1))
        values = np.array(self.data.values, order="C")
        drawn = lapack.dtbtrs(factor, white, uplo="L", trans="T")[0][:, 0]
        values.reshape(-1)[self.cells] = drawn + self.scale.centre[columns]
        return self.data.with_values(values, self.data.columns)


@kernel
def _add_gap_equations(
    centred: np.ndarray, cells: np.ndarray, designs: np.ndarray, forms: np.ndarray, band: np.ndarray, pull: np.ndarray
) -> None:
    """Add the precision of the missing `cells`, in lower band form, and the pull of the observed ones on them.

    `centred` is the flat data with zeros in its gaps. A row of `designs` has a design's state, its first cell, and the
    range of `cells` inside it. `forms` are each state's quadratic form in (design, 1).
    """
    size = forms.shape[1] - 1
    for design in range(len(designs)):
        state, first, low, high = designs[design, 0], designs[design, 1], designs[design, 2], designs[design, 3]
        for gap in range(low, high):
            place = cells[gap] - first
            total = forms[state, place, size]
            for other in range(size):
                total += forms[state, place, other] * centred[first + other]
            pull[gap] -= total
            for later in range(gap, high):
                band[later - gap, gap] += forms[state, place, cells[later] - first]
