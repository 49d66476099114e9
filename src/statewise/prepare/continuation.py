"""Preparing live rows, for one machine or a fleet."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from statewise.data import Sequences
from statewise.data.stack import running_offsets
from statewise.errors import InputError
from statewise.limits import check_memory
from statewise.prepare.context import Context
from statewise.prepare.step import Step
from statewise.storage import Stored


class Continuation(Stored, tag="Continuation"):
    """Apply fitted steps to rows as they arrive, with the result that the whole sequence would have had.

    Parameters
    ----------
    steps : list of Step
        Fitted steps that keep every row and do not look ahead.

    Attributes
    ----------
    buffers_ : list of ndarray of shape (n_slots, step.memory, n_columns)
        For each step, the latest input rows of each machine.

    Examples
    --------
    >>> live = sw.prepare.Continuation([sw.prepare.Difference().fit(np.zeros(3))])
    >>> live.advance([[1.0]]).tolist(), live.advance([[4.0]]).tolist()
    ([[nan]], [[3.0]])
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = list(steps)
        for step in self.steps:
            step._require_fitted()
            if getattr(step, "symbols_", None):
                name = type(step).__name__
                raise InputError(f"{name} has conditions that are text, and a live stream takes numbers: number them")
        memory_of(self.steps, "a live stream")
        self.buffers_ = [np.empty((0, step.memory, step.n_features_in_)) for step in self.steps]

    def advance(self, rows: ArrayLike, slots: ArrayLike | None = None) -> np.ndarray:
        """Prepare new rows. If one is refused, no machine advances.

        Parameters
        ----------
        rows : array of shape (n_rows, n_columns)
            The new rows, each machine's in time order.
        slots : array of int, shape (n_rows,), optional
            The number of each row's machine, from 0. By default all rows are from machine 0.

        Returns
        -------
        ndarray of shape (n_rows, n_columns_out)
            The prepared rows.
        """
        values = np.ascontiguousarray(rows, dtype=np.float64)
        if values.ndim != 2 or (self.steps and values.shape[1] != self.steps[0].n_features_in_):
            raise InputError(f"rows has shape {values.shape}, and must have a column for each one in fitting")
        slots = np.zeros(len(values), dtype=np.intp) if slots is None else _checked(slots)
        if len(slots) != len(values):
            raise InputError(f"there are {len(values)} rows and {len(slots)} slots")
        if not self.steps:
            return values
        if not len(values):
            return np.empty((0, len(self.steps[-1].get_feature_names_out())))
        self._make_room(int(slots.max()) + 1)
        order = np.argsort(slots, kind="stable")
        machines, owner, counts = np.unique(slots[order], return_inverse=True, return_counts=True)
        remembered = []
        for step, buffer in zip(self.steps, self.buffers_, strict=True):
            arrived = Sequences.stacked(values, columns=step.columns_in_)
            arrived.require_finite()
            step._check_values(arrived)
            context, latest = _after_memory(buffer[machines], values[order], owner, counts)
            remembered.append(latest)
            prepared = step._rows_out(context)
            values = np.empty(prepared.shape)
            values[order] = prepared
        for buffer, latest in zip(self.buffers_, remembered, strict=True):
            buffer[machines] = latest
        return values

    def reset(self, slots: ArrayLike | None = None) -> None:
        """Begin a new sequence.

        Parameters
        ----------
        slots : int or array of int, optional
            The machines that begin again; by default all.
        """
        chosen = None if slots is None else _checked(slots)
        for buffer in self.buffers_:
            buffer[slice(None) if chosen is None else chosen[chosen < len(buffer)]] = np.nan

    def _make_room(self, slots: int) -> None:
        held = len(self.buffers_[0])
        if slots > held:
            added = max(slots - held, held)  # doubling keeps the copying linear in the size of the fleet
            cells = sum(step.memory * step.n_features_in_ for step in self.steps)
            check_memory(8 * (held + added) * cells, f"remembering rows for {slots:,} machines")
            self.buffers_ = [
                np.concatenate([each, np.full((added, *each.shape[1:]), np.nan)]) for each in self.buffers_
            ]

    def _check_restored(self) -> None:
        for step, buffer in zip(self.steps, self.buffers_, strict=True):
            if buffer.dtype != np.float64 or buffer.shape != (len(self.buffers_[0]), step.memory, step.n_features_in_):
                raise InputError(f"the rows remembered for {type(step).__name__} have the wrong shape")


def memory_of(steps: Sequence[Step], source: str = "a scan") -> int:
    """How many earlier rows a prepared row depends on. Refuses steps that need more, which `source` cannot give."""
    for step in steps:
        if not step.keeps_rows:
            raise InputError(f"{type(step).__name__} works on whole windows, so it cannot run on {source}")
        if not step.causal:
            raise InputError(f"{type(step).__name__} with causal=False looks ahead, so it cannot run on {source}")
    return sum(step.memory for step in steps)


def _checked(slots: ArrayLike) -> np.ndarray:
    slots = np.atleast_1d(slots)
    if slots.ndim != 1 or (slots.size and (slots.dtype.kind not in "iu" or slots.min() < 0)):
        raise InputError("slots must be whole numbers from 0 up")
    return slots.astype(np.intp, copy=False)


def _after_memory(
    remembered: np.ndarray, new: np.ndarray, owner: np.ndarray, counts: np.ndarray
) -> tuple[Context, np.ndarray]:
    """Each machine's `new` rows after its `remembered` ones, and the rows to remember next."""
    memory = remembered.shape[1]
    offsets = running_offsets(counts + memory)
    rows = np.arange(len(new)) + (owner + 1) * memory
    values = np.empty((offsets[-1], new.shape[1]))
    values[offsets[:-1, None] + np.arange(memory)] = remembered
    values[rows] = new
    return Context(values, rows, offsets[owner], offsets[owner + 1]), values[offsets[1:, None] + np.arange(-memory, 0)]
