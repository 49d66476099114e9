"""`Segmenter`, the estimator."""

import copy
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np

from statewise.data import Data, Labels, Sequences, as_sequences
from statewise.emissions import Gaussian
from statewise.emissions.mixed import Mixed
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.hmm import HMM, PerRow
from statewise.io.spans import rows_in
from statewise.learn.batch import Batch
from statewise.learn.labels import RowLabels, names_array
from statewise.learn.order import order_by_rows
from statewise.model import LocalDecoder, Scanned, StateName, UnfittedError, is_scan
from statewise.names import NamedColumns
from statewise.prepare import Step, apply_steps
from statewise.segment.cleaning import signals_of
from statewise.segment.decoding import decode, sticky_hmm
from statewise.segment.describing import Description
from statewise.segment.fitting import find_regimes
from statewise.segment.scoring import RegimeScores
from statewise.storage import Stored
from statewise.stream import DelayedStream, Fleet, Stream
from statewise.validation import Lengths, Seed, generator

if TYPE_CHECKING:
    import polars as pl

    from statewise.analysis.summary import Summary

_MARGIN = 100  # windows, past which a row has no say in another's state


class Segmenter(NamedColumns, Stored, BaseEstimator, tag="Segmenter"):
    """Find the regimes that a person would see: lasting stretches that differ in level, spread, correlation or rhythm.

    It is a sticky HMM over features of windows of rows. It chooses the window, the features and the number of states.

    Parameters
    ----------
    states : int or list of names, optional
        By default those of the labels, else as many as the data shows, up to 13.
    stays : float, str or timedelta, optional
        The typical dwell time, in rows or as a length of time such as "10min". It picks among fast and slow regimes.
    prepare : Step or list of Step, optional
        Steps from `statewise.prepare`, which are fitted and saved with the model.
    random_state : int, Generator or None, default 0
        Seeds the filters and the search.
    n_jobs : int, optional
        Threads; by default one per core. Results do not depend on it.

    Attributes
    ----------
    states_ : list
        Their names. Without labels they are in the order of the first column's mean, if that differs.
    descriptions_ : dict
        For each state, what sets it apart, in plain words.
    window_ : int
        The rows that features are averaged over. Stays shorter than that are not seen.
    delay_ : int
        How many rows a live answer may lag behind a change.
    coarser_, finer_ : int or None
        The next numbers of states that the data supports. Give one as `states` to get that answer.

    Examples
    --------
    >>> x = np.repeat([1.0, 4.0, 1.0], 500) * np.random.default_rng(0).normal(size=1500)
    >>> found = sw.Segmenter().fit(x)
    >>> found.segments(x)["state"].to_list(), found.descriptions_[1]
    ([0, 1, 0], 'the signal varies more')
    """

    states_: list[Any]
    columns_: tuple[str, ...] | None
    steps_: list[Step]
    n_features_in_: int
    model_: HMM  # of the scores; or of the prepared rows, if there is no scorer
    scorer_: RegimeScores | None
    description_: Description
    coarser_: int | None
    finer_: int | None
    row_model_: HMM  # only if a command saved the model: a plain HMM of the same states

    def __init__(
        self,
        states: int | Sequence[StateName] | np.ndarray | None = None,
        *,
        stays: float | str | timedelta | None = None,
        prepare: Step | str | Sequence[Step | str] | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.states = states
        self.stays = stays
        self.prepare = prepare
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> Self:
        """Find the regimes. A failure leaves the model as it was.

        Parameters
        ----------
        X : array, frame, Sequences, a list of sequences, or a scan
            Of shape (rows, columns) for one sequence. Columns may hold numbers or words, and cells may be missing.
        y : array of shape (rows,) or (sequences,), or str, optional
            The state's name, or a set of allowed names, where it is known, and None elsewhere. Or a column of `X`.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        Segmenter
            This model.
        """
        reader = HMM(self.states, Gaussian(), prepare=self.prepare)
        training = X.training(reader, y, None) if is_scan(X, lengths) else reader.spec().training(X, y, lengths)
        data, labels, names = training.data, training.labels, training.config.states
        data.require_finite()
        if np.isnan(data.values).all():
            raise InputError("X has no value at all: every cell is missing")
        stays = self._stays_in_rows(X if isinstance(X, Scanned) else data)
        seed = int(generator(self.random_state).integers(2**32))
        with single_threaded_blas():
            found = find_regimes(data, labels, len(names) or None, stays, seed)
            if found is None:
                scorer, model = None, self._plain_hmm(data, names).fit(data, y)
                path = Batch(data, parameters := model.view().parameters, labels, self.n_jobs).path(parameters)[1]
            else:
                scorer, path = found.scorer, decode(found.scorer, data, labels, self.n_jobs, smooth=False)[0]
                if labels is None:
                    scorer, path = _in_order(scorer, data, path, keeps_unused=bool(names))
                names = names or list(range(len(scorer.weights)))
                model = sticky_hmm(names, scorer.row_cost)
            description = _described(data, path, len(names))
        coarser, finer = (None, None) if found is None else (found.coarser, found.finer)
        vars(self).pop("row_model_", None)
        vars(self).update(training.source)
        self.states_, self.model_, self.scorer_, self.description_ = names, model, scorer, description
        self.coarser_, self.finer_ = coarser if coarser and coarser < len(names) else None, finer
        return self

    def _stays_in_rows(self, data: Sequences | Scanned) -> float | None:
        stays = rows_in("stays", self.stays, data.time_step) if isinstance(self.stays, str | timedelta) else self.stays
        if stays is not None and not (isinstance(stays, Real) and 1 <= float(stays) < np.inf):
            raise InputError(f"stays must be at least one row, as a number or a length of time, not {self.stays!r}")
        return stays

    def _plain_hmm(self, data: Sequences, names: list[Any]) -> HMM:
        """For states that were asked for, but do not last."""
        emission = Mixed() if data.levels and data.n_columns > 1 else None
        states = len(names) if names == list(range(len(names))) else names
        return HMM(states, emission, random_state=self.random_state, n_jobs=self.n_jobs)

    @property
    def descriptions_(self) -> dict[Any, str]:
        return dict(zip(self.states_, self.description_.sentences, strict=True))

    @property
    def window_(self) -> int:
        return 1 if self.scorer_ is None else self.scorer_.window

    @property
    def delay_(self) -> int:
        return 0 if self.scorer_ is None or not self.scorer_.signals else self.scorer_.window + self.scorer_.reach

    def predict(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> PerRow:
        """Give each row its state.

        Parameters
        ----------
        X : array, frame, Sequences, a list of sequences, or a scan
            Of shape (rows, columns) for one sequence.
        y : array of shape (rows,) or str, optional
            Labels that the states must agree with, in any form that `fit` takes.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        ndarray of shape (rows,)
            The states' names.
        """
        if is_scan(X, lengths):
            return X.per_row(self.decoder(), y, states=True, probabilities=False)
        data, path, _ = self._decoded(X, y, lengths, smooth=False)
        return data.restore(names_array(self.states_)[path])

    def predict_proba(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> PerRow:
        """Compute each row's state probabilities given its whole sequence.

        Parameters
        ----------
        X : array, frame, Sequences, a list of sequences, or a scan
            Of shape (rows, columns) for one sequence.
        y : array of shape (rows,) or str, optional
            Labels that the states must agree with, in any form that `fit` takes.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        ndarray of shape (rows, states)
            In the order of `states_`.
        """
        if is_scan(X, lengths):
            return X.per_row(self.decoder(), y, states=False, probabilities=True)
        data, _, probabilities = self._decoded(X, y, lengths, smooth=True)
        return data.restore(probabilities)

    def filter(self, X: Data, *, lengths: Lengths = None) -> PerRow:
        """Compute each row's state probabilities given the rows so far, as a stream does. They lag by up to `delay_` rows.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            Of shape (rows, columns) for one sequence.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        ndarray of shape (rows, states)
            In the order of `states_`.
        """
        return self._live().filter(X, lengths=lengths)

    def segments(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> "pl.DataFrame":
        """List the stays.

        Parameters
        ----------
        X : array, frame, Sequences, a list of sequences, or a scan
            Of shape (rows, columns) for one sequence.
        y : array of shape (rows,) or str, optional
            Labels that the states must agree with, in any form that `fit` takes.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        polars.DataFrame
            With the columns of `HMM.segments`.
        """
        from statewise.analysis.segments import segment_table

        if is_scan(X, lengths):
            return X.segments(self.decoder(), y)  # type: ignore[no-any-return]
        return segment_table(*self._decoded(X, y, lengths, smooth=True), self.states_)

    def summary(self, X: Data | None = None, *, lengths: Lengths = None) -> "Summary":
        """Describe the states, and say what to doubt.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences, optional
            The data to describe; by default the training data.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        Summary
            Print it, or read its fields. Its `states` table has a `description`.
        """
        from statewise.segment.summary import summarise

        self._require_fitted()
        description = self.description_
        if X is not None:
            data, path, _ = self._decoded(X, None, lengths, smooth=False)
            description = _described(data, path, len(self.states_))
        return summarise(self, description)

    @overload
    def stream(self, *, fleet: Literal[False] = False) -> Stream: ...
    @overload
    def stream(self, *, fleet: Literal[True]) -> Fleet: ...
    @overload
    def stream(self, *, delay: int, method: str | None = None) -> DelayedStream: ...
    def stream(
        self, *, fleet: bool = False, delay: int | None = None, method: str | None = None
    ) -> Stream | Fleet | DelayedStream:
        """Follow live rows in constant memory, with a copy of this model. A change shows within about `delay_` rows.

        Parameters
        ----------
        fleet : bool, default False
            Follow many machines by key.
        delay : int, optional
            Decide each row once so many more have arrived, which makes the states steadier.
        method : "smooth" or "viterbi", default "smooth"
            With `delay`: fixed-lag smoothing, or online Viterbi.

        Returns
        -------
        Stream, Fleet or DelayedStream
            By default a `Stream`, whose `update(row)` returns the probabilities after that row.
        """
        return self._live().stream(fleet=fleet, delay=delay, method=method)  # type: ignore[call-overload, no-any-return]

    def decoder(self) -> HMM | LocalDecoder:
        """Give what a scan needs to decode its pieces, as `HMM.view` does for the layers above a model.

        Returns
        -------
        HMM or LocalDecoder
            An HMM if the states are those of single rows.
        """
        self._require_fitted()
        if self.scorer_ is None:
            return self._live()
        by_pieces = partial(decode, self.scorer_, n_jobs=self.n_jobs, smooth=True)
        return LocalDecoder(self.states_, self.columns_, self.steps_, _MARGIN * self.delay_, by_pieces)

    def _live(self) -> HMM:
        """An HMM that takes the rows as they come, and looks only back."""
        self._require_fitted()
        model, steps = copy.deepcopy(self.model_), [*self.steps_, *filter(None, [self.scorer_])]
        model.columns_, model.n_features_in_, model.steps_ = self.columns_, self.n_features_in_, steps
        return model

    def _decoded(
        self, X: Data, y: Labels | None, lengths: Lengths, smooth: bool
    ) -> tuple[Sequences, np.ndarray, np.ndarray]:
        """The prepared data, and each stacked row's state and probabilities."""
        self._require_fitted()
        data = as_sequences(X, lengths, columns=self.columns_)
        if data.n_columns != self.n_features_in_:
            raise InputError(f"X has {data.n_columns} columns, but the model was fitted on {self.n_features_in_}")
        data = apply_steps(self.steps_, data)
        labels = None if y is None else RowLabels(data, y).for_states(self.states_)
        if self.scorer_ is not None:
            return data, *decode(self.scorer_, data, labels, self.n_jobs, smooth)
        batch = Batch(data, parameters := self.model_.view().parameters, labels, self.n_jobs)
        return data, batch.path(parameters)[1], batch.smoothed(parameters)

    def _require_fitted(self) -> None:
        if not hasattr(self, "model_"):
            raise UnfittedError("this Segmenter is not fitted: call fit")

    def _check_restored(self) -> None:
        if not hasattr(self, "model_"):
            return
        self._live().view()  # fails if a part is missing
        counts = {len(self.states_), len(self.model_.states_), len(self.description_.sentences)}
        if counts != {len(self.states_) if self.scorer_ is None else len(self.scorer_.weights)}:
            raise InputError("the parts of its Segmenter do not fit together")


def _described(data: Sequences, path: np.ndarray, states: int) -> Description:
    return Description.of(data, signals_of(data.values, set(data.levels)), path, states)


def _in_order(
    scorer: RegimeScores, data: Sequences, path: np.ndarray, keeps_unused: bool
) -> tuple[RegimeScores, np.ndarray]:
    """With the states numbered as every model numbers them."""
    if not scorer.signals:
        return scorer, path
    states, places = np.arange(len(scorer.weights)), np.zeros(len(scorer.weights), int)
    order = order_by_rows(scorer.signals[0].of(data.values), path, states if keeps_unused else np.unique(path))
    places[order] = np.arange(len(order))
    return scorer.take_states(order), places[path]
