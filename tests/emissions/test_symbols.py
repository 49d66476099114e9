"""Joint symbols, pairs of symbols and symbols that training never saw, against counts done by hand."""

import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import statewise as sw
from statewise.emissions.alphabet import distinct


@given(
    st.lists(st.sampled_from([-3, 0, 2, 7, 1e15, -1e300, 2.5, np.nan, np.inf]), min_size=1), st.sampled_from([1, 300])
)
def test_distinct_values_are_numpys(values, repeats):
    values = np.tile(np.array(values, float), repeats)
    for found, expected in zip(distinct(values), np.unique(values, return_inverse=True), strict=True):
        assert_array_equal(found, expected)


def test_columns_make_one_symbol_and_a_missing_cell_is_summed_out():
    frame = pl.DataFrame({"door": ["open", "open", "shut", "open"], "lamps": [1, 2, 1, 1]})
    model = sw.HMM(1, sw.Categorical(), prior=None).fit(frame)
    assert model.emission_.symbols.tolist() == [["open", 1], ["open", 2], ["shut", 1]]
    gaps = pl.DataFrame({"door": ["open", None, "shut", None], "lamps": [None, 1, 1, None]})
    assert_allclose(np.exp(model.score_samples(gaps)), [3 / 4, 3 / 4, 1 / 4, 1])
    with pytest.raises(sw.InputError, match=r"row 0 holds the symbol \('shut', 2\)"):
        model.score(pl.DataFrame({"door": ["shut"], "lamps": [2]}))


def test_a_row_with_a_missing_cell_is_shared_among_its_symbols():
    x = np.array([[0, 0]] * 3 + [[0, 1], [1, 0]] + [[0, np.nan]] * 5)
    model = sw.HMM(1, sw.Categorical(), prior=None, tol=1e-14).fit(x)
    assert_allclose(model.emission_.probabilities, [[0.9 * 0.75, 0.9 * 0.25, 0.1]], atol=1e-6)


def test_pairs_are_counted_within_sequences():
    model = sw.HMM(1, sw.Categorical(previous=True), prior=None).fit([list("aabab"), ["b", "b", None, "a"]])
    assert_allclose(model.emission_.probabilities, [[[1 / 3, 2 / 3], [1 / 2, 1 / 2]]])
    assert_allclose(np.exp(model.score_samples(["a", "b", None, "a", "a"])), [1, 2 / 3, 1, 1, 1 / 3])
    assert model.n_parameters_ == 2


def test_a_new_symbol_is_as_likely_as_those_seen_once():
    words, tags = ["the"] * 99 + [f"noun{n}" for n in range(49)] + ["dog"] * 50, ["D"] * 99 + ["N"] * 99
    model = sw.HMM(emission=sw.Categorical(unseen="share")).fit(words, tags)
    assert_allclose(model.emission_.novelty, np.array([0, 0.49]) + 49.5 / 199 / 100)
    assert np.exp(model.score_sequences([[word] for word in {*words, "cow"}])).sum() == pytest.approx(1)
    assert model.predict(["the", "cow"]).tolist() == ["D", "N"]


@pytest.mark.parametrize("previous", [False, True])
def test_a_new_integer_is_unlikely_and_a_fraction_is_refused(previous):
    model = sw.HMM(2, sw.Categorical(previous=previous, unseen="share")).fit([1, 2, 2, 1] * 50)
    assert -np.inf < model.score([1, 2, 340]) < model.score([1, 2, 1]) - 2
    with pytest.raises(sw.InputError, match=r"row 1, column 0 holds 2\.5"):
        model.score([1, 2.5])


def test_new_words_are_tagged_by_ending_shape_and_capitals(tmp_path):
    stems = ["walk", "jump", "quick", "calm", "soft", "bold", "open", "clear"]
    lexicon = {
        "verb": [stem + "ing" for stem in stems] + ["go"] * 40,
        "adverb": [stem + "ly" for stem in stems],
        "name": [stem.title() + "er" for stem in stems],
        "number": [str(17 * n) for n in range(8)],
    }
    model = sw.HMM(emission=sw.Categorical(unseen="spelling"))
    model.fit(
        [[word] for words in lexicon.values() for word in words], [[tag] for tag in lexicon for _ in lexicon[tag]]
    )
    model.save(tmp_path / "tagger.json")
    new = [["reading"], ["slowly"], ["Smith"], ["2.50"], ["Go"]]
    for each in (model, sw.load(tmp_path / "tagger.json"), pickle.loads(pickle.dumps(model))):
        assert np.concatenate(each.predict(new)).tolist() == ["verb", "adverb", "name", "number", "verb"]
    assert_allclose(model.score([None, None]), 0, atol=1e-12)


def test_numerals_among_words_are_found_in_a_column_of_numbers():
    model = sw.HMM(1, sw.Categorical()).fit(["1", "2", "off", "1"])
    assert model.score([1, 2]) == model.score(["1", "2"])


@pytest.mark.parametrize(
    ("emission", "message"),
    [
        (sw.Categorical(unseen="spelling"), "needs one column of words"),
        (sw.Categorical(unseen="spelling", previous=True), "cannot go with"),
        (sw.Categorical(unseen=True), "unseen must be one of"),
        (sw.Categorical(novelty=[0.1]), "needs unseen="),
        (sw.Categorical([1, 2, 1]), "twice"),
        (sw.Categorical([(1, 2), (1,)]), "equally long tuples"),
        (sw.Categorical(1_000_000, previous=True), "GB of memory"),
    ],
)
def test_refusals(emission, message):
    with pytest.raises(sw.InputError, match=message):
        sw.HMM(1, emission).fit([1, 2, 1])
