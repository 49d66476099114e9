"""One label, or one group, for each sequence; and the labels' prior."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from statewise.data import Labels, Sequences
from statewise.errors import InputError
from statewise.learn.labels import RowLabels
from statewise.validation import Shapes, require_choice, require_distributions


def per_sequence(data: Sequences, labels: Labels | None, what: str) -> tuple[list[Any], np.ndarray]:
    """The distinct labels, sorted, and each sequence's place among them. Its rows may all carry the label."""
    if labels is None:
        raise InputError(f"a classifier needs a {what} for each sequence")
    rows = RowLabels(data, labels)
    names = rows.names()
    places = {name: place for place, name in enumerate(names)}
    codes = np.array([places[min(kind)] if len(kind) == 1 else -1 for kind in rows.kinds])[rows.codes]
    own = np.maximum.reduceat(codes, data.offsets[:-1])
    if own.min() < 0:
        raise InputError(f"sequence {own.argmin()} has no single {what}")
    if (changes := (codes >= 0) & (codes != np.repeat(own, data.lengths))).any():
        labelled = np.flatnonzero(codes >= 0)
        labelled = labelled[labelled >= data.offsets[np.searchsorted(data.offsets, changes.argmax(), "right") - 1]]
        place = data.locate(int(labelled[np.argmax(codes[labelled] != codes[labelled[0]])]))
        raise InputError(
            f"the {what} changes within a sequence, at {place}. Each sequence takes one {what}: divide the rows with "
            "by (--by), a list or a 3-D array. To label rows instead, use statewise.HMM"
        )
    return names, own


def prior_of(class_prior: Any, labels: list[Any], counts: np.ndarray) -> np.ndarray:
    """Each label's probability before a sequence is seen."""
    if isinstance(class_prior, str):
        require_choice("class_prior, as a name,", class_prior, ["uniform"])
    if isinstance(class_prior, str) or (class_prior is None and not counts.all()):
        return np.full(len(labels), 1 / len(labels))
    if class_prior is None:
        return np.asarray(counts / counts.sum())
    if isinstance(class_prior, Mapping):
        if absent := [label for label in labels if label not in class_prior]:
            raise InputError(f"class_prior has no probability for the label {absent[0]!r}")
        weights = Shapes().check("class_prior", [class_prior[label] for label in labels], "labels")
        class_prior = weights / max(np.abs(weights).sum(), np.finfo(float).tiny)  # it may name labels still to come
    prior = Shapes(labels=len(labels)).check("class_prior", class_prior, "labels")
    require_distributions("class_prior", prior)
    return np.asarray(prior)
