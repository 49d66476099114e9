"""`HMM`, the estimator. It holds the arguments and the fitted parameters, and hands the work to the layers below."""

import copy
import inspect
import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias, overload
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from statewise.analysis.checks import check_fit, with_likelihood
from statewise.analysis.forecast import Forecast, forecast, probabilities_at
from statewise.analysis.growing import arguments_with_state
from statewise.analysis.paths import best_paths
from statewise.chain import Chain, ChainArguments, Durations
from statewise.chain.times import uneven_times
from statewise.data import Data, Labels
from statewise.data.fingerprint import Fingerprint
from statewise.emissions import Emission
from statewise.emissions.base import Inputs
from statewise.emissions.columns import sample_rows
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.hmm import hmmlearn_names
from statewise.hmm.snapshots import snapshot
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import CAPPED
from statewise.learn.checkpoints import checkpointed
from statewise.learn.comparing import score_with_lags
from statewise.learn.fit import fit_model
from statewise.learn.labels import names_array, refuse_lengths, state_names
from statewise.learn.problem import Problem, Progress, Reading, require_agreement
from statewise.learn.quasi_newton import finish
from statewise.learn.search import Outcome
from statewise.limits import check_memory
from statewise.model import (
    ModelSpec,
    ModelView,
    Scanned,
    StateName,
    Stays,
    UnfittedError,
    chain_arguments,
    is_scan,
    parameter_names,
)
from statewise.names import NamedColumns
from statewise.prepare import Step
from statewise.priors import Bounds, Prior
from statewise.storage import Stored
from statewise.stream import DelayedStream, DriftingStream, Fleet, Stream
from statewise.stream.online import OnlineState, online_em
from statewise.validation import Lengths, Seed, generator, whole_number

if TYPE_CHECKING:  # Polars is loaded only when a table is asked for, so that scoring and streams start sooner
    import polars as pl

    from statewise.analysis.summary import Summary

# One array, a list of arrays for a list of sequences, or tables for a scan. `Any` spares users from narrowing it.
PerRow: TypeAlias = np.ndarray | Any

_CHAIN_ARGUMENTS = tuple(each.name for each in fields(ChainArguments))
_FITTED = ("chain_", "emission_", "states_")
_OF_FITTED = (*_FITTED, "frozen", "shared")  # what the checked values rest on, after a fit and before one
_OF_GIVEN = (*_OF_FITTED, *_CHAIN_ARGUMENTS, "states", "prior", "bounds", "stays")
# Checking the parameters is half of a call on short data, so it is repeated only when their snapshot changes.
# The cache is outside the models because scikit-learn requires that predicting leaves a model's attributes alone.
_checked: WeakKeyDictionary["HMM", tuple[object, Parameters, list[Any], frozenset[str], frozenset[str]]]
_checked = WeakKeyDictionary()


class Decoding(NamedTuple):
    """A path, and the log of its joint probability with the data, over all sequences."""

    log_prob: float
    states: PerRow


