"""What a classifier with a model for each label says about sequences."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from statewise.classify.calibration import novelty_limit, posterior
from statewise.classify.labelled import per_sequence, prior_of
from statewise.classify.scoring import column_names, conditioned_rows, log_likelihoods, own_fits, scored_rows
from statewise.data import Sequences, as_sequences
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.hmm.base import UnfittedError
from statewise.learn.labels import names_array, state_names
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive, whole_number

if TYPE_CHECKING:
    import polars as pl

UNKNOWN = "unknown"
_USUAL_RATE = 0.05
FITTED = ("models_", "counts_", "columns_", "steps_", "spread_", "temperature_", "held_out_")


class Library(Stored, ClassifierMixin, BaseEstimator):
    """Until a fit, the fitted attributes are those of the given models, if they are complete."""

    model: Any
    class_prior: Any
    unknown: Any
    n_jobs: Any

    models_: dict[Any, HMM]
    counts_: np.ndarray  # training sequences of each label
    columns_: tuple[str, ...] | None
    steps_: list[Any]
    spread_: np.ndarray | None  # each column's variance within a label
    temperature_: tuple[float, float]
    held_out_: dict[str, np.ndarray]  # scores, rows, truth and novelties of held-out sequences

    def __getattr__(self, name: str) -> Any:
        if name not in (*FITTED, "classes_", "class_prior_"):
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
            "held_out_": {},
        }
        return given[name]

    def __sklearn_is_fitted__(self) -> bool:
        given = list(self.model.values()) if isinstance(self.model, Mapping) else []
        complete = all(isinstance(each, HMM) and each.__sklearn_is_fitted__() for each in given)
        return "models_" in vars(self) or (bool(given) and complete)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the columns of every answer."""
        return names_array(state_names(list(self.models_)))

    @property
    def class_prior_(self) -> np.ndarray:
        """Each label's probability before a sequence is seen."""
        return prior_of(self.class_prior, list(self.models_), self.counts_)

    def log_likelihoods(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """(sequences, labels) log-likelihoods."""
        return self._scored(X, lengths)[1]

    def predict_log_proba(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """The log of `predict_proba`, which keeps the smallest probabilities apart."""
        return self._log_posterior(*self._scored(X, lengths))

    def predict_proba(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """(sequences, labels) probabilities, given that the label is one of the known ones."""
        return np.asarray(np.exp(self.predict_log_proba(X, lengths=lengths)))

    def predict(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """Each sequence's likeliest label, or "unknown" if that is switched on and no label fits."""
        data, scores = self._scored(X, lengths)
        best = self._log_posterior(data, scores).argmax(axis=1)
        if not self._rate():
            return np.asarray(self.classes_[best])
        return np.asarray(
            names_array([*self.classes_.tolist(), UNKNOWN])[np.where(self._strays(data, scores), -1, best)]
        )

    def novelty(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """How unlike every label each sequence is: the nats a row by which a model of its own beats the best label's."""
        return self._novelty(list(self.models_.values()), *self._scored(X, lengths))

    def rank(self, X: Any, top: int | None = None, *, lengths: Any = None) -> pl.DataFrame:
        """Each sequence's `top` labels, best first: sequence, rank, label, probability, log_likelihood and unknown."""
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
                "unknown": self._strays(data, scores)[owners] if self._rate() else np.zeros(len(owners), bool),
            }
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """The share of sequences that get their label."""
        names, truth = per_sequence(self._raw(X, lengths), y, "label")
        right = self.predict(X, lengths=lengths).astype(object) == np.array(names, dtype=object)[truth]
        return float(np.average(right, weights=sample_weight))

    def _raw(self, X: Any, lengths: Any) -> Sequences:
        symbols = next(iter(self.models_.values())).emission_.takes_symbols
        return as_sequences(X, lengths, symbols=symbols, columns=self.columns_)

    def _prepared(self, X: Any, lengths: Any) -> Sequences:
        data = self._raw(X, lengths)
        for step in self.steps_:
            data = step.transform(data)
        return data

    def _scored(self, X: Any, lengths: Any) -> tuple[Sequences, np.ndarray]:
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

    def _novelty(self, models: list[HMM], data: Sequences, scores: np.ndarray) -> np.ndarray:
        rows = scored_rows(data, conditioned_rows(models))
        own = 0.0 if self.spread_ is None else own_fits(models, data, self.spread_)
        return np.where(rows > 0, own - scores.max(axis=1) / np.where(rows > 0, rows, 1), np.inf)

    def _rate(self) -> float:
        """The share of known sequences that may be called unknown."""
        if self.unknown is None or isinstance(self.unknown, bool | np.bool_):
            return _USUAL_RATE if self.unknown else 0.0
        if not isinstance(self.unknown, Real) or not 0 <= float(self.unknown) < 1:
            raise InputError(f"unknown must be True, False or a share below 1, not {self.unknown!r}")
        return float(self.unknown)

    def _strays(self, data: Sequences, scores: np.ndarray) -> np.ndarray:
        limit = novelty_limit(self.held_out_.get("novelties", np.empty(0)), self._rate())
        if limit == np.inf:
            raise InputError("'unknown' needs held-out sequences: fit with it on, and two or more sequences of a label")
        return np.asarray(self._novelty(list(self.models_.values()), data, scores) > limit)

    def _check_restored(self) -> None:
        if "models_" not in vars(self):
            return
        if any(name not in vars(self) for name in FITTED) or not isinstance(self.models_, dict):
            raise InputError("the classifier lacks one of its fitted attributes")
        if not all(isinstance(each, HMM) and each.__sklearn_is_fitted__() for each in self.models_.values()):
            raise InputError("each of the classifier's models must be a fitted HMM")
        if not all(hasattr(step, "transform") for step in self.steps_):
            raise InputError("the classifier's steps must come from statewise.prepare")
        shapes = Shapes(labels=len(self.classes_), settings=2)
        self.counts_ = shapes.check("counts", self.counts_, "labels").astype(np.int64)
        require_positive("temperature", shapes.check("temperature", self.temperature_, "settings")[:1])
        if self.spread_ is not None:
            require_positive("spread", shapes.check("spread", self.spread_, "columns"))
        if len({len(values) for values in self.held_out_.values()}) > 1:
            raise InputError("the classifier's held-out sequences do not agree in number")
