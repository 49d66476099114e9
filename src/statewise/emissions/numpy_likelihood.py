"""An emission's NumPy methods, in the form that the engine reads."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from statewise.data import Sequences
from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.emissions.base import Emission

_IMPUTATION_BURN_IN = 256  # rows passed before a block's lags, so that estimates of missing lags have settled


class NumpyLikelihood(EmissionLikelihood):
    """Runs an emission's NumPy methods on one block of rows at a time."""

    def __init__(self, emission: "Emission", data: Sequences) -> None:
        self.emission, self.data, self.skip, self.state_history = (
            emission,
            data,
            emission.history,
            emission.state_history,
        )
        self.states = (emission.n_states or 0) ** (self.state_history + 1)
        self.width, self.cost = 2 * (data.n_columns + self.states), 50 * self.states * data.n_columns
        self._context = self.skip + _IMPUTATION_BURN_IN * bool(self.skip and np.isnan(data.values).any())

    def _calls(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each call: the rows to pass, and the places in the ascending `rows` that the last of them answer for."""
        if not self.skip:
            present = np.flatnonzero(~np.isnan(self.data.values[rows]).all(axis=1))
            yield rows[present], present
            return
        rows = np.minimum(rows, self.data.n_rows - 1)  # idle slots may lie past the end of very short data
        starts = self.data.offsets[self.data.offsets.searchsorted(rows, side="right") - 1]
        for run in np.split(np.arange(len(rows)), np.flatnonzero((np.diff(rows) != 1) | (np.diff(starts) > 0)) + 1):
            yield np.arange(max(rows[run[0]] - self._context, starts[run[0]]), rows[run[-1]] + 1), run

    def _cells(self, rows: np.ndarray) -> np.ndarray:
        """These rows as numbers, or as objects if a column has words."""
        values = self.data.values[rows]
        cells = values.astype(object) if self.data.levels else values
        for column, words in self.data.levels.items():
            missing = np.isnan(values[:, column])
            cells[missing, column], cells[~missing, column] = None, words[values[~missing, column].astype(int)]
        return cells

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        distinct, slots = np.unique(rows, return_inverse=True)  # idle slots repeat one row
        calls = [(self._cells(passed), places) for passed, places in self._calls(distinct)]
        space.marks["rows"] = calls, slots.reshape(rows.shape), distinct

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.load(rows, space)
        calls, slots, distinct = space.marks["rows"]
        densities, name = np.zeros((len(distinct), self.states)), type(self.emission).__name__
        for x, places in calls:
            if len(x) > self.skip:
                found = np.array(self.emission.log_density(x))
                if found.shape != (len(x), self.states):
                    raise InputError(f"{name}.log_density gave the shape {found.shape}, not {(len(x), self.states)}")
                if self.skip:
                    found[: self.skip] = found[self._is_empty(x)] = 0.0
                densities[places] = found[-len(places) :]
        if not (usable := (densities < np.inf).all(axis=1)).all():
            raise InputError(
                f"{name}.log_density gave NaN or infinity for {self.data.locate(distinct[usable.argmin()])}"
            )
        out[:] = densities[slots].transpose(0, 2, 1)

    @staticmethod
    def _is_empty(x: np.ndarray) -> np.ndarray:
        return np.asarray(((x != x) | np.equal(x, np.array(None))).all(axis=1))

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        calls, slots, distinct = space.marks["rows"]
        by_row = np.column_stack(
            [np.bincount(slots.ravel(), weights[:, k].ravel(), len(distinct)) for k in range(self.states)]
        )
        for x, places in calls:
            own = np.pad(by_row[places], [(len(x) - len(places), 0), (0, 0)])
            for name, value in self.emission.statistics(x, own).items():
                statistics[name] = np.asarray(statistics.get(name, 0.0) + value, dtype=float)
