"""Cutting recordings into windows."""

from dataclasses import replace

import numpy as np

from statewise.data import Data, Sequences
from statewise.data.stack import Stack, running_offsets
from statewise.errors import InputError
from statewise.limits import check_limit, check_memory
from statewise.names import Names
from statewise.prepare.clusters import means_and_scales
from statewise.prepare.step import Step
from statewise.validation import Lengths

_CELLS_AT_ONCE = 500_000  # windows are summarised in batches of this size, which keeps overlap from filling memory


class WindowStep(Step):
    """A step over whole windows of `size` rows, one every `step` rows. Rows after the last whole window are unused."""

    keeps_rows = False
    size: int
    step: float | None

    @property
    def memory(self) -> int:
        return self._size_and_step()[0] - 1

    def locate_windows(self, X: Data, lengths: Lengths = None) -> tuple[np.ndarray, np.ndarray]:
        """Find where each window begins.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns), frame, list of them or Sequences
            The data, in any form that `HMM` takes.
        lengths : array of shape (n_sequences,), optional
            The number of rows in each sequence, if `X` holds several one after another.

        Returns
        -------
        sequences : ndarray of shape (n_windows,)
            The number of each window's sequence.
        rows : ndarray of shape (n_windows,)
            Its first row in that sequence. Rows that were inserted to fill a gap in time are not counted.
        """
        sequences = self._accept(X, lengths)
        owner, within = self._locate(sequences)
        before, begins = sequences.rows_before, sequences.offsets[owner]
        return owner, before[begins + within] - before[begins]

    def _check_arguments(self) -> None:
        self._require_count("size", 2)
        if self.step is not None:
            self._require_count("step")

    def _size_and_step(self) -> tuple[int, int]:
        return int(self.size), int(self.step or self.size)

    def _locate(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        size, step = self._size_and_step()
        shortest = int(sequences.lengths.argmin())
        if sequences.lengths[shortest] < size:
            raise InputError(
                f"{type(self).__name__}: a window takes {size:,} rows, and the sequence that begins at "
                f"{sequences.locate(sequences.offsets[shortest])} has only {sequences.lengths[shortest]:,}"
            )
        counts = (sequences.lengths - size) // step + 1
        owner = np.repeat(np.arange(len(counts)), counts)
        return owner, (np.arange(len(owner)) - running_offsets(counts)[owner]) * step

    def _summarise(self, windows: np.ndarray) -> np.ndarray:
        """Features (windows, columns, features) from samples (windows, columns, size)."""
        raise NotImplementedError

    def _apply(self, sequences: Sequences) -> Sequences:
        owner, within = self._locate(sequences)
        starts, size = sequences.offsets[owner] + within, self._size_and_step()[0]
        width = len(self._names_out(self._names_in()))
        check_limit("columns", width)
        check_memory(8 * len(starts) * width, f"the output of {type(self).__name__}")
        views = np.lib.stride_tricks.sliding_window_view(sequences.values[:, self.chosen_], size, axis=0)
        features = np.empty((len(starts), width))
        at_once = max(_CELLS_AT_ONCE // views[0].size, 1)
        for first in range(0, len(starts), at_once):
            batch = slice(first, first + at_once)
            features[batch] = self._summarise(views[starts[batch]]).reshape(-1, width)
        stack = self._stack(sequences, features, np.bincount(owner), starts + size - 1)
        return Sequences.of(replace(stack, form=sequences.form, names=sequences.names))

    def _stack(self, source: Sequences, values: np.ndarray, lengths: np.ndarray, rows: np.ndarray) -> Stack:
        """New sequences, whose rows take their time and other columns from `rows` of the source."""
        return Stack(
            np.ascontiguousarray(values),
            running_offsets(lengths),
            columns=self._output_names(source),
            time=None if source.time is None else source.time.gather(rows),
            extra=None if source.extra is None or not source.extra.width else source.extra[rows],
            notes=list(source.notes),
        )


class Windows(WindowStep, tag="Windows"):
    """Cut recordings into windows, each a sequence of its own. An array becomes (n_windows, size, n_columns).

    Parameters
    ----------
    size : int
        The number of rows in a window.
    step : int, optional
        The rows from the start of one window to the start of the next; by default `size`.
    standardise : bool, default False
        Whether to give each window's columns mean 0 and standard deviation 1, so that the sensor's gain has no effect.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others are dropped.

    Examples
    --------
    >>> sw.prepare.Windows(4, 2).fit_transform(np.arange(10.0)).shape
    (4, 4, 1)
    """

    def __init__(self, size: int, step: int | None = None, *, standardise: bool = False, columns: Names = None) -> None:
        self.size = size
        self.step = step
        self.standardise = standardise
        self.columns = columns

    def _new_names(self, chosen: list[str]) -> list[str]:
        return chosen

    def _locate(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """Leave out windows that lie wholly in a gap in time, since they hold no row of the data."""
        owner, within = super()._locate(sequences)
        before, starts = sequences.rows_before, sequences.offsets[owner] + within
        kept = before[starts + self._size_and_step()[0]] > before[starts]
        return owner[kept], within[kept]

    def _apply(self, sequences: Sequences) -> Sequences:
        owner, within = self._locate(sequences)
        size = self._size_and_step()[0]
        check_memory(8 * len(owner) * size * (3 * len(self.chosen_) + 1), "cutting these windows")
        rows = (sequences.offsets[owner] + within)[:, None] + np.arange(size)
        windows = sequences.values[:, self.chosen_][rows]
        if self.standardise:
            means, scales = means_and_scales(windows)
            windows = (windows - means[:, None]) / scales[:, None]
        stack = self._stack(sequences, windows.reshape(rows.size, -1), np.full(len(rows), size), rows.ravel())
        names = None if sequences.names is None else [sequences.names[number] for number in owner.tolist()]
        if sequences.positions is None or (real := sequences.positions[rows] >= 0).all():
            return Sequences.of(replace(stack, form="3-D", names=names))
        positions, starts = np.where(real.ravel(), np.cumsum(real) - 1, -1), running_offsets(real.sum(axis=1))[:-1]
        return Sequences.of(replace(stack, form="list", names=names, positions=positions, part_starts=starts))
