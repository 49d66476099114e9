"""A chain defined here, in one class, works everywhere. The conformance suite passes it and the built-in chains."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

import statewise as sw
from statewise.storage import dumps, loads


@dataclass(eq=False)
class Cycle(sw.Chain):
    """Each state stays, or advances to the next with one probability. The last leads to the first."""

    advance: float | None = None
    parameters = ("start", "advance")

    def initial(self, data):
        return replace(self, advance=0.1 if self.advance is None else self.advance)

    def transition_matrix(self):
        stay = np.eye(len(self.start))
        return (1 - self.advance) * stay + self.advance * np.roll(stay, 1, axis=1)

    def maximise(self, counts, rules):
        chain = super().maximise(counts, rules)
        if "advance" in rules.frozen:
            return chain
        return replace(chain, advance=float(1 - np.trace(counts["moves"]) / counts["moves"].sum()))


EVEN = [0.25] * 4
LEVELS = sw.Gaussian("diag", means=[[0.0], [6.0], [3.0], [9.0]], covariances=np.ones((4, 1)))
MATRIX = [[0.8, 0.2, 0, 0], [0, 0.8, 0.2, 0], [0, 0, 0.8, 0.2], [0.2, 0, 0, 0.8]]
OWN = sw.HMM(emission=LEVELS, chain=Cycle(0.2, start=EVEN))
PLAIN = sw.HMM(emission=LEVELS, start=EVEN, transitions=MATRIX)
X, PATH = PLAIN.sample(1500, 0)


def test_a_given_chain_answers_as_its_matrix_does():
    assert OWN.score(X) == pytest.approx(PLAIN.score(X), rel=1e-12)
    assert np.array_equal(OWN.predict(X), PLAIN.predict(X))
    assert np.array_equal(OWN.sample(200, 1)[1], PLAIN.sample(200, 1)[1])
    np.testing.assert_allclose(OWN.transitions_, MATRIX)
    np.testing.assert_allclose(OWN.forecast(X, 5).mean, PLAIN.forecast(X, 5).mean)
    np.testing.assert_allclose(OWN.summary().stationary, EVEN)
    np.testing.assert_allclose([OWN.stream().update(X[0])], PLAIN.filter(X[:1]))
    np.testing.assert_allclose(OWN.stream().update_many(X).probabilities, PLAIN.filter(X), atol=1e-12)
    assert np.array_equal(*(model.stream(delay=5).update_many(X).states for model in (OWN, PLAIN)))
    assert OWN.n_parameters_ == 3 + 1 + 4 + 4


def test_with_labels_the_fit_is_the_counted_answer():
    model = sw.HMM(4, chain=Cycle()).fit(X, PATH)
    assert model.chain_.advance == pytest.approx(np.mean(np.diff(PATH) != 0))
    assert model.transitions_[3, 0] == model.chain_.advance


@pytest.mark.parametrize("seed", range(3))
def test_without_labels_the_search_finds_the_order_of_the_cycle(seed):
    chain = Cycle()
    model = clone(sw.HMM(4, chain=chain, random_state=seed)).fit(X)
    assert model.score(X) > PLAIN.score(X)
    assert model.chain_.advance == pytest.approx(0.2, abs=0.03) and chain.advance is None


def test_the_number_of_states_can_be_left_open():
    assert len(sw.HMM(chain=Cycle()).fit(X[:600]).states_) == 4


def test_open_lags_do_not_bring_in_a_sticky_prior():
    assert sw.HMM(4, sw.Autoregressive(), chain=Cycle(), n_init=2).fit(X[:400]).chain_.advance > 0


def test_it_is_saved_edited_and_learns_online():
    model = loads(dumps(clone(OWN).fit(X[:500])))
    assert model.partial_fit(X[500:]).chain_.advance == pytest.approx(np.mean(np.diff(PATH) != 0), abs=0.01)
    assert loads(dumps(model)).score(X) == model.score(X)
    assert loads(dumps(sw.HMM(4, chain=Cycle()))).chain.advance is None
    model.chain_.advance = 0.5
    assert model.transitions_[0, 1] == 0.5 and model.chain_.mean_stays()[0] == 2
    model.chain_.advance, model.emission_, model.start_ = 0.2, LEVELS, EVEN
    assert model.score(X) == pytest.approx(PLAIN.score(X), rel=1e-12)
    np.testing.assert_allclose(model.transitions_, MATRIX)


def test_with_missing_rows_it_has_a_summary_and_standard_errors():
    x = np.where(np.arange(len(X))[:, None] % 9 == 4, np.nan, X)
    for own, plain in zip(
        *((each.summary(x).residuals, each.summary(x).transitions) for each in (OWN, PLAIN)), strict=True
    ):
        assert_frame_equal(own, plain)
    model = sw.HMM(emission=LEVELS, chain=Cycle(start=EVEN), prior=None, frozen="start").fit(x, PATH)
    share = np.mean(np.diff(PATH) != 0)  # with labels, the advances are binomial
    found = model.estimates(x, y=PATH).filter(parameter="advance").select("estimate", "error").row(0)
    assert found == pytest.approx((share, np.sqrt(share * (1 - share) / (len(PATH) - 1))), rel=1e-3)


def test_the_start_may_be_the_models():
    assert sw.HMM(emission=LEVELS, chain=Cycle(0.2), start=EVEN).score(X) == OWN.score(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chain": "cycle"}, "statewise.Chain"),
        ({"transitions": MATRIX}, "transitions cannot be combined with chain"),
        ({"order": 2}, "order cannot be combined with chain"),
        ({"topology": "left-right"}, r"transitions\[3, 0\].*topology"),
        ({"chain": Cycle(1.5)}, "negative"),
        ({"chain": Cycle(start=[1, 0])}, "start"),
        ({"bounds": sw.Bounds(transitions={(0, 1): (0.1, 0.2)})}, "bounds on transitions"),
        ({"stays": 50}, "cannot use stays"),
        ({"prior": sw.Prior(sticky=10)}, "prior on transitions"),
        ({"frozen": "transitions"}, "start, advance"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.HMM(4, **{"chain": Cycle()} | options).fit(X)


LOAD = pl.DataFrame({"load": np.random.default_rng(0).normal(size=600)})
STICKY = [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]]
BETWEEN = [[0, 0.6, 0.4], [0.3, 0, 0.7], [0.5, 0.5, 0]]
SLOPES = {"load": np.arange(9).reshape(3, 3) / 6}
BUILT_IN = {
    "plain": {},
    "stationary": {"start": "stationary"},
    "durations": {"transitions": BETWEEN, "durations": sw.Durations(means=[3, 6, 4], shapes=2)},
    "table": {"transitions": BETWEEN, "durations": [[0.2, 0.5, 0.3], [0.6, 0.2, 0.2], [0.1, 0.1, 0.8]]},
    "order": {"order": 2},
    "substates": {"substates": [1, 2, 1]},
    "inputs": {"inputs": {"load": np.arange(9).reshape(3, 3) / 6}},
    "inputs into their row": {"inputs": SLOPES, "input_timing": "into"},
    "inputs into a cycle": {"inputs": SLOPES, "input_timing": "into", "transitions": BETWEEN},
    "inputs, stationary": {"inputs": SLOPES, "start": "stationary"},
    "inputs, durations": {
        "inputs": SLOPES,
        "transitions": BETWEEN,
        "durations": sw.Durations(means=[3, 6, 4], shapes=2),
    },
    "inputs on the start": {"start_inputs": {"load": [0, 1, -1]}},
    "inputs on the start, order": {"start_inputs": {"load": [0, 1, -1]}, "order": 2},
}


@pytest.mark.parametrize("kind", BUILT_IN)
def test_built_in_chains_keep_the_contract(kind):
    emission = sw.Poisson(rates=np.ones((3 + (kind == "substates"), 1)))
    chain = sw.HMM(emission=emission, **{"start": [0.2, 0.3, 0.5], "transitions": STICKY} | BUILT_IN[kind]).chain_
    sw.testing.check_chain(chain, rows=600, inputs=LOAD if "inputs" in kind else None)


def test_the_new_chain_keeps_the_contract():
    sw.testing.check_chain(OWN.chain, rows=600)


def in_place(self, counts, rules):
    self.advance = Cycle.maximise(self, counts, rules).advance
    return self


FAULTS = {
    "does not improve advance": {"maximise": sw.Chain.maximise},
    "frozen parameter has changed": {
        "maximise": lambda self, counts, rules: Cycle.maximise(self, counts, replace(rules, frozen=frozenset()))
    },
    "a step lost": {"maximise": lambda self, counts, rules: replace(self, advance=self.advance / 2)},
    "gradient gives 0": {"gradient": lambda self, counts, rules: {"advance": np.zeros(())}},
    "changed in place": {"maximise": in_place},
    "mean_stays gives 15": {"mean_stays": lambda self: np.full(4, 15.0)},
    "do not sum to 1": {"graph": lambda self, inputs=None: sw.Graph(self.start, 0.9 * self.transition_matrix())},
    "entry for each": {"parameter_counts": lambda self: {"start": 3}},
    "generator": {"sample": lambda self, steps, rng, inputs: Cycle.sample(self, steps, np.random.default_rng())},
    "take_states": {"is_symmetric": True, "take_states": lambda self, order: replace(self, start=np.eye(4)[0])},
}


@pytest.mark.parametrize("message", FAULTS)
def test_the_suite_names_each_fault(message):
    broken = type("Broken", (Cycle,), {"__module__": __name__} | FAULTS[message])
    with pytest.raises(AssertionError, match=message):
        sw.testing.check_chain(broken(0.2, start=EVEN), rows=600)