class HMM(Stored, NamedColumns, BaseEstimator, tag="HMM"):
    """A hidden Markov model, fitted by Baum-Welch (EM) and decoded by Viterbi.

    What is given is where a fit starts, and a model with every parameter given needs no fit. Results with a value for
    each row come back in the shape in which `X` was given: one array, a list of them, or tables for a scan.

    Parameters
    ----------
    states : int or list of names, optional
        By default those of the given parameters, else of the labels, else chosen by BIC.
    emission : Emission, optional
        What a state emits. By default `Gaussian()`, or `Categorical()` for one column of words.
    start : array of shape (states,) or "stationary", optional
        Each state's probability at the first row. A zero stays zero.
    transitions : array of shape (states, states), optional
        The probability of each next state (columns) from each state (rows). A zero stays zero.
    topology : "ergodic", "left-right" or boolean array of shape (states, states), default "ergodic"
        The allowed transitions.
    durations : str, array of shape (states, longest) or Durations, optional
        Makes the model semi-Markov: the family of the dwell times, or the probability of 1, 2, ... rows.
    order : int, default 1
        How many earlier states the next one depends on.
    substates : int, list or dict, default 1
        How many hidden states make up each named one.
    inputs : column, list of columns, or dict of slopes, optional
        The columns of the data that the transitions depend on, by name or position.
    input_timing : {"out", "into"}, default "out"
        Whether a row's inputs drive the transition out of that row, or the one into it.
    start_inputs : column, list of columns, or dict of slopes, optional
        The columns whose first row sets the start, through a softmax.
    chain : Chain, optional
        A chain object, yours or built in, in place of `transitions`, `durations`, `order`, `substates` and `inputs`.
    stays : float, list, dict or "auto", optional
        The typical dwell time in rows, as a hint to the fit. "auto" uses a sticky prior if the data supports one.
    prior : "weak", None or Prior, default "weak"
        None is plain maximum likelihood.
    bounds : Bounds, optional
        Limits on transitions, means and deviations.
    frozen : str or list of str, optional
        The parameters that a fit leaves alone. An index picks part of one, as in "means[0]" or "transitions[0, 1]".
    shared : str or list of str, optional
        The emission's parameters that are the same in every state. An index picks part of one, as in
        "coefficients[:, 0]", or a group of states, as in "covariances[[0, 1]]".
    prepare : Step or list of Step, optional
        Steps from `statewise.prepare`, which are fitted and saved with the model.
    init : str or list of str, default "auto"
        The kinds of starting point to try in turn: "rows", "windows", "blocks", "slices", "flat", "plain", "labels"
        or "given".
    n_init : int or "auto", default "auto"
        How many starting points to try. Split-and-merge steps grow with it, and 1 means none.
    max_iter : int, default 500
        The most EM steps in the final run.
    tol : float or "auto", default "auto"
        The gain, in nats a row, below which a step counts as converged; 0 never stops early. "auto" is 1e-6 up to
        10,000 rows, and grows with the rows to 1e-4 at a million.
    patience : int, default 2
        How many consecutive steps must gain less than `tol`.
    random_state : int, Generator or None, default 0
        Seeds the search.
    n_jobs : int, optional
        Threads; by default one per core. Results do not depend on it.

    Attributes
    ----------
    start_, transitions_, emission_, states_
        The model. Each may be edited, by assignment or in place, and the next call checks and uses it.
    chain_ : Chain
        The whole chain. It is read-only until a fit.
    history_ : list of float
        The objective, prior included, that each step of the final run started from.
    n_iter_, converged_, stop_reason_
        How that run ended.
    fingerprint_
        Checksums by which a report knows the training rows again.

    Examples
    --------
    >>> x = np.repeat([0.0, 5.0, 0.0], 40) + np.random.default_rng(0).normal(size=120) / 2
    >>> model = sw.HMM(2).fit(x)
    >>> model.predict([0.1, -0.3, 5.2, 4.9])
    array([0, 0, 1, 1])
    """

    chain_: Chain
    emission_: Emission
    states_: list[Any]
    columns_: tuple[str, ...] | None
    steps_: list[Step]
    n_features_in_: int
    history_: list[float]
    n_iter_: int
    converged_: bool
    stop_reason_: str
    online_: OnlineState
    fingerprint_: Fingerprint

    # Until a fit, `emission_` and the like are copies of the arguments, since the user's own objects may serve other
    # models too. This holds each copy and its first snapshot. It is replaced, not changed: shallow copies share it.
    _copies: Mapping[str, tuple[Any, object]] = {}

    # With metadata routing on, `Pipeline.score` offers sample_weight=None, and fails unless its last step knows the name.
    __metadata_request__score: ClassVar = {"sample_weight": None}

    def __init__(
        self,
        states: int | Sequence[StateName] | np.ndarray | None = None,
        emission: Emission | None = None,
        *,
        start: ArrayLike | None = None,
        transitions: ArrayLike | None = None,
        topology: ArrayLike = "ergodic",
        durations: ArrayLike | Durations | None = None,
        order: int = 1,
        substates: int | Sequence[ArrayLike] | Mapping[Any, ArrayLike] = 1,
        inputs: str | int | Sequence[str] | Sequence[int] | Mapping[Any, ArrayLike] | None = None,
        input_timing: str = "out",
        start_inputs: str | int | Sequence[str] | Sequence[int] | Mapping[Any, ArrayLike] | None = None,
        chain: Chain | None = None,
        stays: Stays = None,
        prior: Prior | str | None = "weak",
        bounds: Bounds | None = None,
        frozen: str | Collection[str] | None = (),
        shared: str | Collection[str] | None = (),
        prepare: Step | str | Sequence[Step | str] | None = None,
        init: str | Sequence[str] = "auto",
        n_init: int | str = "auto",
        max_iter: int = 500,
        tol: float | str = "auto",
        patience: int = 2,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.states = states
        self.emission = emission
        self.start = start
        self.transitions = transitions
        self.topology = topology
        self.durations = durations
        self.order = order
        self.substates = substates
        self.inputs = inputs
        self.input_timing = input_timing
        self.start_inputs = start_inputs
        self.chain = chain
        self.stays = stays
        self.prior = prior
        self.bounds = bounds
        self.frozen = frozen
        self.shared = shared
        self.prepare = prepare
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.patience = patience
        self.random_state = random_state
        self.n_jobs = n_jobs
        chain_arguments(self).check()

    # Learning

    def fit(
        self,
        X: Data,
        y: Labels | None = None,
        *,
        lengths: Lengths = None,
        progress: Progress | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Learn the parameters by Baum-Welch from several starting points. A failure leaves the model as it was.

        Parameters
        ----------
        X : array, frame, Sequences, a list of sequences, or a scan
            Of shape (rows, columns) for one sequence.
        y : array of shape (rows,) or (sequences,), or str, optional
            The state's name, or a set of allowed names, where it is known, and None elsewhere. Or a column of `X`.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.
        progress : callable, optional
            Called with a stage's name, its steps done, and the most that it may take.
        checkpoint : path, optional
            A file that keeps the steps done. The same call then carries on from there.

        Returns
        -------
        HMM
            This model.
        """
        training = (
            X.training(self, y, progress) if is_scan(X, lengths) else self.spec().training(X, y, lengths, progress)
        )
        rng = generator(self.random_state)
        if checkpoint is not None:
            training, rng = checkpointed(training, self.get_params(deep=False), rng, checkpoint)
        problem, outcome = fit_model(training, rng)
        finish(problem, outcome)
        is_noted = any("uneven" in note for note in training.data.notes)  # the reader has said so already
        if not (problem.neutral.chain.takes_times or is_noted) and (doubt := uneven_times(training.data)):
            warnings.warn(doubt, stacklevel=2)
        if isinstance(X, Scanned):
            outcome.record.sequences = len(X)
        self.set_fitted(training.source, problem, outcome)
        return self

    def partial_fit(
        self,
        X: Data,
        y: Labels | None = None,
        *,
        lengths: Lengths = None,
        continues: bool = False,
        half_life: float | None = None,
        step_power: float = 1.0,
    ) -> Self:
        """Learn by online EM from these rows as well as all earlier ones. A failure leaves the model as it was.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            Of shape (rows, columns) for one sequence.
        y : array of shape (rows,) or str, optional
            Labels that the states must agree with, in any form that `fit` takes.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.
        continues : bool, default False
            Whether `X` carries on the last sequence of the previous call.
        half_life : float, optional
            The rows after which a row counts half as much. By default nothing is forgotten.
        step_power : float, default 1.0
            From 0.5 to 1. The step size falls as rows^-step_power, so a lower value recovers sooner from a poor start.

        Returns
        -------
        HMM
            This model.
        """
        self.__dict__ = vars(online_em(self, X, y, lengths, continues, half_life, step_power))
        return self

    def add_state(self, name: StateName, between: tuple[StateName, StateName], *, share: float = 0.5) -> Self:
        """Make a model with one more state, last in order. Use it at once, or `fit` it from there.

        Parameters
        ----------
        name : str or number
            The new state's name.
        between : pair of names
            The two states that its parameters are interpolated between.
        share : float, default 0.5
            How far it lies from the first towards the second.

        Returns
        -------
        HMM
            A new model.
        """
        changes = arguments_with_state(self.view(), name, between, share)
        model = type(self)(**copy.deepcopy(self.get_params(deep=False) | changes))
        model.reset(copy.deepcopy(self.reading()))
        return model

    # Likelihoods

    def score(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> float:
        """Compute the log-likelihood by the forward algorithm.

        Parameters
        ----------
        X : array, frame, Sequences, a list of sequences, or a scan
            Of shape (rows, columns) for one sequence.
        y : ignored
            Present for scikit-learn.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        float
            The total over all sequences; minus infinity if the model cannot produce the data.

        Notes
        -----
        An autoregression's first rows are conditioned on. Only a scikit-learn scorer, as in `GridSearchCV`, gets them
        scored too, with their lags taken as missing, so that models with different lags compare in any units.
        """
        if is_scan(X, lengths):
            return float(X.score_sequences(self).sum())
        view = self.view()
        batch, parameters = view.batch(X, None, lengths), view.parameters
        if y is not None and lengths is None:
            refuse_lengths(y, batch.data)
        return score_with_lags(batch, parameters) if parameters.emission.history else batch.score(parameters)

    def score_sequences(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Compute the log-likelihood of each sequence.

        Parameters
        ----------
        X : array, frame, Sequences, a list of sequences, or a scan
            Of shape (rows, columns) for one sequence.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        ndarray of shape (sequences,)
            They add up to `score`.
        """
        if is_scan(X, lengths):
            return np.asarray(X.score_sequences(self))
        view, batch = self._view_and_batch(X, None, lengths)
        return batch.inference.score(*batch.bind(view.parameters))

    def score_samples(self, X: Data, *, lengths: Lengths = None) -> PerRow:
        """Compute each row's log-likelihood given the earlier rows.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            Of shape (rows, columns) for one sequence.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        ndarray of shape (rows,)
            They add up to `score`.
        """
        view, batch = self._view_and_batch(X, None, lengths)
        return batch.data.restore(batch.inference.filter(*batch.bind(view.parameters), probabilities=False)[1])

    def aic(self, X: Data, *, lengths: Lengths = None) -> float:
        """Compute Akaike's information criterion.

        Parameters
        ----------
        X : array, frame, Sequences, a list of sequences, or a scan
            Of shape (rows, columns) for one sequence.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        float
            Lower is better.
        """
        return 2 * self.n_parameters_ - 2 * self.score(X, lengths=lengths)

    def bic(self, X: Data, *, lengths: Lengths = None) -> float:
        """Compute the Bayesian information criterion. Rows that are missing, or only serve as lags, are not counted.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            Of shape (rows, columns) for one sequence.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        float
            Lower is better.
        """
        view, batch = self._view_and_batch(X, None, lengths)
        if not (rows := batch.count_informative_rows(view.emission.history)):
            raise InputError("no row of X carries evidence, so it has no BIC")
        return float(self.n_parameters_ * np.log(rows) - 2 * batch.inference.score(*batch.bind(view.parameters)).sum())

    # States

    def filter(self, X: Data, *, lengths: Lengths = None) -> PerRow:
        """Compute each row's state probabilities given the rows so far, by the forward algorithm.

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
        view, batch = self._view_and_batch(X, None, lengths)
        return batch.data.restore(batch.filtered(view.parameters))

    def predict_proba(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> PerRow:
        """Compute each row's state probabilities given its whole sequence, by forward-backward.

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
            return X.per_row(self, y, states=False, probabilities=True)
        view, batch = self._view_and_batch(X, y, lengths)
        return batch.data.restore(batch.smoothed(view.parameters))

    def predict_proba_at(
        self, X: Data, times: ArrayLike, y: Labels | None = None, *, lengths: Lengths = None
    ) -> PerRow:
        """Compute the state probabilities at any times between or after the rows, for a chain in continuous time.

        Parameters
        ----------
        X : frame, Sequences, or a list of sequences
            Rows that have times.
        times : array of shape (times,)
            Numbers or dates, none before a sequence's first row.
        y : array of shape (rows,) or str, optional
            Labels that the states must agree with, in any form that `fit` takes.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        ndarray of shape (times, states), or a list of them for several sequences
            In the order of `states_`.
        """
        view, batch = self._view_and_batch(X, y, lengths)
        return probabilities_at(batch, view.parameters, times)

    def predict(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> PerRow:
        """Find the most likely path by Viterbi.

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
            return X.per_row(self, y, states=True, probabilities=False)
        view = self.view()
        batch = view.batch(X, y, lengths)
        return batch.data.restore(_named(batch.path(view.parameters)[1], view.states))

    def decode(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> Decoding:
        """Find the most likely path by Viterbi, and its probability.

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
        log_prob : float
            The log of the joint probability of the path and the data.
        states : ndarray of shape (rows,)
            The states' names.
        """
        if is_scan(X, lengths):
            return Decoding(*X.decode(self, y))
        view = self.view()
        batch = view.batch(X, y, lengths)
        scores, path = batch.path(view.parameters)
        return Decoding(float(scores.sum()), batch.data.restore(_named(path, view.states)))

    def best_paths(self, X: Data, n: int, *, lengths: Lengths = None) -> list[Decoding]:
        """Find the most likely paths. With several sequences, a path runs through them all.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            Of shape (rows, columns) for one sequence.
        n : int
            How many to find.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        list of (log_prob, states)
            Up to `n` distinct paths, best first, each as `decode` gives it.
        """
        view, batch = self._view_and_batch(X, None, lengths)
        found = best_paths(batch, view.parameters, whole_number("n", n, 1))
        return [Decoding(score, batch.data.restore(_named(path, view.states))) for score, path in found]

    def sample_paths(
        self, X: Data, y: Labels | None = None, *, lengths: Lengths = None, random_state: Seed = None
    ) -> PerRow:
        """Draw one path for each sequence from the exact posterior, by forward filtering and backward sampling.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            Of shape (rows, columns) for one sequence.
        y : array of shape (rows,) or str, optional
            Labels that the states must agree with, in any form that `fit` takes.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.
        random_state : int or Generator, optional
            Seeds the draw.

        Returns
        -------
        ndarray of shape (rows,)
            The states' names.
        """
        view, batch = self._view_and_batch(X, y, lengths)
        path = batch.path(view.parameters, generator(random_state).random(batch.rows))[1]
        return batch.data.restore(_named(path, view.states))

    def segments(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> "pl.DataFrame":
        """List the stays of the Viterbi path.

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
            sequence, state, start, end (exclusive), duration and confidence. Rows count from 0 in each sequence, and
            confidence is the state's mean smoothed probability. Data with times also gets start_time, end_time and elapsed.
        """
        from statewise.analysis.segments import segment_table

        if is_scan(X, lengths):
            return X.segments(self, y)
        view, batch = self._view_and_batch(X, y, lengths)
        return segment_table(batch.data, batch.path(view.parameters)[1], batch.smoothed(view.parameters), view.states)

    @overload
    def stream(self, *, fleet: Literal[False] = False) -> Stream: ...
    @overload
    def stream(self, *, fleet: Literal[True]) -> Fleet: ...
    @overload
    def stream(self, *, delay: int, method: str | None = None) -> DelayedStream: ...
    @overload
    def stream(
        self, *, refit_rows: int | None = None, refit_seconds: float | None = None, inertia: float | None = None
    ) -> DriftingStream: ...
    def stream(
        self,
        *,
        fleet: bool = False,
        delay: int | None = None,
        method: str | None = None,
        refit_rows: int | None = None,
        refit_seconds: float | None = None,
        inertia: float | None = None,
    ) -> Stream | Fleet | DelayedStream | DriftingStream:
        """Follow live rows in constant memory, with a copy of this model.

        Parameters
        ----------
        fleet : bool, default False
            Follow many machines by key.
        delay : int, optional
            Decide each row once so many more have arrived.
        method : "smooth" or "viterbi", default "smooth"
            With `delay`: fixed-lag smoothing, or online Viterbi.
        refit_rows, refit_seconds : number, optional
            Follow a drifting sensor, by estimating the emission anew after so many rows or seconds.
        inertia : float, default 100
            With those: the rows that each state's present emission is worth against the new ones.

        Returns
        -------
        Stream, Fleet, DelayedStream or DriftingStream
            By default a `Stream`, whose `update(row)` returns that row's filtered probabilities.
        """
        delayed = _without_none(delay=delay, method=method)
        drifting = _without_none(refit_rows=refit_rows, refit_seconds=refit_seconds, inertia=inertia)
        if bool(fleet) + bool(delayed) + bool(drifting) > 1:
            raise InputError(
                f"stream cannot take {' with '.join([*delayed, *drifting] + ['fleet'] * bool(fleet))}: "
                "it takes fleet, or delay and method, or refit_rows, refit_seconds and inertia"
            )
        if delayed or drifting:
            return DelayedStream(self, **delayed) if delayed else DriftingStream(self, **drifting)
        return Fleet(self) if fleet else Stream(self)

    # Simulation and description

    def sample(self, n: int, random_state: Seed = None, *, inputs: Inputs = None) -> tuple[np.ndarray, np.ndarray]:
        """Simulate one sequence.

        Parameters
        ----------
        n : int
            Its number of rows.
        random_state : int or Generator, optional
            Seeds the draw.
        inputs : array or frame of shape (n, inputs), optional
            The input columns, for a model that has any.

        Returns
        -------
        X : ndarray of shape (n, columns)
            The rows as the emission sees them, that is, after any preparing steps.
        states : ndarray of shape (n,)
            The states' names.
        """
        view = self.view()
        check_memory(48 * whole_number("n", n, 1), f"a sample of {n:,} rows")
        rng = generator(random_state)
        path = view.chain.sample(n, rng, inputs)
        return sample_rows(view.emission, path, rng, inputs), _named(view.chain.owners[path], view.states)

    def forecast(self, X: Data, steps: int, *, lengths: Lengths = None, inputs: Inputs = None) -> Forecast | Any:
        """Predict the rows after the last.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            Of shape (rows, columns) for one sequence.
        steps : int
            How many rows ahead.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.
        inputs : array or frame of shape (steps, inputs), optional
            The future input columns, for a model that has any.

        Returns
        -------
        Forecast, or a list of them for several sequences
            It has `probabilities`, `mean`, `variance` and `interval(level)`.
        """
        view, batch = self._view_and_batch(X, None, lengths)
        return forecast(batch, view.parameters, whole_number("steps", steps, 1), inputs)

    def estimates(
        self,
        X: Data,
        level: float = 0.95,
        *,
        y: Labels | None = None,
        lengths: Lengths = None,
        at: Mapping[str | int, ArrayLike] | None = None,
        bootstrap: int = 0,
        random_state: Seed = 0,
    ) -> "pl.DataFrame":
        """Give each parameter a standard error, from the observed information, and a confidence interval.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            The data that the model was fitted to.
        level : float, default 0.95
            Of the intervals. They are symmetric in the log of a positive value, and in the logit of a probability.
        y : array of shape (rows,) or str, optional
            The labels that it was fitted with.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.
        at : dict of input to values, optional
            In place of the parameters, give the transitions, mean stays and stationary distribution at these values of
            the inputs. Inputs that are left out stay at their centre.
        bootstrap : int, default 0
            Take the errors and the intervals from so many fits to data that is simulated from the model.
        random_state : int or Generator, default 0
            Seeds the bootstrap.

        Returns
        -------
        polars.DataFrame
            parameter, state (null if all share it), term, estimate, error, low, high and note. Mean stays and the
            stationary distribution come last. A value that is "at a boundary", "not identified" or "frozen" has that
            note, and no error or interval.
        """
        from statewise.analysis.estimates import estimate_table

        samples = 0 if bootstrap == 0 else whole_number("bootstrap, unless it is 0,", bootstrap, 2)
        with single_threaded_blas():
            return estimate_table(*self._view_and_batch(X, y, lengths), level, at, samples, generator(random_state))

    def summary(self, X: Data | None = None, *, lengths: Lengths = None) -> "Summary":
        """Describe the fit, and what to doubt about it.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences, optional
            Data to check the model against. By default, what the fit noted of its training data is used.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        Summary
            Print it, or read its tables.
        """
        from statewise.analysis.summary import summarise

        view, fitted = self.view(), vars(self).get
        batch = None if X is None else view.batch(X, None, lengths)
        return summarise(
            view, batch, fitted("fit_record_"), fitted("data_checks_"), fitted("n_iter_", 0), fitted("stop_reason_")
        )

    # Fitted attributes

    @property
    def start_(self) -> np.ndarray:
        """The probability of each state at the first row, of shape (states,)."""
        return self.chain_.start if "chain_" in vars(self) else self._editable("start")

    @start_.setter
    def start_(self, value: ArrayLike) -> None:
        if "chain_" in vars(self):
            self.chain_ = _opened(replace(self.chain_, start=value, stationary=False).checked())
        else:
            replace(chain_arguments(self), start=value).check()
            self.start = value

    @property
    def transitions_(self) -> np.ndarray:
        """The probability of each next state (columns) from each state (rows), of shape (states, states)."""
        if "chain_" in vars(self):
            if not (self.chain_.transitions_are_derived or self.chain_.stationary):
                return self.chain_.transitions
        elif chain_arguments(self).kind not in ("order", "chain"):
            return self._editable("transitions")
        return _read_only(self.view().chain.transitions)

    @transitions_.setter
    def transitions_(self, value: ArrayLike) -> None:
        if "chain_" in vars(self):
            self.chain_ = self.chain_.with_transitions(value)
        else:
            replace(chain_arguments(self), transitions=value).check()
            self.transitions = value

    @property
    def durations_(self) -> np.ndarray:
        """For a model with durations, the probability of a dwell time of 1, 2, ... rows, of shape (states, longest)."""
        if (table := self.chain_.duration_table()) is None:
            raise AttributeError("durations_")
        return _read_only(table)

    @property
    def n_parameters_(self) -> int:
        """The number of free values: structural zeros and frozen values do not count, and shared ones count once."""
        return self.view().n_parameters

    # For code that builds on a model

    @property
    def holds_parameters(self) -> bool:
        """Whether the parameters are fitted attributes, and not just arguments."""
        return "chain_" in vars(self) or "emission_" in vars(self)

    def view(self) -> ModelView:
        """Take the model's present parameters, checked, for code that builds on it.

        Returns
        -------
        ModelView
            A read-only record, which can also prepare data as the model does.
        """
        held = self.__dict__
        values = [*map(held.get, _OF_FITTED if "history_" in held else _OF_GIVEN)]
        if self._copies:
            self._apply_edits()
            values = [*map(held.get, _OF_GIVEN), self._copies.get("chain", [None])[0]]
        present, known = snapshot(values), _checked.get(self)
        if known is None or known[0] != present:
            names = parameter_names("frozen", self.frozen), parameter_names("shared", self.shared)
            known = _checked[self] = present, *self._checked_parameters(), *names
        _, parameters, states, frozen, shared = known
        steps = held["steps_"] if "steps_" in held else self._given_steps()
        settings = frozen, self.prior, self.bounds, self.stays, self.n_jobs, shared
        return ModelView(parameters, [*states], held.get("columns_"), steps, *settings)

    def spec(self) -> ModelSpec:
        """Take the model's arguments, checked, for code that fits it in another way.

        Returns
        -------
        ModelSpec
            A read-only record, which can also prepare training data as `fit` does.
        """
        self._refuse_edited_chain()
        self._apply_edits()
        return ModelSpec.of(self)

    def reading(self) -> Reading:
        """Take the fitted attributes that say how data is read, for `reset`.

        Returns
        -------
        dict
            Those of `columns_`, `n_features_in_`, `steps_` and `fingerprint_` that a fit has set.
        """
        return {name: vars(self)[name] for name in Reading.__annotations__ if name in vars(self)}  # type: ignore[return-value]

    def reset(self, reading: Reading | None = None) -> None:
        """Drop every fitted attribute, so that only the arguments remain.

        Parameters
        ----------
        reading : dict, optional
            How to read data from now on, as `reading` returns it.
        """
        self._apply_edits()
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_") and name != "_copies"}
        self.__dict__ = {**kept, **(reading or {})}

    def set_fitted(self, reading: Reading, problem: Problem, outcome: Outcome) -> None:
        """Replace every fitted attribute by the result of a fit that `statewise.learn` has run.

        Parameters
        ----------
        reading : dict
            How the training data was read.
        problem : Problem
            What was fitted.
        outcome : Outcome
            The final EM run.
        """
        run = outcome.run
        chain, emission = run.parameters.chain.checked(), run.parameters.emission.checked()
        checks = check_fit(problem, run.parameters, outcome.sample)
        record = with_likelihood(outcome.record, problem, Parameters(chain, emission), len(run.history))
        self.reset(reading)
        self.chain_, self.emission_, self.states_ = chain, emission, problem.config.states
        self.history_, self.n_iter_ = run.history, len(run.history)
        self.converged_, self.stop_reason_ = run.reason != CAPPED, run.reason
        self.fit_record_, self.data_checks_ = record, checks
        if run.expected is not None:
            self.online_ = OnlineState.after_fit(problem.rules, run.expected)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the arguments, with any edits to a given model's `emission_` and the like.

        Parameters
        ----------
        deep : bool, default True
            Whether to add those of the emission and the steps, as `emission__means`.

        Returns
        -------
        dict
            By name.
        """
        self._apply_edits()
        return super().get_params(deep)

    if not TYPE_CHECKING:  # a type checker would take any attribute to exist, and allow assigning to any

        def __new__(cls, *arguments, **keywords):
            """Answer one of hmmlearn's argument names with ours. A subclass's own constructor may take any."""
            if cls.__init__ is HMM.__init__ and (found := sorted(keywords.keys() & hmmlearn_names.ARGUMENTS.keys())):
                raise TypeError(f"HMM has no argument {found[0]!r}: use {hmmlearn_names.ARGUMENTS[found[0]]}")
            return super().__new__(cls)

        __new__.__signature__ = inspect.signature(__init__)  # which `help` would otherwise not show

        def __getattr__(self, name: str) -> Any:
            """The fitted attributes of a model that was given its parameters."""
            if name in _FITTED:
                return self._editable(name.removesuffix("_"))
            if name in ("columns_", "steps_") and self.__sklearn_is_fitted__():
                return None if name == "columns_" else self._given_steps()
            if name in ("start_", "transitions_", "n_parameters_", "durations_") and "chain_" not in vars(self):
                self.view()  # the property has failed, and Python has dropped the reason: raise it again
            hint = f": it is called {hmmlearn_names.ATTRIBUTES[name]}" if name in hmmlearn_names.ATTRIBUTES else ""
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")

        def __setattr__(self, name: str, value: Any) -> None:
            if name in hmmlearn_names.ATTRIBUTES:
                raise InputError(
                    f"setting {name} would change nothing: it is called {hmmlearn_names.ATTRIBUTES[name]} here"
                )
            if name in ("emission_", "states_") and not self.holds_parameters:
                name = name.removesuffix("_")
            if self._copies and name in _OF_GIVEN:
                outdated = name, "chain" if name in _CHAIN_ARGUMENTS else name
                self._copies = {key: entry for key, entry in self._copies.items() if key not in outdated}
            super().__setattr__(name, value)

    def _editable(self, name: str) -> Any:
        """The copy of an argument that stands for a fitted attribute. It stays the same object while it is up to date."""
        if self._is_edited(name):
            return self._copies[name][0]
        (chain, emission), states = self.spec().given()
        whole = {"chain": chain, "emission": emission, "states": states}
        value = whole[name] if name in whole else getattr(chain, name)
        first = snapshot([value], id)
        if name not in self._copies or self._copies[name][1] != first:
            self._copies = {**self._copies, name: (value, first)}
        return self._copies[name][0]

    def _is_edited(self, name: str) -> bool:
        return name in self._copies and snapshot(self._copies[name][:1], id) != self._copies[name][1]

    def _apply_edits(self) -> None:
        """An edited copy becomes the argument."""
        for name, (value, _) in self._copies.items():
            if name != "chain" and self._is_edited(name):
                vars(self)[name] = value

    def _refuse_edited_chain(self) -> None:
        if self._is_edited("chain"):
            raise InputError(
                "chain_ was changed, but until a fit it only shows the model's arguments: "
                "set start, transitions, durations, substates, inputs or chain instead"
            )

    def _checked_parameters(self) -> tuple[Parameters, list[Any]]:
        if self.holds_parameters:
            if not isinstance(self.chain_, Chain) or not isinstance(self.emission_, Emission):
                raise InputError("the model's chain_ and emission_ must be a chain and an emission")
            parameters = Parameters(_opened(self.chain_.checked()), self.emission_.checked())
            states = state_names(self.states_)
            if not parameters.emission.is_complete or len(states) != parameters.chain.owners.max() + 1:
                raise InputError("the model's emission_ lacks a parameter, or its states_ do not match its transitions")
        else:
            parameters, states = self.spec().given()
        require_agreement(parameters)
        return parameters, states

    def _given_steps(self) -> list[Step]:
        if self.prepare is None:
            return []
        steps: list[Any] = list(self.prepare) if isinstance(self.prepare, list | tuple) else [self.prepare]
        if not all(hasattr(step, "n_features_in_") for step in steps):
            raise UnfittedError("the steps in prepare are not fitted: fit them, or the model")
        return steps

    def _view_and_batch(self, X: Data, y: Labels | None, lengths: Lengths) -> tuple[ModelView, Batch]:
        view = self.view()
        return view, view.batch(X, y, lengths)

    # scikit-learn, notebooks and model files

    def __sklearn_is_fitted__(self) -> bool:
        is_given = isinstance(self.emission, Emission) and self.emission.is_complete
        return "emission_" in vars(self) or (is_given and chain_arguments(self).is_complete)

    def _repr_mimebundle_(self, **options: object) -> dict[str, str]:
        """In a notebook, a model that has its parameters shows its summary."""
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return {"text/plain": repr(self), "text/html": self.summary()._repr_html_()}

    def _stored_state(self) -> dict[str, Any]:
        self._refuse_edited_chain()
        self._apply_edits()
        return super()._stored_state()

    def _check_restored(self) -> None:
        if self.__sklearn_is_fitted__() or "chain_" in vars(self):
            view = self.view()
            if not all(isinstance(name, str) for name in view.columns or ()):
                raise InputError("the model's columns must be names")
            if not all(isinstance(step, Step) for step in view.steps):
                raise InputError("the model's steps must come from statewise.prepare")


def _named(path: np.ndarray, states: list[Any]) -> np.ndarray:
    are_numbered = states == list(range(len(states))) and not isinstance(states[0], bool)
    return path if are_numbered else names_array(states)[path]


def _read_only(values: np.ndarray) -> np.ndarray:
    return np.broadcast_to(values, values.shape)


def _opened(chain: Chain) -> Chain:
    """The chain, allowing every start and transition that a user has given a probability."""
    return replace(
        chain, can_start=chain.can_start | (chain.start > 0), can_move=chain.can_move | (chain.transitions > 0)
    )


def _without_none(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
