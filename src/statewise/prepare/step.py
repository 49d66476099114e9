"""The base class of preparing steps: columns, input forms, fitting and saving."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.exceptions import NotFittedError

from statewise.data import Data, Sequences, as_sequences
from statewise.errors import InputError
from statewise.estimator import BaseEstimator, TransformerMixin
from statewise.limits import check_limit, check_memory
from statewise.names import Names, feature_names, find_columns, listed, name_list, quoted
from statewise.prepare.context import Context
from statewise.storage import Stored
from statewise.validation import Lengths

Prepared: TypeAlias = (
    np.ndarray | Any
)  # or a list, or Sequences, as X is; a full union would make every caller narrow it
_LARGEST_COUNT = 10**12  # beyond any real window, and far from overflowing a row number


class Step(Stored, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The base class of preparing steps: scikit-learn transformers that never cross the end of a sequence.

    Attributes
    ----------
    keeps_rows : bool
        Whether there is one output row for each input row.
    causal : bool
        Whether an output row depends on no later row.
    memory : int
        How many earlier input rows an output row depends on.
    columns_in_, columns_out_ : tuple of str or None
        The column names, or None for unnamed data.
    chosen_, passed_ : ndarray of int
        The positions of the columns that the step works on, and of those that pass through unchanged.
    """

    keeps_rows: ClassVar[bool] = True
    causal = True
    columns: Any = None

    @property
    def memory(self) -> int:
        return 0

    def fit(self, X: Data, y: object = None, lengths: Lengths = None) -> Self:
        """Record the columns of the data, and estimate what the step needs from it.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns), frame, list of them or Sequences
            The data, in any form that `HMM` takes.
        y : object, optional
            Ignored.
        lengths : array of shape (n_sequences,), optional
            The number of rows in each sequence, if `X` holds several one after another.

        Returns
        -------
        Step
            This step, fitted.
        """
        self._check_arguments()
        sequences = as_sequences(X, lengths)
        sequences.require_finite()
        draft = copy(self)  # a refusal leaves this step as it was
        draft._fit_columns(sequences)
        draft._fit(draft.as_numbers(sequences))
        self.__dict__.update(draft.__dict__)
        return self

    def transform(self, X: Data, lengths: Lengths = None) -> Prepared:
        """Prepare data.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns), frame, list of them or Sequences
            The data, in any form that `HMM` takes.
        lengths : array of shape (n_sequences,), optional
            The number of rows in each sequence, if `X` holds several one after another.

        Returns
        -------
        ndarray, list of ndarray or Sequences
            Arrays and lists keep their layout, always with a last axis of columns. Frames and `Sequences` give
            `Sequences`.
        """
        return self._transformed(self._accept(X, lengths), X)

    def fit_transform(self, X: Data, y: object = None, lengths: Lengths = None) -> Prepared:
        """Fit the step, and prepare the same data.

        Parameters
        ----------
        X : array of shape (n_rows, n_columns), frame, list of them or Sequences
            The data, in any form that `HMM` takes.
        y : object, optional
            Ignored.
        lengths : array of shape (n_sequences,), optional
            The number of rows in each sequence, if `X` holds several one after another.

        Returns
        -------
        ndarray, list of ndarray or Sequences
            Arrays and lists keep their layout, always with a last axis of columns. Frames and `Sequences` give
            `Sequences`.
        """
        sequences = as_sequences(X, lengths)
        return self.fit(sequences, y)._transformed(self._accept(sequences), X)

    def _transformed(self, sequences: Sequences, X: Data) -> Prepared:
        prepared = self._apply(sequences)
        if isinstance(X, Sequences) and not isinstance(X, PreparedFrame):
            return prepared
        if not self.keeps_rows and prepared.form == "stacked" and len(prepared) > 1:
            return prepared  # a bare array would lose the new lengths
        if sequences.columns is None:
            return prepared.restore(prepared.values)
        return PreparedFrame.of(prepared) if prepared.form == "stacked" else prepared

    @property
    def feature_names_in_(self) -> np.ndarray:
        """`columns_in_`, as scikit-learn asks for them."""
        return feature_names(getattr(self, "columns_in_", None))

    def get_feature_names_out(self, input_features: Names = None) -> np.ndarray:
        """Name the output columns.

        Parameters
        ----------
        input_features : list of str, optional
            The names of the input columns. By default those seen in fitting, or x0, x1 and so on.

        Returns
        -------
        ndarray of str, shape (n_columns_out,)
            The names.
        """
        self._require_fitted()
        default = self.columns_in_ or [f"x{place}" for place in range(self.n_features_in_)]
        return np.array(self._names_out(name_list(default if input_features is None else input_features)), dtype=object)

    # Methods for subclasses to override.

    def _check_arguments(self) -> None:
        """Refuse constructor arguments that cannot work."""

    def _fit(self, sequences: Sequences) -> None:
        """Set fitted attributes from all input columns."""

    def _check_values(self, sequences: Sequences) -> None:
        """Refuse cells that the step cannot take."""

    def _new_names(self, chosen: list[str]) -> list[str] | None:
        """The names of the computed columns, which go last; None if they take the place of the chosen ones."""
        return None

    def _compute(self, context: Context) -> np.ndarray:
        """The computed columns for `context.rows`, from the chosen columns, which it must not write to."""
        raise NotImplementedError

    # Methods that all steps share.

    def _fit_columns(self, sequences: Sequences) -> None:
        self.n_features_in_ = sequences.values.shape[1]
        self.columns_in_ = sequences.columns
        self.chosen_ = self._find(self.columns, "columns")
        self.passed_ = np.setdiff1d(np.arange(self.n_features_in_ if self.keeps_rows else 0), self.chosen_)

    def _find(self, wanted: Names, argument: str) -> np.ndarray:
        """The positions of input columns given by name or by position; of all of them for None."""
        if wanted is None:
            return np.arange(self.n_features_in_)
        available = self._names_in()
        positions = {str(place): name for place, name in enumerate(available)}
        names = [name if name in available else positions.get(name, name) for name in name_list(wanted)]
        if not names:
            raise InputError(f"{type(self).__name__}: {argument} is empty")
        return np.array([available.index(name) for name in find_columns(names, available, type(self).__name__)])

    def _names_in(self) -> list[str]:
        return name_list(self.columns_in_ or range(self.n_features_in_))

    def _names_out(self, names: list[str]) -> list[str]:
        new = self._new_names([names[place] for place in self.chosen_])
        return names if new is None else [names[place] for place in self.passed_] + new

    @property
    def columns_out_(self) -> tuple[str, ...] | None:
        return None if self.columns_in_ is None else tuple(self._names_out(list(self.columns_in_)))

    def _require_fitted(self) -> None:
        if not hasattr(self, "chosen_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit or fit_transform first")

    def _accept(self, X: Data, lengths: Lengths = None) -> Sequences:
        self._require_fitted()
        sequences = as_sequences(X, lengths, columns=self.columns_in_)
        if (width := sequences.values.shape[1]) != self.n_features_in_:
            raise InputError(f"{type(self).__name__} was fitted on {self.n_features_in_} columns, and X has {width}")
        sequences = self.as_numbers(sequences)
        sequences.require_finite()
        self._check_values(sequences)
        return sequences

    def as_numbers(self, sequences: Sequences) -> Sequences:
        """Code the words that this step knows as numbers, and refuse any other text.

        Parameters
        ----------
        sequences : Sequences
            The step's input.

        Returns
        -------
        Sequences
            The same rows, with no text.
        """
        sequences.require_numbers()
        return sequences

    def _apply(self, sequences: Sequences) -> Sequences:
        values = self._rows_out(Context.whole(sequences.values, sequences.offsets))
        check_limit("columns", values.shape[1])
        return sequences.with_values(values, self._output_names(sequences))

    def _output_names(self, sequences: Sequences) -> tuple[str, ...] | None:
        return None if sequences.columns is None else tuple(self._names_out(list(sequences.columns)))

    def _rows_out(self, context: Context) -> np.ndarray:
        """All output columns for `context.rows`, from all input columns."""
        takes_all = np.array_equal(self.chosen_, np.arange(self.n_features_in_))
        chosen = context.values if takes_all else np.take(context.values, self.chosen_, axis=1)
        computed = self._compute(replace(context, values=chosen))
        if self._new_names([]) is not None:
            return np.hstack([context.current[:, self.passed_], computed]) if len(self.passed_) else computed
        if takes_all:
            return computed
        values = context.current.copy()
        values[:, self.chosen_] = computed
        return values

    def _check_restored(self) -> None:
        self._check_arguments()
        if not hasattr(self, "chosen_"):
            return
        check_limit("columns", self.n_features_in_)
        names = self._names_in()
        rows = 3 if self.keeps_rows else self.memory + 1  # fitted arrays of the wrong shape fail on trial rows
        check_memory(64 * rows * len(names), f"a trial of its {type(self).__name__}")
        trial = self._apply(Sequences.stacked(np.ones((rows, len(names))))).values
        shape = (rows if self.keeps_rows else len(trial), len(self._names_out(names)))
        if len(names) != self.n_features_in_ or trial.shape != shape:
            raise InputError(f"the parts of its {type(self).__name__} do not fit together")

    def _require_count(self, argument: str, least: int = 1) -> None:
        value = getattr(self, argument)
        if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= _LARGEST_COUNT:
            raise InputError(f"{type(self).__name__}: {argument} must be a whole number from {least} up, not {value!r}")

    def _require_choice(self, argument: str, value: object, choices: Iterable[str]) -> None:
        if value not in tuple(choices):
            raise InputError(f"{type(self).__name__}: {argument} {quoted(value)} is none of {listed(list(choices))}")


class PreparedFrame(Sequences):
    """A step's output for one frame: `Sequences` that scikit-learn's estimators can also read as an array."""

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return self.values.astype(dtype or self.values.dtype, copy=bool(copy))

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows and columns. Several sequences have none, so that a search still splits them by sequence."""
        if len(self) > 1:
            raise AttributeError("several sequences have no shape: see n_rows and n_columns")
        return self.values.shape

    @property
    def ndim(self) -> int:
        """The length of `shape`."""
        return len(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.values[index] if isinstance(index, tuple) else super().__getitem__(index)
