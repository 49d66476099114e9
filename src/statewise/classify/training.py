"""Fitting one label's model so that its likelihoods compare with the others'."""

from collections.abc import Sequence

import numpy as np
from sklearn.base import clone

from statewise.data import Sequences
from statewise.emissions import Categorical, Emission, Gaussian, HasSharedSettings, holds_words
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.priors import Prior

_STATES = 5
_ROWS_PER_COLUMN = 2  # that each default state needs
_STEPS = 10  # further steps fit the training sequences better, and tell labels apart no better
_MOST_WHOLE_SYMBOLS = 2  # a column of numbers with no more values than this is no Gaussian


def holds_symbols(data: Sequences) -> bool:
    """Whether the default model should take the data as symbols: one column of words, or of zeros and ones."""
    if data.levels or data.values.shape[1] != 1:
        return data.n_columns == 1 and holds_words(data)
    return bool(np.isin(data.values[~np.isnan(data.values)], range(_MOST_WHOLE_SYMBOLS)).all())


def shared_emission(model: HMM | None, data: Sequences, others: Sequence[HMM]) -> Emission:
    """The emission that a label starts from. Open symbols get the alphabet of all labels, and a share for new ones."""
    emission = None if model is None else model.emission
    data = data if model is None else model.spec().emitted(data)
    if emission is None:
        are_symbols = others[0].emission_.takes_symbols if others else holds_symbols(data)
        emission = Categorical() if are_symbols else Gaussian()
    if isinstance(emission, HasSharedSettings):
        return emission.shared_across(data, [other.emission_ for other in others])
    return emission


def spread_of(parts: Sequence[Sequences]) -> np.ndarray | None:
    """Each column's variance within a label; 1 where it never varies, and None for text."""
    if parts[0].levels:
        return None
    variances = np.ma.array([np.ma.masked_invalid(part.values).var(axis=0) for part in parts]).mean(axis=0).filled(0.0)
    return np.where(variances > 0, variances, 1.0)


def default_model(data: Sequences, emission: Emission, spread: np.ndarray | None) -> HMM:
    """A few states started from equal slices of time. Pseudo-observations keep full covariances invertible on little data."""
    width = data.values.shape[1]
    states = int(np.clip(min(data.n_rows // (_ROWS_PER_COLUMN * (width + 1)), np.median(data.lengths)), 1, _STATES))
    prior: Prior | str = "weak"
    if not emission.takes_symbols and spread is not None:
        prior = Prior(covariances=np.diag(spread / _STATES), covariance_rows=width + 1)
    return HMM(states, emission, prior=prior, init="slices", n_init=1, max_iter=_STEPS)


def fitted(template: HMM, label: object, data: Sequences) -> HMM:
    """A copy of `template` fitted to data that is already prepared."""
    try:
        return clone(template).set_params(prepare=None).fit(data)
    except InputError as error:
        raise InputError(f"among the sequences labelled {label!r}: {error}") from None
