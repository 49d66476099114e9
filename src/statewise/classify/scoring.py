"""Every sequence's likelihood under every label's model, and under a model of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from statewise.data import Sequences
from statewise.emissions import HasSymbols, HasVariances
from statewise.emissions.columns import input_columns
from statewise.engine import Inference
from statewise.engine.compiler import kernel
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.names import listed

_HELD_MOMENTS = 4_000_000  # doubles
_LEAST_VARIANCE = 1e-6  # of a column's variance in training, so that a sequence that stands still has a finite fit


def conditioned_rows(models: Sequence[HMM]) -> int:
    """The first rows of each sequence that no model scores, so that models with different lags compare."""
    return max(model.emission_.history for model in models)


def column_names(models: Sequence[HMM]) -> tuple[str, ...] | None:
    """The columns of the first model that has names. Refuses models of other columns, but not of another order."""
    named = [model.columns_ for model in models if model.columns_ is not None]
    if other := next((each for each in named if set(each) != set(named[0])), None):
        raise InputError(
            f"likelihoods compare only on the same data, but one model has the columns {listed(named[0])}, "
            f"and another has {listed(other)}"
        )
    return named[0] if named else None


def _in_order_of(model: HMM, data: Sequences, names: tuple[str, ...] | None) -> Sequences:
    return data if model.columns_ in (None, names) else Sequences(data, columns=names).select(model.columns_)


def log_likelihoods(models: Sequence[HMM], data: Sequences, n_jobs: int | None) -> np.ndarray:
    """(sequences, models). The rows are laid out once, and symbols are coded once for each alphabet."""
    inference = Inference(data.offsets, None, n_jobs, skip=conditioned_rows(models))
    scores, coded = np.empty((len(data), len(models))), dict[object, Any]()
    names = data.columns or column_names(models)
    for place, model in enumerate(models):
        chain, emission = model.view().parameters
        shown, inputs = chain.split(_in_order_of(model, data, names))
        key: object = place
        if isinstance(emission, HasSymbols):
            emission = emission.allowing_unseen()  # a symbol that this label lacks then rules it out
        if isinstance(emission, HasSymbols) and shown is data:
            key = emission.encoding_key()
        if key not in coded:
            coded = {key: emission.encode(shown)}
        scores[:, place] = inference.score(chain.graph(inputs), emission.bind(coded[key]))
    return scores


def scored_rows(data: Sequences, skip: int) -> np.ndarray:
    """For each sequence, the rows' worth of values that come after its first `skip` rows."""
    missing = np.isnan(data.values)
    if not missing.any():
        return np.asarray(np.maximum(data.lengths - skip, 0), dtype=float)
    running = np.append(0.0, np.cumsum(1 - missing.mean(axis=1)))
    return np.asarray(running[data.offsets[1:]] - running[np.minimum(data.offsets[:-1] + skip, data.offsets[1:])])


def novelties(models: Sequence[HMM], data: Sequences, scores: np.ndarray, spread: np.ndarray | None) -> np.ndarray:
    """How far each sequence's best of `scores` falls short of a model of its own, in nats a row."""
    rows = scored_rows(data, conditioned_rows(models))
    own = 0.0 if spread is None else _own_fits(models, data, spread)
    return np.where(rows > 0, own - scores.max(axis=1) / np.where(rows > 0, rows, 1), np.inf)


def _own_fits(models: Sequence[HMM], data: Sequences, spread: np.ndarray) -> np.ndarray:
    """Each sequence's log-likelihood a row under one Gaussian autoregression fitted to it alone; else zeros.

    It says how predictable the sequence is at all, which a label's likelihood must be judged against.
    """
    parts = (model.view().parameters for model in models)
    if any(chain.takes_inputs or input_columns(own) or not isinstance(own, HasVariances) for chain, own in parts):
        return np.zeros(len(data))
    width, lags = data.values.shape[1], conditioned_rows(models)
    size, fits = width * (lags + 1), np.empty(len(data))
    cells, diagonal, step = np.ascontiguousarray(data.values).reshape(-1), np.arange(size), _HELD_MOMENTS // size**2 + 1
    for begin in range(0, len(data), step):
        offsets = data.offsets[begin : begin + step + 1]
        scatter, counts = np.zeros((len(offsets) - 1, size, size)), np.zeros((len(offsets) - 1, 1))
        _scatter(cells, offsets, width, scatter, counts, np.empty((2, size)))
        scatter /= np.maximum(counts, 1)[..., None]
        # With few rows for its size, a sequence would explain itself perfectly.
        scatter[:, diagonal, diagonal] *= 1 + np.minimum(size / np.maximum(counts, 1), 1) ** 2
        scatter[:, diagonal, diagonal] += np.tile(spread, lags + 1) * np.where(counts > 1, _LEAST_VARIANCE, 1.0)
        deviations = np.linalg.cholesky(scatter)[:, diagonal[-width:], diagonal[-width:]]
        fits[begin : begin + step] = -(np.log(deviations * np.sqrt(2 * np.pi)) + 0.5).sum(axis=1)
    return fits


@kernel
def _scatter(
    cells: np.ndarray, offsets: np.ndarray, width: int, out: np.ndarray, counts: np.ndarray, scratch: Any
) -> None:
    """Each sequence's sums of squares about the mean, over the complete stretches of a row and its lags."""
    size, mean, change = out.shape[1], scratch[0], scratch[1]
    for sequence in range(len(out)):
        mean[:] = 0.0
        for first in range(offsets[sequence] * width, offsets[sequence + 1] * width - size + 1, width):
            total = 0.0
            for i in range(size):
                change[i] = cells[first + i] - mean[i]
                total += change[i]
            if np.isnan(total):
                continue
            counts[sequence, 0] += 1
            share = 1 / counts[sequence, 0]
            for i in range(size):
                mean[i] += change[i] * share
                row, factor = out[sequence, i], change[i] * (1 - share)
                for j in range(size):
                    row[j] += factor * change[j]
