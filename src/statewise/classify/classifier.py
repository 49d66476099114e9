"""`Classifier`: a label for each whole sequence, from one HMM per label."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags

from statewise.classify import training
from statewise.classify.calibration import best_temperature, novelty_limit, posterior
from statewise.classify.held_out import HeldOut, folds
from statewise.classify.labelled import per_sequence, prior_of
from statewise.classify.scoring import column_names, conditioned_rows, log_likelihoods, novelties, scored_rows
from statewise.data import Data, Labels, Sequences, as_sequences
from statewise.errors import InputError
from statewise.estimator import BaseEstimator, ClassifierMixin
from statewise.hmm import HMM
from statewise.learn.labels import names_array, state_names
from statewise.model import StateName, UnfittedError
from statewise.prepare import Step, apply_steps, fit_steps
from statewise.storage import Stored
from statewise.validation import Lengths, Shapes, require_positive, whole_number

if TYPE_CHECKING:
    import polars as pl

UNKNOWN = "unknown"
_USUAL_RATE = 0.05  # of known sequences that are called unknown, with unknown=True
_FITTED = ("models_", "counts_", "columns_", "steps_", "spread_", "temperature_", "held_out_")


class Classifier(Stored, ClassifierMixin, BaseEstimator, tag="Classifier"):
    """Label whole sequences, with an HMM for each label. The highest likelihood × class prior wins.

    Parameters
    ----------
    model : HMM or dict of HMM, optional
        The model that is copied for each label, or one for each. A dict of complete models needs no fit. By default
        five states, started from equal slices of time. Its `prepare` is fitted once, on all labels.
    class_prior : "uniform", array of shape (labels,) or dict, optional
        By default the labels' shares of the training sequences.
    calibrate : bool, default True
        Whether to soften the probabilities by temperature scaling on held-out sequences. It keeps the labels' order.
    unknown : bool or float, default False
        Lets `predict` answer "unknown": the share of known sequences that may get that answer. True means 0.05.
    n_jobs : int, optional
        Threads; by default one per core.

    Attributes
    ----------
    models_ : dict of HMM
        Each label's model, which takes prepared data.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> sequences = [rng.normal(0, deviation, 50) for deviation in (1, 1, 4, 4)]
    >>> classifier = sw.Classifier(sw.HMM(1)).fit(sequences, ["calm", "calm", "rough", "rough"])
    >>> classifier.predict([rng.normal(0, 4, 50)]).tolist()
    ['rough']
    """

    models_: dict[Any, HMM]
    counts_: np.ndarray  # training sequences of each label
    columns_: tuple[str, ...] | None
    steps_: list[Step]
    spread_: np.ndarray | None  # each column's variance within a label
    temperature_: tuple[float, float]  # as `posterior` takes it
    held_out_: HeldOut | None

    def __init__(
        self,
        model: HMM | Mapping[Any, HMM] | None = None,
        *,
        class_prior: ArrayLike | Mapping[Any, float] | None = None,
        calibrate: bool = True,
        unknown: bool | float = False,
        n_jobs: int | None = None,
    ) -> None:
        self.model = model
        self.class_prior = class_prior
        self.calibrate = calibrate
        self.unknown = unknown
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: Labels | None = None, *, lengths: Lengths = None, groups: Labels | None = None) -> Self:
        """Fit a model for each label. A failure leaves the classifier as it was.

        Parameters
        ----------
        X : list of sequences, 3-D array, or Sequences
            Each sequence of shape (rows, columns).
        y : array of shape (sequences,) or str
            Each sequence's label, or the column of `X` that holds it.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks them.
        groups : array of shape (sequences,), optional
            Sequences of one group, such as windows of one recording, are held out together.

        Returns
        -------
        Classifier
            This classifier.
        """
        raw = self._read_training(X, lengths)
        if isinstance(y, str) and y in (raw.columns or ()) and not isinstance(X, Sequences):  # not to be modelled
            raw = Sequences(X, lengths=lengths, ignore=y)
        return self._fit_afresh(raw, *per_sequence(raw, y, "label"), groups)

    def add(self, label: StateName, X: Data, *, lengths: Lengths = None, groups: Labels | None = None) -> Self:
        """Learn a new label, or update a known one by online EM. The other labels' models stay as they are.

        Parameters
        ----------
        label : str or number
            The label of all these sequences.
        X : list of sequences, 3-D array, or Sequences
            Each sequence of shape (rows, columns).
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks them.
        groups : array of shape (sequences,), optional
            Sequences of one group, such as windows of one recording, are held out together.

        Returns
        -------
        Classifier
            This classifier.
        """
        label = state_names([label])[0]
        if not self.__sklearn_is_fitted__():
            raw = self._read_training(X, lengths)
            return self._fit_afresh(raw, [label], np.zeros(len(raw), int), groups)
        draft, data = copy.copy(self), self._prepared(X, lengths)
        widths = {getattr(model, "n_features_in_", None) for model in self.models_.values()} - {None}
        if widths - {data.values.shape[1]}:
            raise InputError(f"X has {data.values.shape[1]} column(s), but the other labels have {widths.pop()}")
        for name in _FITTED:  # given models become its own
            setattr(draft, name, getattr(self, name))
        if label in self.models_:
            draft.models_ = {**self.models_, label: copy.deepcopy(self.models_[label]).partial_fit(data)}
            draft.counts_ = self.counts_ + len(data) * np.array([each == label for each in self.models_])
            draft._calibrate()
        else:
            draft._learn(data, [label], np.zeros(len(data), int), groups)
        self.__dict__.update(vars(draft))
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of every answer."""
        return names_array(state_names(list(self.models_)))

    @property
    def class_prior_(self) -> np.ndarray:
        """Each label's probability before a sequence is seen."""
        return prior_of(self.class_prior, list(self.models_), self.counts_)

    def log_likelihoods(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Score each sequence under each label's model.

        Parameters
        ----------
        X : list of sequences, 3-D array, or Sequences
            Each sequence of shape (rows, columns).
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks them.

        Returns
        -------
        ndarray of shape (sequences, labels)
            In the order of `classes_`.
        """
        return self._scored(X, lengths)[1]

    def predict_log_proba(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Compute the log of `predict_proba`, which keeps the smallest probabilities apart.

        Parameters
        ----------
        X : list of sequences, 3-D array, or Sequences
            Each sequence of shape (rows, columns).
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks them.

        Returns
        -------
        ndarray of shape (sequences, labels)
            In the order of `classes_`.
        """
        return self._log_posterior(*self._scored(X, lengths))

    def predict_proba(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Compute each label's probability, given that the sequence has one of the known labels.

        Parameters
        ----------
        X : list of sequences, 3-D array, or Sequences
            Each sequence of shape (rows, columns).
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks them.

        Returns
        -------
        ndarray of shape (sequences, labels)
            In the order of `classes_`.
        """
        return np.asarray(np.exp(self.predict_log_proba(X, lengths=lengths)))

    def predict(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Find each sequence's likeliest label.

        Parameters
        ----------
        X : list of sequences, 3-D array, or Sequences
            Each sequence of shape (rows, columns).
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks them.

        Returns
        -------
        ndarray of shape (sequences,)
            The labels, with "unknown" where none fits if `unknown` is on.
        """
        data, scores = self._scored(X, lengths)
        best = self._log_posterior(data, scores).argmax(axis=1)
        if not self._rate():
            return np.asarray(self.classes_[best])
        answers = names_array([*self.classes_.tolist(), UNKNOWN])
        return np.asarray(answers[np.where(self._are_unknown(data, scores), -1, best)])

    def novelty(self, X: Data, *, lengths: Lengths = None) -> np.ndarray:
        """Measure how unlike every label each sequence is.

        Parameters
        ----------
        X : list of sequences, 3-D array, or Sequences
            Each sequence of shape (rows, columns).
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks them.

        Returns
        -------
        ndarray of shape (sequences,)
            The nats a row by which an autoregression fitted to the sequence itself beats the best label's model.
        """
        return novelties(list(self.models_.values()), *self._scored(X, lengths), self.spread_)

    def rank(self, X: Data, top: int | None = None, *, lengths: Lengths = None) -> "pl.DataFrame":
        """List each sequence's labels, best first.

        Parameters
        ----------
        X : list of sequences, 3-D array, or Sequences
            Each sequence of shape (rows, columns).
        top : int, optional
            How many labels to list; by default all.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks them.

        Returns
        -------
        polars.DataFrame
            sequence, rank, label, probability, log_likelihood and unknown.
        """
        import polars as pl

        data, scores = self._scored(X, lengths)
        logs = self._log_posterior(data, scores)
        order = np.argsort(-logs, axis=1, kind="stable")[:, : None if top is None else whole_number("top", top, 1)]
        owners, ranks = np.indices(order.shape).reshape(2, -1)
        named = data.names is not None and not isinstance(data.names[0], tuple)
        return pl.DataFrame(
            {
                "sequence": pl.Series(data.names, strict=False).gather(owners) if named else owners,
                "rank": ranks + 1,
                "label": pl.Series(self.classes_.tolist(), strict=False).gather(order.ravel()),
                "probability": np.exp(logs[owners, order.ravel()]),
                "log_likelihood": scores[owners, order.ravel()],
                "unknown": self._are_unknown(data, scores)[owners] if self._rate() else np.zeros(len(owners), bool),
            }
        )

    def score(
        self,
        X: Data,
        y: Labels | None,
        sample_weight: Sequence[float] | np.ndarray | None = None,
        *,
        lengths: Lengths = None,
    ) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : list of sequences, 3-D array, or Sequences
            Each sequence of shape (rows, columns).
        y : array of shape (sequences,) or str
            Each sequence's label, or the column of `X` that holds it.
        sample_weight : array of shape (sequences,), optional
            Each sequence's weight.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks them.

        Returns
        -------
        float
            The share of sequences that get their own label.
        """
        names, truth = per_sequence(self._raw(X, lengths), y, "label")
        right = self.predict(X, lengths=lengths).astype(object) == np.array(names, dtype=object)[truth]
        return float(np.average(right, weights=sample_weight))

    if not TYPE_CHECKING:  # a type checker would take any attribute to exist

        def __getattr__(self, name: str) -> Any:
            """Until a fit, the fitted attributes are those of the given models, if they are complete."""
            if name not in (*_FITTED, "classes_", "class_prior_"):
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            if not self.__sklearn_is_fitted__():
                raise UnfittedError("this classifier is not fitted: call fit or add, or give a dict of complete models")
            if any(each.steps_ for each in self.model.values()):
                raise InputError(
                    "likelihoods compare only on the same data: prepare it first, and give models without steps"
                )
            given = {
                "models_": dict(self.model),
                "counts_": np.zeros(len(self.model), int),
                "columns_": column_names(list(self.model.values())),
                "steps_": [],
                "spread_": None,
                "temperature_": (1.0, 0.0),
                "held_out_": None,
            }
            return given[name]

    def __sklearn_is_fitted__(self) -> bool:
        given = list(self.model.values()) if isinstance(self.model, Mapping) else []
        complete = all(isinstance(each, HMM) and each.__sklearn_is_fitted__() for each in given)
        return "models_" in vars(self) or (bool(given) and complete)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _templates(self) -> list[HMM]:
        templates: list[Any] = list(self.model.values()) if isinstance(self.model, Mapping) else [self.model]
        if self.model is not None and not (templates and all(isinstance(each, HMM) for each in templates)):
            raise InputError(f"model must be a statewise.HMM, or a dict of one for each label, not {self.model!r}")
        return [] if self.model is None else templates

    def _read_training(self, X: Data, lengths: Lengths) -> Sequences:
        symbols = any(getattr(each.emission, "takes_symbols", False) for each in self._templates())
        words = isinstance(X, list) and X and isinstance(X[0], list) and X[0] and isinstance(X[0][0], str)
        return as_sequences(X, lengths, symbols=symbols or bool(words))

    def _fit_afresh(self, raw: Sequences, labels: list[Any], truth: np.ndarray, groups: Labels | None) -> Self:
        draft, data, templates = copy.copy(self), raw, self._templates()
        draft.models_, draft.counts_, draft.held_out_ = {}, np.zeros(0, int), None
        draft.columns_, draft.steps_ = raw.columns, []
        if len({repr(each.prepare) for each in templates}) > 1:
            raise InputError("likelihoods compare only on the same data, so every label's model needs the same prepare")
        if templates and templates[0].prepare is not None:
            draft.steps_, data = fit_steps(templates[0].prepare, raw)
            if len(data) != len(raw):
                raise InputError("prepare changes the number of sequences: cut the windows first, and label each")
        draft.spread_ = training.spread_of([data.take(truth == place) for place in range(len(labels))])
        draft._learn(data, labels, truth, groups)
        self.__dict__.update(vars(draft), n_features_in_=raw.values.shape[1])
        return self

    def _template(self, label: StateName) -> HMM | None:
        """None stands for the default model."""
        if not isinstance(self.model, Mapping):
            return self.model
        if label not in self.model and not self.models_:
            raise InputError(f"model has no entry for the label {label!r}")
        return self.model.get(label)

    def _learn(self, data: Sequences, labels: list[Any], truth: np.ndarray, groups: Labels | None) -> None:
        """Add models for these new labels."""
        if self._rate() and UNKNOWN in labels:
            raise InputError(f"{UNKNOWN!r} is the answer for a sequence that fits no label, so it cannot be a label")
        others, emissions, templates, models = list(self.models_.values()), {}, [], []
        for place, label in enumerate(labels):
            own, given = data.take(truth == place), self._template(label)
            if id(given) not in emissions:
                emissions[id(given)] = training.shared_emission(given, data, others)
            emission = emissions[id(given)]
            template = training.default_model(own, emission, self.spread_) if given is None else clone(given)
            templates.append(template.set_params(emission=emission, n_jobs=self.n_jobs or template.n_jobs))
            models.append(training.fitted(template, label, own))
        self.models_ = {**self.models_, **dict(zip(labels, models, strict=True))}
        self.counts_ = np.append(self.counts_, np.bincount(truth))
        if self.held_out_:  # earlier sequences are gone, so the new labels cannot score them
            scores = np.pad(self.held_out_.scores, ((0, 0), (0, len(labels))), constant_values=-np.inf)
            self.held_out_ = replace(self.held_out_, scores=scores)
        if self.calibrate or self._rate():
            groups = np.arange(len(data)) if groups is None else per_sequence(data, groups, "group")[1]
            self._hold_out(data, truth, groups, dict(zip(labels, templates, strict=True)))
        self._calibrate()

    def _hold_out(self, data: Sequences, truth: np.ndarray, groups: np.ndarray, templates: dict[Any, HMM]) -> None:
        """Score each sequence with a model of its label that has not seen it."""
        first = len(self.models_) - len(templates)
        for models, held in folds(self.models_, templates, data, truth, groups):
            scores = log_likelihoods(models, part := data.take(held), self.n_jobs)
            novel = novelties(models, part, scores, self.spread_) if self._rate() else np.full(len(part), np.nan)
            found = HeldOut(scores, scored_rows(part, conditioned_rows(models)), first + truth[held], novel)
            self.held_out_ = self.held_out_.followed_by(found) if self.held_out_ else found

    def _calibrate(self) -> None:
        held = self.held_out_
        joint = self._log_joint(held.scores if held else np.zeros(len(self.models_)))
        self.temperature_ = best_temperature(joint, held.rows, held.truth) if held and self.calibrate else (1.0, 0.0)

    def _raw(self, X: Data, lengths: Lengths) -> Sequences:
        symbols = next(iter(self.models_.values())).emission_.takes_symbols
        return as_sequences(X, lengths, symbols=symbols, columns=self.columns_)

    def _prepared(self, X: Data, lengths: Lengths) -> Sequences:
        return apply_steps(self.steps_, self._raw(X, lengths))

    def _scored(self, X: Data, lengths: Lengths) -> tuple[Sequences, np.ndarray]:
        data = self._prepared(X, lengths)
        return data, log_likelihoods(list(self.models_.values()), data, self.n_jobs)

    def _log_joint(self, scores: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.asarray(scores + np.log(self.class_prior_))

    def _log_posterior(self, data: Sequences, scores: np.ndarray) -> np.ndarray:
        joint, rows = self._log_joint(scores), scored_rows(data, conditioned_rows(list(self.models_.values())))
        if (impossible := joint.max(axis=1) == -np.inf).any() and not self._rate():
            raise InputError(f"no label's model can produce sequence {impossible.argmax()}")
        blank = impossible | (rows == 0)  # these say nothing about the known labels
        joint[blank] = self._log_joint(np.zeros(joint.shape[1]))
        return np.where(blank[:, None], joint, posterior(joint, rows, *self.temperature_))

    def _rate(self) -> float:
        """The share of known sequences that may be called unknown."""
        if self.unknown is None or isinstance(self.unknown, bool | np.bool_):
            return _USUAL_RATE if self.unknown else 0.0
        if not isinstance(self.unknown, Real) or not 0 <= float(self.unknown) < 1:
            raise InputError(f"unknown must be True, False or a share below 1, not {self.unknown!r}")
        return float(self.unknown)

    def _are_unknown(self, data: Sequences, scores: np.ndarray) -> np.ndarray:
        limit = novelty_limit(self.held_out_.novelties if self.held_out_ else np.empty(0), self._rate())
        if limit == np.inf:
            raise InputError("'unknown' needs held-out sequences: fit with it on, and two or more sequences of a label")
        return np.asarray(novelties(list(self.models_.values()), data, scores, self.spread_) > limit)

    def _check_restored(self) -> None:
        if "models_" not in vars(self):
            return
        if any(name not in vars(self) for name in _FITTED) or not isinstance(self.models_, dict):
            raise InputError("the classifier lacks one of its fitted attributes")
        if not all(isinstance(each, HMM) and each.__sklearn_is_fitted__() for each in self.models_.values()):
            raise InputError("each of the classifier's models must be a fitted HMM")
        if not all(isinstance(step, Step) for step in self.steps_):
            raise InputError("the classifier's steps must come from statewise.prepare")
        shapes = Shapes(labels=len(self.classes_), settings=2)
        self.counts_ = shapes.check("counts", self.counts_, "labels").astype(np.int64)
        require_positive("temperature", shapes.check("temperature", self.temperature_, "settings")[:1])
        if self.spread_ is not None:
            require_positive("spread", shapes.check("spread", self.spread_, "columns"))
