"""Filtering live rows: `Stream` for one machine, and `Fleet` for many."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from statewise.errors import InputError
from statewise.storage import Stored
from statewise.stream.keyed import Keyed, Keys
from statewise.stream.rows import Row, Rows
from statewise.stream.single_row import RowStep, compiled_step
from statewise.stream.tracker import Filtered, Tracker

if TYPE_CHECKING:
    from statewise.hmm import HMM

_DOUBLE, _PLAIN_NUMBERS = np.dtype(np.float64), frozenset({float, int, np.float64})


class Live(Stored):
    """The base of every stream, which follows live rows with a `Tracker`. Use one from one thread at a time."""

    def __init__(self, model: "HMM") -> None:
        self.tracker_ = Tracker(model)

    @property
    def model(self) -> "HMM":
        """The stream's own copy of the model."""
        return self.tracker_.model

    @property
    def states(self) -> list[Any]:
        """The names of the states, in the order of the probabilities."""
        return self.tracker_.states

    def _stored_state(self) -> dict[str, Any]:
        state = super()._stored_state()
        del state["arguments"]["model"]  # the tracker has it
        return state

    @classmethod
    def _from_stored_state(cls, state: dict[str, Any]) -> Self:
        if not isinstance(tracker := state["fitted"]["tracker_"], Tracker):
            raise InputError("the stream has no tracker")
        return super()._from_stored_state({**state, "arguments": {**state["arguments"], "model": tracker.model}})


class Stream(Live, tag="Stream"):
    """Filter one machine's rows as they arrive, in constant memory. A refused row leaves the stream as it was.

    Parameters
    ----------
    model : HMM
        Fitted, or given its parameters. It is copied.

    Attributes
    ----------
    score_ : float
        The last row's log-likelihood given the earlier rows; NaN before the first.

    Examples
    --------
    >>> model = sw.HMM(emission=sw.Poisson(rates=[[1], [20]]), start=[1, 0], transitions=[[0.9, 0.1], [0.1, 0.9]])
    >>> stream = model.stream()
    >>> [int(stream.update(count).argmax()) for count in (0, 2, 19)]
    [0, 0, 1]
    """

    _step: RowStep | None = None
    _shape: tuple[int] | None = None  # of a row that `_step` takes; None until the first row

    def __init__(self, model: "HMM") -> None:
        super().__init__(model)
        self.score_ = float("nan")

    @property
    def rows(self) -> int:
        """How many rows the sequence has had."""
        return int(self.tracker_.memory.seen[:1].sum())

    def update(self, row: Row) -> np.ndarray:
        """Take one row.

        Parameters
        ----------
        row : value, list, array of shape (columns,), or dict by column name
            None and NaN are missing.

        Returns
        -------
        ndarray of shape (states,)
            The filtered probabilities, in the order of `states`.
        """
        if self._step is not None and self._take(row):
            out = np.zeros(self._count)
            score = self._step(self._row, out)
            if score == score or (score := self._step_with_missing(self._row, out)) == score:
                self.score_ = score
                return out
        elif self._shape is None:
            self._compile()
            return self.update(row)
        return self.update_many(self.tracker_.read(row, single=True)).probabilities[0]  # type: ignore[no-any-return]

    def update_many(self, rows: Rows) -> Filtered:
        """Take consecutive rows, which is faster than one at a time.

        Parameters
        ----------
        rows : array or frame of shape (rows, columns), or list of rows
            In time order.

        Returns
        -------
        probabilities : ndarray of shape (rows, states)
            Filtered, in the order of `states`.
        scores : ndarray of shape (rows,)
            Each row's log-likelihood given the earlier rows.
        """
        filtered = self.tracker_.advance(rows)
        if len(filtered.scores):
            self.score_ = float(filtered.scores[-1])
        return filtered

    def reset(self) -> None:
        """Begin a new sequence."""
        self.tracker_.reset()
        self.score_ = float("nan")

    def _take(self, row: Any) -> bool:
        """Copy a row of plain numbers to `_row`. False for any other, which the general route reads or refuses."""
        kind = type(row)
        if kind is np.ndarray:
            if row.shape != self._shape or (row.dtype is not _DOUBLE and row.dtype.kind not in "fiu"):
                return False
            self._row[:] = row
            return True
        try:
            if kind is dict and self.tracker_.columns_:
                row = [row[name] for name in self.tracker_.columns_]
            elif kind is not list and kind is not tuple:
                row = (row,)
            if len(row) != len(self._row) or not _PLAIN_NUMBERS.issuperset(map(type, row)):
                return False
            self._row[:] = row
        except (KeyError, OverflowError):
            return False
        return True

    def _compile(self) -> None:
        columns = 0
        if (found := compiled_step(self.tracker_)) is not None:
            self._step, self._step_with_missing, columns = found
        self._shape, self._row, self._count = (columns,), np.empty(columns), len(self.states)

    def __getstate__(self) -> dict[str, Any]:
        """The compiled step is bound to this object's arrays, so a copy makes its own."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class Fleet(Keyed, Live, tag="Fleet"):
    """Filter many machines, each a sequence of its own that begins when its key first appears.

    Parameters
    ----------
    model : HMM
        Fitted, or given its parameters. It is copied.

    Examples
    --------
    >>> model = sw.HMM(emission=sw.Poisson(rates=[[1], [20]]), start=[1, 0], transitions=[[0.9, 0.1], [0.1, 0.9]])
    >>> fleet = model.stream(fleet=True)
    >>> fleet.update(["press", "lathe", "press"], [0, 1, 22]).probabilities.argmax(axis=1)
    array([0, 0, 1])
    """

    def __init__(self, model: "HMM") -> None:
        super().__init__(model)
        self._index([], 0)

    def update(self, keys: Keys, rows: Rows) -> Filtered:
        """Advance whichever machines have reported. If a row is refused, no machine advances and none is added.

        Parameters
        ----------
        keys : list or array of shape (rows,)
            Each row's machine. A machine may have several rows, in time order.
        rows : array or frame of shape (rows, columns), or list of rows
            The results come in the same order.

        Returns
        -------
        probabilities : ndarray of shape (rows, states)
            Filtered, in the order of `states`.
        scores : ndarray of shape (rows,)
            Each row's log-likelihood given the earlier rows.
        """
        assignment = self._assign_slots(keys)
        filtered = self.tracker_.advance(rows, assignment.slots)
        self._add_keys(assignment)
        return filtered

    def _clear_slots(self, slots: np.ndarray) -> None:
        self.tracker_.reset(slots)

    def _check_restored(self) -> None:
        self._index(self.keys_, len(self.tracker_.memory.seen))
