"""Agreement row by row: accuracy, F1 and the best matching of states to labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.metrics.paths import UNKNOWN, Paths


def best_matching(paths: Paths) -> dict[int, int]:
    """The one-to-one map from state codes to label codes that gets the most rows right."""
    from scipy.optimize import linear_sum_assignment

    both = paths.labelled & (paths.predicted != UNKNOWN)
    states, state_places = np.unique(paths.predicted[both], return_inverse=True)
    labels, label_places = np.unique(paths.truth[both], return_inverse=True)
    check_limit("states", max(len(states), len(labels)))
    counts = np.bincount(state_places * len(labels) + label_places, minlength=len(states) * len(labels))
    state_picks, label_picks = linear_sum_assignment(counts.reshape(len(states), len(labels)), maximize=True)
    return dict(zip(states[state_picks].tolist(), labels[label_picks].tolist(), strict=True))


def renamed(paths: Paths, matching: dict[int, int]) -> Paths:
    """`paths` with each matched state under its label. The others get new codes, which equal no label."""
    count = len(paths.names)
    new_codes = np.array([*(matching.get(code, count + code) for code in range(count)), UNKNOWN])
    return replace(paths, predicted=new_codes[paths.predicted], names=paths.names + [None] * count)


def check_comparable(paths: Paths) -> None:
    """Refuse numbered states against named labels, where every row would count as wrong."""
    true_kinds, predicted_kinds = (
        {isinstance(paths.names[code], str) for code in np.flatnonzero(np.bincount(codes[codes != UNKNOWN]))}
        for codes in (paths.truth, paths.predicted)
    )
    if predicted_kinds and not true_kinds & predicted_kinds:
        raise InputError("of the labels and the states, one is text and one numbers: pair them with match=True")


def share_right(paths: Paths) -> float:
    """The share of labelled rows whose prediction is the label."""
    return float(np.mean((paths.truth == paths.predicted)[paths.labelled]))


def f1_by_label(paths: Paths) -> dict[Any, float]:
    """The F1 score of each label that occurs, over labelled rows."""
    truth, predicted = paths.truth[paths.labelled], paths.predicted[paths.labelled]
    actual, claimed, right = (
        np.bincount(codes, minlength=len(paths.names))
        for codes in (truth, predicted[predicted != UNKNOWN], truth[truth == predicted])
    )
    return {
        paths.names[code]: float(2 * right[code] / (actual[code] + claimed[code])) for code in np.flatnonzero(actual)
    }
