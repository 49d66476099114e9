"""Fitting one label's model so that its likelihoods compare with the others'."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from statewise.data import Sequences
from statewise.emissions import Categorical, Gaussian
from statewise.emissions.mixed import Mixed
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.model import holds_words
from statewise.priors import Prior

_STATES = 5
_ROWS_PER_COLUMN = 2  # that each default state needs
_STEPS = 10  # further steps fit the training sequences better, and tell labels apart no better
_MOST_WHOLE_SYMBOLS = 2  # a column of numbers with no more values than this is no Gaussian
_FOLDS = 3


def holds_symbols(data: Sequences) -> bool:
    """Whether the default model should take the data as symbols: one column of words, or of zeros and ones."""
    if data.levels or data.values.shape[1] != 1:
        return holds_words(data)
    return bool(np.isin(data.values[~np.isnan(data.values)], range(_MOST_WHOLE_SYMBOLS)).all())


def shared_emission(model: HMM | None, data: Sequences, others: Sequence[HMM]) -> Any:
    """The emission that a label starts from. Open symbols get the alphabet of all labels, and a share for new ones."""
    emission = None if model is None else model.emission
    data = data if model is None else model.spec().emitted(data)
    if emission is None:
        emission = (
            Categorical() if (others[0].emission_.takes_symbols if others else holds_symbols(data)) else Gaussian()
        )
    return _shared(emission, data, [other.emission_ for other in others])


def _shared(emission: Any, data: Sequences, others: Sequence[Any]) -> Any:
    if isinstance(emission, Mixed):  # which columns are words or flags is also settled on all labels together
        given, parts = emission.checked(), {}
        whole = given.adapted(data)
        for key, (found, shown) in zip(whole.parts, whole._split(data), strict=True):
            known = [other.parts.get(key) for other in others if isinstance(other, Mixed)]
            parts[key] = _shared(given.parts[key] if key in given.parts else type(found)(), shown, known)
        return whole.replace(parts=parts)
    if not isinstance(emission, Categorical) or emission.symbols is not None or emission.given():
        return emission
    emission = emission.replace(unseen="share") if emission.unseen == "error" else emission
    own = emission.checked().adapted(data).symbols
    known = [other.symbols for other in others if isinstance(other, Categorical)]
    alike = [each for each in known if (each.ndim, each.dtype.kind) == (1, own.dtype.kind)]
    return emission.replace(symbols=np.unique(np.concatenate([own, *alike])) if alike and own.ndim == 1 else own)


def spread_of(parts: Sequence[Sequences]) -> np.ndarray | None:
    """Each column's variance within a label; 1 where it never varies, and None for text."""
    if parts[0].levels:
        return None
    variances = np.ma.array([np.ma.masked_invalid(part.values).var(axis=0) for part in parts]).mean(axis=0).filled(0.0)
    return np.where(variances > 0, variances, 1.0)


def default_model(data: Sequences, emission: Any, spread: np.ndarray | None) -> HMM:
    """A few states started from equal slices of time. Pseudo-observations keep full covariances invertible on little data."""
    width = data.values.shape[1]
    states = int(np.clip(min(data.n_rows // (_ROWS_PER_COLUMN * (width + 1)), np.median(data.lengths)), 1, _STATES))
    prior: Any = "weak"
    if isinstance(emission, Gaussian) and spread is not None:
        prior = Prior(covariances=np.diag(spread / _STATES), covariance_rows=width + 1)
    return HMM(states, emission, prior=prior, init="slices", n_init=1, max_iter=_STEPS)


def fitted(template: HMM, label: Any, data: Sequences) -> HMM:
    """A copy of `template` fitted to data that is already prepared."""
    try:
        return clone(template).set_params(prepare=None).fit(data)  # type: ignore[no-any-return]
    except InputError as error:
        raise InputError(f"among the sequences labelled {label!r}: {error}") from None


def folds_of(groups: np.ndarray) -> np.ndarray:
    """The fold of each of a label's sequences, or -1 if none can be spared. Neighbours, which may overlap, share one."""
    places = np.unique(groups, return_inverse=True)[1]
    count = places.max() + 1
    return np.asarray(places * min(_FOLDS, count) // count if count > 1 else places - 1)
