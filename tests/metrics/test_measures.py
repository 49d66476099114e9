import itertools
import math
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, f1_score

from statewise import metrics
from statewise.errors import InputError


def path(text):
    return [None if letter == "." else letter for letter in text]


def test_accuracy_and_f1_agree_with_scikit_learn_on_the_labelled_rows():
    rng = np.random.default_rng(0)
    truth, predicted, kept = rng.integers(3, size=300), rng.integers(4, size=300), rng.random(300) < 0.4
    sparse = np.where(kept, truth, np.nan)
    assert metrics.accuracy(sparse, predicted) == pytest.approx(accuracy_score(truth[kept], predicted[kept]))
    expected = f1_score(truth[kept], predicted[kept], labels=[0, 1, 2], average="macro")
    assert metrics.f1(sparse, predicted) == pytest.approx(expected)


@pytest.mark.parametrize("states", [2, 3, 5])
def test_matching_is_the_best_of_all_permutations(states):
    rng = np.random.default_rng(states)
    truth, predicted = rng.integers(3, size=60), rng.integers(states, size=60)
    best = max(np.mean(np.array(order)[predicted] == truth) for order in itertools.permutations(range(5)))
    assert metrics.accuracy(truth, predicted, match=True) == pytest.approx(best)


def test_matching_is_reported_by_name():
    assert metrics.match_states(path("aaabb"), [7, 7, 1, 2, 2]) == {7: "a", 2: "b"}


@pytest.mark.parametrize(
    "form",
    [list, pl.Series, pd.Series, lambda cells: pd.Series(cells, dtype="string"), lambda cells: [cells[:1], cells[1:]]],
)
def test_every_form_of_missing_label_is_skipped(form):
    assert metrics.accuracy(form(path("a.bb")), np.array(path("abab"))) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("truth", "predicted", "error", "matched", "missed", "spurious"),
    [
        ("aaaabbbb", "aaaabbbb", 0, 1, 0, 0),
        ("aaaabbbb", "aaaaaabb", 1.0, 1, 0, 0),
        ("aaaabbbb", "abbbbbbb", 1.5, 1, 0, 0),
        ("aaaabbbb", "aaaaaaaa", math.nan, 0, 1, 0),
        ("aaaabbbb", "aaaacccc", math.nan, 0, 1, 1),
        ("aaaabbbb", "abaaabbb", 0.5, 1, 0, 2),
        ("aabbaabb", "aaabaaab", 1 / 3, 3, 0, 0),
        ("aabbcccc", "aaaaaabb", math.nan, 0, 2, 1),
        ("aa....bb", "aaabbbbb", 0, 1, 0, 0),
        ("aaa..bbb", "abbbbbbb", 1.0, 1, 0, 0),
        ("a......a", "aabbbbaa", math.nan, 0, 0, 0),
    ],
)
def test_switches_worked_by_hand(truth, predicted, error, matched, missed, spurious):
    found = metrics.switches(path(truth), path(predicted), step=0.5)
    assert found.error == pytest.approx(error, nan_ok=True)
    assert (found.matched, found.missed, found.spurious) == (matched, missed, spurious)


def test_tolerance_and_time_stamps():
    truth, predicted = path("aabbbb"), path("aaaaab")
    stamps = [datetime(2020, 1, 1) + timedelta(seconds=second) for second in (0, 1, 2, 3, 4, 12.5)]
    for times in (stamps, pl.Series(stamps), pd.Series(stamps).dt.tz_localize("UTC")):
        assert metrics.switches(truth, predicted, times=times).error == 10.5
    assert metrics.switches(truth, predicted, step=0.1, tolerance=0.3).matched == 1
    late = metrics.switches(truth, predicted, tolerance=2)
    assert (late.missed, late.spurious) == (1, 1)


def test_nothing_is_counted_across_the_end_of_a_sequence():
    truth, predicted = path("aabbaabb"), path("aaaaabbb")
    stacked = metrics.evaluate(truth, predicted, lengths=[4, 4])
    assert (stacked.switches.matched, stacked.switches.missed, stacked.switches.spurious) == (1, 1, 0)
    assert metrics.evaluate([truth[:4], truth[4:]], np.reshape(predicted, (2, 4))) == stacked
    assert metrics.oscillations(path("aabaa")) == 1
    assert metrics.oscillations(path("aabaa"), lengths=[3, 2]) == 0


def test_oscillations_are_brief_returns_that_no_label_confirms():
    assert metrics.oscillations(path("abbbabbbbbaaaacb")) == 2
    assert metrics.oscillations(path("abbbabbbbbaaaacb"), brief=1) == 1
    assert metrics.evaluate(path("ababab"), path("ababab")).score == 1
    sparse = metrics.switches(path("a......a"), path("aaabaaaa"))
    assert (sparse.oscillations, sparse.continuity) == (1, 0)


def test_alarms_worked_by_hand():
    truth = np.array([0, 0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1])
    raised = np.array([1, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0, 1], dtype=bool)
    assert metrics.alarms(truth, raised, step=2) == metrics.Alarms(1, 0.5, 2, 0, 4.0)
    assert metrics.alarms(truth, raised, lengths=[1, 10, 1]) == metrics.Alarms(2, 0.5, 2, 1, 1.0)
    assert metrics.alarms(path("n.f..n"), path("nnnnfn"), normal="n") == metrics.Alarms(0, 0.0, 1, 0, 2.0)


def test_the_score_weighs_accuracy_timing_and_continuity():
    truth, predicted = path("aaaabbbb"), [1, 0, 1, 1, 1, 0, 0, 0]
    result = metrics.evaluate(truth, predicted, match=True, normal="a")
    assert result.score == pytest.approx(0.4 * 6 / 8 + 0.3 * 1 / 2 + 0.3 * 1 / 3)
    assert result.matching == {1: "a", 0: "b"}
    assert result.to_dict()["alarms.delay"] == 1
    assert metrics.evaluate(truth, predicted, match=True, weights=(2, 0, 0)).score == 6 / 8


@pytest.mark.parametrize(
    ("truth", "predicted", "options", "message"),
    [
        ([0, 1], [0], {}, "2 rows"),
        ([[0], [1, 1]], [[0, 1], [1]], {}, "differ in length"),
        ([0, 1], [0, 1], {"lengths": [3]}, "add up"),
        ([None, np.nan], [0, 1], {}, "no row has a label"),
        ([], [], {}, "no row has a label"),
        (["a", "b"], [0, 1], {}, "match=True"),
        ([{0}, {1}], [0, 1], {}, "one state"),
        ([0, 1], [0, 1], {"times": [1, 0]}, "row 1"),
        ([0, 1], [0, 1], {"weights": (1, 1)}, "weights"),
        ([0, 1], [0, 1], {"normal": "ok"}, "neither"),
    ],
)
def test_bad_input_is_named(truth, predicted, options, message):
    with pytest.raises(InputError, match=message):
        metrics.evaluate(truth, predicted, **options)


def test_a_masked_label_is_no_label():
    truth = np.ma.array([[0, 1, 1], [1, 1, 0]], mask=[[0, 0, 1], [0, 0, 0]])
    predicted = np.array([[0, 1, 0], [1, 1, 0]])
    assert metrics.accuracy(truth, predicted) == metrics.accuracy(truth[0], predicted[0]) == 1
