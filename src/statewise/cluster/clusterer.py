"""`Clusterer`: a mixture of HMMs over whole sequences."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone

from statewise.cluster.search import Search, allowed_clusters, describe, memberships, sample_sequences, without_inputs
from statewise.data import Data, Labels, Sequences
from statewise.emissions import default_emission
from statewise.emissions.base import Inputs
from statewise.engine import Labels as RowMasks
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.hmm import HMM
from statewise.learn.batch import Batch
from statewise.learn.baum_welch import Run
from statewise.learn.fit import fit_model
from statewise.learn.labels import RowLabels, names_array, state_names
from statewise.learn.problem import FitConfig, Training
from statewise.learn.quasi_newton import finish
from statewise.learn.search import Outcome, run_final_em
from statewise.model import StateName, UnfittedError
from statewise.storage import Stored
from statewise.validation import Lengths, Seed, Shapes, generator, is_automatic

if TYPE_CHECKING:
    import polars as pl

_MOST_CLUSTERS = 10
_PATIENCE = 2  # further clusters that may fail to improve BIC before the choice is made
_QUICK_STARTS, _STARTS = 2, 10  # for each candidate, and for the chosen one
_AMPLE_WORK = 5e5  # rows times states, above which it gets fewer
_EASY = 0.5  # if more of the starts reach one optimum, a better one is unlikely
_TRIES_PER_START = 6  # otherwise, the moves in a row that may fail before the search ends
_OWN = ("states", "start", "topology")  # the arguments in which the clusters' models may differ


class Clusterer(Stored, BaseEstimator, tag="Clusterer"):
    """A mixture of HMMs: each whole sequence comes from one cluster's model.

    Parameters
    ----------
    model : HMM or list of HMM, optional
        What each cluster's model is like; by default `HMM()`. An open number of states is chosen by BIC. A list has a
        model for each cluster, and they may differ in `states`, `start` and `topology`.
    clusters : int or list of names, optional
        By default one for each model of a list, else those of the labels, else chosen by BIC.
    inputs : column or list of columns, optional
        The columns whose first row sets the probability of each cluster, through a softmax. They may hold text.
    random_state : int, Generator or None, default 0
        Seeds the search.

    Attributes
    ----------
    clusters_ : list
        Their names. Numbered clusters of one model come largest first.
    weights_ : ndarray of shape (clusters,)
        Each one's share of the training sequences.
    labels_ : ndarray of shape (sequences,)
        The cluster of each training sequence.
    model_ : HMM
        The mixture as one HMM, with states named "cluster/state". It decodes, forecasts and streams.
    state_clusters_ : ndarray of shape (states,)
        The place in `clusters_` of each of its states.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> runs = [np.arange(60) // stay % 2 * 5 + rng.normal(size=60) for stay in (20, 20, 20, 2, 2)]
    >>> sw.Clusterer(sw.HMM(2), 2).fit(runs).predict(runs)
    array([0, 0, 0, 1, 1])
    """

    clusters_: list[Any]
    weights_: np.ndarray
    labels_: np.ndarray
    model_: HMM
    state_clusters_: np.ndarray

    def __init__(
        self,
        model: HMM | Sequence[HMM] | None = None,
        clusters: int | Sequence[StateName] | None = None,
        *,
        inputs: str | int | Sequence[str] | Sequence[int] | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.model = model
        self.clusters = clusters
        self.inputs = inputs
        self.random_state = random_state

    def fit(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> Self:
        """Learn the clusters and their models by EM, from several partitions of the sequences.

        Parameters
        ----------
        X : frame, Sequences, or a list of sequences
            The sequences.
        y : array of shape (sequences,) or str, optional
            The cluster's name where it is known, and None elsewhere. Or a column of `X`.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        Clusterer
            This model.
        """
        models, rng = self._models(), generator(self.random_state)
        if isinstance(y, str) and not isinstance(X, Sequences):
            X, lengths = Sequences(X, lengths=lengths, ignore=y), None
        training = models[0].spec().training(X, None, lengths)
        data, rows = training.data, None if y is None else RowLabels(training.data, y)
        names = self._names(len(models), [] if rows is None else rows.names())
        if len(data) < len(names or [0, 1]):
            raise InputError(
                f"X has too few sequences ({len(data)}) for {len(names or [0, 1])} clusters: divide the rows with "
                "by (--by), a list or a 3-D array. To find states in one sequence, use statewise.HMM"
            )
        labels = None if rows is None or names is None else rows.for_states(names)
        with single_threaded_blas():
            search = self._searched(models, training, names, labels, rng)
            problem, parameters, clusters = search.problem, search.best.run.parameters, search.clusters
            if len(models) == 1 and labels is None and list(search.names) == list(range(len(search.names))):
                sizes = memberships(problem.batch, parameters, clusters).sum(axis=0)
                parameters = parameters.take_states(np.argsort(-sizes[clusters], kind="stable"))
            outcome = run_final_em(problem, Outcome(Run(parameters)))
            finish(problem, outcome)
        config = problem.config
        chain = {
            name: getattr(config.chain, name) for name in ("start", "transitions", "topology", "chain", "start_inputs")
        }
        model = clone(models[0]).set_params(states=config.states, emission=config.emission, **chain)
        model.set_fitted(training.source, problem, outcome)
        shares = memberships(problem.batch, outcome.run.parameters, clusters)
        self.model_, self.clusters_, self.state_clusters_ = model, list(search.names), clusters
        self.weights_, self.labels_ = shares.mean(axis=0), names_array(self.clusters_)[shares.argmax(axis=1)]
        return self

    def predict_proba(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Compute each sequence's probability of each cluster.

        Parameters
        ----------
        X, lengths
            As for `fit`.

        Returns
        -------
        ndarray of shape (sequences, clusters)
        """
        view = self._fitted().view()
        return memberships(view.batch(X, None, lengths), view.parameters, self.state_clusters_)

    def predict(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Find each sequence's most likely cluster.

        Parameters
        ----------
        X, lengths
            As for `fit`.

        Returns
        -------
        ndarray of shape (sequences,)
        """
        places = self.predict_proba(X, lengths=lengths).argmax(axis=1)
        return np.asarray(names_array(self.clusters_)[places])

    def score(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> float:
        """Compute the log-likelihood under the mixture.

        Parameters
        ----------
        X, lengths
            As for `fit`.
        y : ignored
            Here for scikit-learn.

        Returns
        -------
        float
        """
        return self._fitted().score(X, lengths=lengths)

    def sample(self, n: int, random_state: Seed = None, *, inputs: Inputs = None) -> tuple[np.ndarray, StateName]:
        """Draw a cluster, and simulate one sequence from it.

        Parameters
        ----------
        n : int
            The number of rows.
        random_state : int, Generator or None
            Seeds the draw.
        inputs : array or frame of shape (n, inputs), optional
            The input columns, if the model has any.

        Returns
        -------
        tuple
            The rows, of shape (n, columns), and the cluster.
        """
        rows, path = self._fitted().sample(n, random_state, inputs=inputs)
        return rows, self.clusters_[self.state_clusters_[self.model_.states_.index(path[0])]]

    def estimates(
        self, X: Data, level: float = 0.95, *, y: Labels | None = None, lengths: Lengths = None
    ) -> "pl.DataFrame":
        """Give each parameter a standard error and a confidence interval.

        Parameters
        ----------
        X, y, lengths
            The data and labels of the fit.
        level : float, default 0.95
            The intervals' coverage.

        Returns
        -------
        polars.DataFrame
            As from `HMM.estimates`. The slopes under "start_inputs" are log-odds against the first cluster.
        """
        from statewise.analysis.estimates import estimate_table

        view = self._fitted().view()
        data = view.sequences(X, lengths)
        if (labels := None if y is None else RowLabels(data, y).for_states(self.clusters_)) is not None:
            allowed_clusters(labels, data)
            labels = RowMasks(labels.codes, labels.allowed[:, self.state_clusters_])
        with single_threaded_blas():
            return estimate_table(view, Batch(data, view.parameters, labels, view.n_jobs), level, None, 0, generator(0))

    def _fitted(self) -> HMM:
        if "model_" not in vars(self):
            raise UnfittedError("this clusterer is not fitted: call fit")
        return self.model_

    def _models(self) -> list[HMM]:
        """The model, or one for each cluster, checked."""
        models = (
            list(self.model) if isinstance(self.model, list | tuple) else [HMM() if self.model is None else self.model]
        )
        if not (found := [each for each in models if isinstance(each, HMM)]) or len(found) < len(models):
            raise InputError(f"model must be a statewise.HMM, or a list of them, not {self.model!r:.200}")
        if len({repr(clone(each).set_params(**dict.fromkeys(_OWN))) for each in found}) > 1:
            raise InputError(f"the clusters' models may differ only in {', '.join(_OWN)}")
        for model in found:
            spec = model.spec()
            refused = {
                "chain": model.chain is not None,
                "start_inputs (give the clusterer inputs)": model.start_inputs is not None,
                "stationary start": isinstance(model.start, str),
                "bounds": spec.bounds is not None,
                "stays, substates or durations for each state": any(
                    isinstance(each, dict | list | tuple | np.ndarray)
                    for each in (model.stays, model.substates, model.durations)
                ),
                "frozen transitions": any(name.startswith("transitions") for name in spec.frozen),
                "index in frozen or shared": any("[" in name for name in spec.frozen | spec.shared),
                f"{spec.chain.kind}, if the membership has inputs": self.inputs is not None and spec.chain.kind,
            }
            if what := next((name for name, holds in refused.items() if holds), None):
                raise InputError(f"a cluster's model can have no {what}")
        return found

    def _names(self, models: int, labelled: list[Any]) -> list[Any] | None:
        """The clusters' names, or None if their number is to be chosen."""
        if self.clusters is not None and not isinstance(self.clusters, Integral | list | tuple | np.ndarray):
            raise InputError(f"clusters must be a whole number or a list of names, not {self.clusters!r}")
        if isinstance(self.clusters, Integral) and int(self.clusters) < 1:
            raise InputError(f"clusters must be at least 1, not {self.clusters}")
        given = self.clusters if self.clusters is not None else models if models > 1 else None
        if given is None:
            return labelled or None
        names = state_names(given)
        if models not in (1, len(names)):
            raise InputError(f"there are {models} models for {len(names)} clusters")
        if isinstance(given, Integral) and not set(labelled) <= set(names):
            return (labelled + [name for name in names if name not in labelled])[: len(names)]
        return names

    def _searched(
        self,
        models: list[HMM],
        training: Training,
        names: list[Any] | None,
        labels: RowMasks | None,
        rng: np.random.Generator,
    ) -> Search:
        """Fit one model to all the sequences, compare the open numbers of clusters and states, and search the best."""
        data, shown = training.data, without_inputs(training.data, self.inputs)
        emission = models[0].spec().emission or default_emission(shown)
        problem, outcome = fit_model(
            replace(training, config=replace(training.config, emission=emission), data=shown), rng
        )
        features, whole = describe(problem.batch, outcome.run.parameters), problem.config
        whole = replace(whole, emission=whole.emission.adapted(problem.batch.shown), n_init="auto")
        specs = [model.spec() for model in models]

        kept = sample_sequences(data, labels, rng)
        sample, features = data.take(kept), features[kept]
        known = None if labels is None else labels.take(np.repeat(np.isin(np.arange(len(data)), kept), data.lengths))

        def tried(names: list[Any], states: list[Any]) -> Search:
            own: list[FitConfig] = [
                replace(whole, chain=spec.chain, states=spec.declared_states(emission) or states) for spec in specs
            ]
            search = Search(own * (len(names) // len(own)), names, sample, self.inputs, known, rng)
            search.explore(features, _QUICK_STARTS if len(names) > 1 else 1)
            return search

        def with_best_states(names: list[Any], most: int) -> Search:
            """More clusters need no more states each, so states are taken away for as long as BIC allows."""
            if len(names) == 1 or all(spec.declared_states(emission) for spec in specs):
                return tried(names, whole.states)
            found = tried(names, list(range(most)))
            for count in range(most - 1, 0, -1):
                if (fewer := tried(names, list(range(count)))).bic > found.bic:
                    break
                found = fewer
            return found

        best = with_best_states(names or [0], len(whole.states))
        for count in range(2, min(_MOST_CLUSTERS, len(data)) + 1) if names is None else ():
            rival = with_best_states(list(range(count)), len(best.configs[0].states))
            best = min(best, rival, key=lambda each: each.bic)
            if count - len(best.names) >= _PATIENCE:
                break
        share = min(1.0, _AMPLE_WORK / (sample.n_rows * len(best.clusters)))
        starts = max(_QUICK_STARTS, round(_STARTS * share)) if is_automatic(models[0].n_init) else int(models[0].n_init)
        if len(best.names) > 1:
            is_easy = best.explore(features, starts) > _EASY
            best.refine(features, patience=starts // 3 if is_easy else _TRIES_PER_START * starts)
        if len(kept) == len(data):
            return best
        everyone = Search(best.configs, best.names, data, self.inputs, labels, rng)
        everyone.trials = best.trials
        return everyone

    def _check_restored(self) -> None:
        if "model_" in vars(self):
            shapes = Shapes(clusters=len(state_names(self.clusters_)), states=len(self.model_.view().states))
            shapes.check("weights", self.weights_, "clusters")
            self.state_clusters_ = shapes.check("state_clusters", self.state_clusters_, "states").astype(np.int64)
            if set(self.state_clusters_) != set(range(len(self.clusters_))):
                raise InputError("each state needs a cluster, and each cluster a state")
