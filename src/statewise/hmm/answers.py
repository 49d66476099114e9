"""What a model with parameters can say about data. Every method that takes `X` also takes `lengths`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from statewise.errors import InputError
from statewise.hmm.informed import Informed
from statewise.hmm.scanned import is_scanned
from statewise.learn.labels import names_array, refuse_lengths
from statewise.limits import check_memory
from statewise.validation import generator, whole_number

if TYPE_CHECKING:
    import polars as pl


class Decoding(NamedTuple):
    """A path, and the log of its joint probability with the data, over all sequences."""

    log_prob: float
    states: Any


class Answers(Informed):
    """Per-row results come back in the shape in which `X` was given, and for a scan as `Tables`."""

    # With metadata routing on, `Pipeline.score` offers sample_weight=None, and fails unless its last step knows the name.
    __metadata_request__score: ClassVar = {"sample_weight": None}

    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """The total log-likelihood; minus infinity if the model cannot produce the data. `y` is ignored."""
        if y is not None and lengths is None and not is_scanned(X, lengths):
            refuse_lengths(y, self._sequences(X, None, self._parameters()[0].emission))
        return float(self.score_sequences(X, lengths=lengths).sum())

    def score_sequences(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """The log-likelihood of each sequence."""
        if is_scanned(X, lengths):
            return np.asarray(X.score_sequences(self))
        batch, parameters, _ = self._batch(X, None, lengths)
        return batch.inference.score(*batch.bind(parameters))

    def score_samples(self, X: Any, *, lengths: Any = None) -> Any:
        """For each row, log p(row given the earlier rows)."""
        batch, parameters, _ = self._batch(X, None, lengths)
        return batch.data.restore(batch.inference.filter(*batch.bind(parameters), probabilities=False)[1])

    def filter(self, X: Any, *, lengths: Any = None) -> Any:
        """Each row's state probabilities given the rows so far."""
        batch, parameters, _ = self._batch(X, None, lengths)
        return batch.data.restore(batch.filtered(parameters))

    def predict_proba(self, X: Any, y: Any = None, *, lengths: Any = None) -> Any:
        """Each row's state probabilities given its whole sequence, and the labels `y`."""
        if is_scanned(X, lengths):
            return X.per_row(self, y, states=False, probabilities=True)
        batch, parameters, _ = self._batch(X, y, lengths)
        return batch.data.restore(batch.smoothed(parameters))

    def decode(self, X: Any, y: Any = None, *, lengths: Any = None) -> Decoding:
        """The most likely path that agrees with the labels `y`, as state names, and its log-probability."""
        if is_scanned(X, lengths):
            return Decoding(*X.decode(self, y))
        batch, parameters, states = self._batch(X, y, lengths)
        scores, path = batch.path(parameters)
        return Decoding(float(scores.sum()), batch.data.restore(named(path, states)))

    def predict(self, X: Any, y: Any = None, *, lengths: Any = None) -> Any:
        """The most likely path that agrees with the labels `y`, as state names."""
        if is_scanned(X, lengths):
            return X.per_row(self, y, states=True, probabilities=False)
        return self.decode(X, y, lengths=lengths).states

    def segments(self, X: Any, y: Any = None, *, lengths: Any = None) -> pl.DataFrame:
        """The stays of the most likely path: sequence, state, start, end (exclusive), duration and confidence.

        Rows count from 0 in each sequence, and confidence is the state's mean smoothed probability. Data with a time
        column also gets start_time, end_time and elapsed.
        """
        from statewise.analysis.segments import segment_table

        if is_scanned(X, lengths):
            return X.segments(self, y)
        batch, parameters, states = self._batch(X, y, lengths)
        return segment_table(batch.data, batch.path(parameters)[1], batch.smoothed(parameters), states)

    def sample_paths(self, X: Any, y: Any = None, *, lengths: Any = None, random_state: Any = None) -> Any:
        """One path for each sequence, drawn from the exact posterior, as state names."""
        batch, parameters, states = self._batch(X, y, lengths)
        path = batch.path(parameters, generator(random_state).random(batch.rows))[1]
        return batch.data.restore(named(path, states))

    def sample(self, n: int, random_state: Any = None, *, inputs: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """A simulated sequence of `n` rows, as the emission sees them, and its states.

        A model that is driven by input columns needs them as `inputs`, with `n` rows.
        """
        (chain, emission), states = self._parameters()
        check_memory(48 * whole_number("n", n, 1), f"a sample of {n:,} rows")
        rng = generator(random_state)
        path = chain.sample(n, rng, inputs)
        return emission.sample_given(path, rng, inputs), named(chain.owners[path], states)

    def aic(self, X: Any, *, lengths: Any = None) -> float:
        """Akaike's criterion; lower is better."""
        return 2 * self.n_parameters_ - 2 * self.score(X, lengths=lengths)

    def bic(self, X: Any, *, lengths: Any = None) -> float:
        """The Bayesian criterion, counting the rows that carry evidence; lower is better."""
        batch, parameters, _ = self._batch(X, None, lengths)
        if not (rows := batch.count_informative_rows(parameters.emission.history)):
            raise InputError("no row of X carries evidence, so it has no BIC")
        return float(self.n_parameters_ * np.log(rows) - 2 * batch.inference.score(*batch.bind(parameters)).sum())

    def best_paths(self, X: Any, n: int, *, lengths: Any = None) -> list[Decoding]:
        """Up to `n` distinct paths, best first. With several sequences, a path runs through them all."""
        from statewise.analysis.paths import best_paths

        batch, parameters, states = self._batch(X, None, lengths)
        found = best_paths(batch, parameters, whole_number("n", n, 1))
        return [Decoding(score, batch.data.restore(named(path, states))) for score, path in found]

    def forecast(self, X: Any, steps: int, *, lengths: Any = None, inputs: Any = None) -> Any:
        """`.probabilities`, `.mean`, `.variance` and `.interval(level)` for the `steps` rows after the last.

        Several sequences give a list. A model with input columns needs their next `steps` rows as `inputs`.
        """
        from statewise.analysis.forecast import forecast

        batch, parameters, _ = self._batch(X, None, lengths)
        return forecast(batch, parameters, whole_number("steps", steps, 1), inputs)

    def summary(self, X: Any = None, *, lengths: Any = None) -> Any:
        """A readable account of the fit, and of what to doubt. With `X`, it checks the model against that data."""
        from statewise.analysis.summary import summarise

        return summarise(self, None if X is None else self._batch(X, None, lengths)[0])


def named(path: np.ndarray, states: list[Any]) -> np.ndarray:
    """A path of state numbers as their names."""
    are_numbered = states == list(range(len(states))) and not isinstance(states[0], bool)
    return path if are_numbered else names_array(states)[path]
