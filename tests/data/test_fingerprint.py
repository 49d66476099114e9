"""Knowing training rows again."""

import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.data import as_sequences
from statewise.data.fingerprint import Fingerprint

ROWS = np.random.default_rng(0).normal(size=(20_000, 3))
ROWS[::7, 1] = np.nan


def share(seen, asked):
    return Fingerprint.of(as_sequences(seen)).share_of(as_sequences(asked))


@pytest.mark.parametrize(
    ("asked", "expected"),
    [(ROWS[:10_000], 1), (ROWS[:10_000].astype("f4"), 1), (ROWS, 0.5), (ROWS[3001:6000], 1), (ROWS[10_000:], 0)],
)
def test_the_share_of_rows_that_were_seen(asked, expected):
    assert share(ROWS[:10_000], asked) == pytest.approx(expected, abs=0.05)


def test_a_few_rows_are_known_whole():
    assert (share(ROWS[:9], ROWS[:9]), share(ROWS[:9], ROWS[9:30])) == (1, 0)


def test_too_little_to_go_by_gives_no_answer():
    still = np.repeat([0.0, 1], 500)
    assert share(still, still) is None
    assert share(ROWS, ROWS[70:190]) is None


def test_words_are_known_whatever_else_a_file_holds():
    words = np.random.default_rng(1).choice(["b", "c"], 2000).tolist()
    seen, more, other = (
        sw.Sequences(pl.DataFrame({"w": each})) for each in (words[:1000], ["a", *words], words[1000:])
    )
    assert (share(seen, more), share(seen, other)) == (pytest.approx(0.5, abs=0.01), 0)
