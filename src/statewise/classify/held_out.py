"""Cross-validation: each training sequence as scored by a model of its label that has not seen it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from statewise.classify.training import fitted
from statewise.data import Sequences
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.storage import Stored

_FOLDS = 3


@dataclass(frozen=True, eq=False)
class HeldOut(Stored, tag="HeldOutSequences"):
    """The training sequences as scored by models that had not seen them. Every array has a first axis of sequences."""

    scores: np.ndarray  # log-likelihoods, with a second axis of labels
    rows: np.ndarray  # how many were scored
    truth: np.ndarray  # the place of the true label
    novelties: np.ndarray

    def followed_by(self, other: Self) -> Self:
        """These sequences, then the other's."""
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def _check_restored(self) -> None:
        if len({len(values) for values in vars(self).values()}) > 1:
            raise InputError("the classifier's held-out sequences do not agree in number")


def folds(
    models: dict[Any, HMM], templates: dict[Any, HMM], data: Sequences, truth: np.ndarray, groups: np.ndarray
) -> Iterator[tuple[list[HMM], np.ndarray]]:
    """For each fold: the `models`, with those that have `templates` fitted again without it; and its sequences."""
    numbers = np.empty(len(data), int)
    for place in range(len(templates)):
        numbers[truth == place] = folds_of(groups[truth == place])
    for fold in range(numbers.max() + 1):
        refitted, held = dict(models), numbers == fold
        for place, (label, template) in enumerate(templates.items()):
            if held[truth == place].any():
                try:
                    refitted[label] = fitted(template, label, data.take(~held & (truth == place)))
                except InputError:  # the label needs all of its sequences
                    held &= truth != place
        if held.any():
            yield list(refitted.values()), held


def folds_of(groups: np.ndarray) -> np.ndarray:
    """The fold of each of a label's sequences, or -1 if none can be spared. Neighbours, which may overlap, share one."""
    places = np.unique(groups, return_inverse=True)[1]
    count = places.max() + 1
    return np.asarray(places * min(_FOLDS, count) // count if count > 1 else places - 1)
