"""Emissions that follow a drifting sensor, while the chain and the names of the states stay as they are."""

import copy
import time as clock
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from statewise.data import Sequences
from statewise.emissions import HasDrift
from statewise.engine import Statistics, add_statistics
from statewise.errors import InputError
from statewise.learn.constraints import projected
from statewise.priors import Prior, Rules
from statewise.stream.live import Live
from statewise.stream.memory import Chunk, Memory
from statewise.stream.rows import Row, Rows, SavedRows, count_rows, cut, joined
from statewise.stream.tracker import Filtered
from statewise.validation import whole_number

if TYPE_CHECKING:
    from statewise.hmm import HMM

Times = ArrayLike | Sequence[object] | None

_LONGEST_BLOCK = 10_000  # rows; keeps the memory constant however many arrive in a period


class DriftingStream(Live, tag="DriftingStream"):
    """Filter rows, and estimate the emission anew from each block of them. A refused row leaves the stream as it was.

    Parameters
    ----------
    model : HMM
        Fitted, or given its parameters. It is copied.
    refit_rows, refit_seconds : number, optional
        A block ends after so many rows or seconds, whichever comes first. Give at least one.
    inertia : float, default 100
        The rows that each state's present emission is worth against a new block.

    Attributes
    ----------
    score_ : float
        The last row's log-likelihood given the earlier rows.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=600)
    >>> stream = sw.HMM(1).fit(x).stream(refit_rows=100, inertia=10)
    >>> probabilities, scores = stream.update_many(x + np.linspace(0, 1, 600))
    >>> bool(stream.model.emission_.means[0, 0] > 0.5)
    True
    """

    block_rows_: int
    began_: float
    latest_: float
    before_: Memory

    def __init__(
        self, model: "HMM", refit_rows: int | None = None, refit_seconds: float | None = None, inertia: float = 100.0
    ) -> None:
        super().__init__(model)
        if refit_rows is None and refit_seconds is None:
            raise InputError("say how often to follow drift, with refit_rows or refit_seconds")
        self.refit_rows = None if refit_rows is None else whole_number("refit_rows", refit_rows, 1)
        self.refit_seconds = None if refit_seconds is None else positive("refit_seconds", refit_seconds)
        self.inertia, self.score_ = positive("inertia", inertia), float("nan")
        emission = self.tracker_.parameters.emission
        if not isinstance(emission, HasDrift):
            raise InputError(f"{type(emission).__name__} states cannot follow drift; partial_fit with a half_life can")
        self.block_: list[SavedRows] = []  # its prepared rows, as they came
        self.block_rows_, self.began_, self.latest_ = 0, -np.inf, -np.inf  # and its first and last time
        self.before_ = Memory.blank(self.tracker_.parameters)  # the memory at its start
        self.anchor_: Statistics | None = None
        self.survey_: Statistics = {}

    def update(self, row: Row, time: float | datetime | np.datetime64 | None = None) -> np.ndarray:
        """Take one row.

        Parameters
        ----------
        row : value, list, array of shape (columns,), or dict by column name
            None and NaN are missing.
        time : float or datetime, optional
            In seconds, or a datetime, which is UTC if it has no zone. By default, now.

        Returns
        -------
        ndarray of shape (states,)
            The filtered probabilities, in the order of `states`.
        """
        data = self.tracker_.read(row, single=True)
        return self.update_many(data, [clock.time() if time is None else time]).probabilities[0]  # type: ignore[no-any-return]

    def update_many(self, rows: Rows, times: Times = None) -> Filtered:
        """Take consecutive rows, such as a recorded log.

        Parameters
        ----------
        rows : array or frame of shape (rows, columns), or list of rows
            In time order.
        times : array of shape (rows,), optional
            Seconds or datetimes. They are needed with `refit_seconds`.

        Returns
        -------
        probabilities : ndarray of shape (rows, states)
            Filtered, in the order of `states`.
        scores : ndarray of shape (rows,)
            Each row's log-likelihood given the earlier rows.
        """
        if count_rows(rows) == 0:
            return self.tracker_.advance(rows)
        data = self.tracker_.read(rows)
        seconds = np.zeros(data.n_rows) if self.refit_seconds is None else self._seconds(times, data.n_rows)
        if self._room(seconds) >= data.n_rows:
            return self._filter(data, seconds)
        draft, parts, begin = copy.deepcopy(self), [], 0
        while begin < data.n_rows:
            if not (room := draft._room(seconds[begin:])):
                draft._refit()
                continue
            try:
                parts.append(draft._filter(cut(data, begin, begin + room), seconds[begin : begin + room]))
            except InputError as error:
                raise type(error)(f"counting from row {begin:,} of these: {error}") from None
            begin += room
        vars(self).update(vars(draft))
        return Filtered(*map(np.concatenate, zip(*parts, strict=True)))

    def _seconds(self, times: Times, rows: int) -> np.ndarray:
        """A datetime without a zone counts as UTC, as NumPy's do, so that neither its type nor the machine's zone matters."""
        if times is None:
            raise InputError("with refit_seconds, update_many needs the time of each row")
        try:
            given = np.asarray(times)
            if given.dtype.kind == "O":
                given = np.array([each.replace(tzinfo=each.tzinfo or UTC).timestamp() for each in given])
            elif given.dtype.kind in "Mm":
                given = (given - np.zeros((), given.dtype)) / np.timedelta64(1, "s")
            usable = given.dtype.kind in "fiu" and given.shape == (rows,) and np.isfinite(given).all()
        except (AttributeError, TypeError, ValueError):
            usable = False
        if not usable:
            raise InputError(f"times must hold seconds or a datetime for each of the {rows:,} rows")
        return np.maximum(np.maximum.accumulate(given), self.latest_)  # type: ignore[no-any-return]

    def _room(self, seconds: np.ndarray) -> int:
        """How many rows at these times still belong to the present block."""
        room = (self.refit_rows or _LONGEST_BLOCK) - self.block_rows_
        if self.refit_seconds is None:
            return room
        began = self.began_ if self.block_rows_ else seconds[0]
        return min(room, max(int(np.searchsorted(seconds, began + self.refit_seconds)), int(not self.block_rows_)))

    def _filter(self, data: Sequences, seconds: np.ndarray) -> Filtered:
        with self.tracker_.chunk(data) as chunk:
            filtered = self.tracker_.filter(chunk)
        self.began_, self.latest_ = self.began_ if self.block_rows_ else float(seconds[0]), float(seconds[-1])
        self.block_.append(SavedRows.of(chunk.rows))
        self.block_rows_, self.score_ = self.block_rows_ + data.n_rows, float(filtered.scores[-1])
        return filtered

    def _refit(self) -> None:
        """One EM step on the block, with the present emission as the prior."""
        tracker, model = self.tracker_, self.model
        emission, block = tracker.parameters.emission, joined(*(part.sequences() for part in self.block_))
        assert isinstance(emission, HasDrift)
        chunk = Chunk(self.before_, tracker.parameters, block, n_jobs=model.n_jobs)
        shown = chunk.batch.shown
        self.block_, self.block_rows_, self.before_ = [], 0, copy.deepcopy(tracker.memory)
        if self.anchor_ is None:
            if np.isnan(shown.values[emission.history :]).all(axis=0).any():
                return  # a column's scale is not known yet
            self.anchor_ = emission.anchor(shown)
        prior = Prior(weak=False, towards=emission, strength=self.inertia)
        view, anchor = model.view(), self.anchor_
        rules = Rules(view.states, prior, view.frozen, view.bounds, None, 0, shown.columns, anchor, shared=view.shared)
        rules.survey = add_statistics(self.survey_, emission.survey(chunk.batch.encoded, rules, model.n_jobs))
        statistics = chunk.batch.inference.e_step(*chunk.bind(rules)).statistics
        rules = replace(rules, prior=replace(prior, towards=emission.recalibrated(statistics, rules, self.inertia)))
        model.emission_ = projected(emission.updated(statistics, rules), emission, rules).checked()
        tracker.parameters = tracker.parameters._replace(emission=model.emission_)

    def _check_restored(self) -> None:
        self.before_.require_fit(self.tracker_.parameters)
        if sum(part.sequences().n_rows for part in self.block_) != self.block_rows_ or self._room(np.zeros(1)) < 0:
            raise InputError("the stream's block does not have the rows that it counts")
        if self.block_:
            copy.deepcopy(self)._refit()  # parts that do not fit together fail here, and not at the next block


def positive(name: str, value: object) -> float:
    """`value`, if it is a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}")
    return float(value)
