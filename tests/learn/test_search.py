import numpy as np
import polars as pl
import pytest

import statewise as sw
from statewise.learn.initialise import KINDS

STEPS = np.repeat([0, 3, 0, 3], 50) + np.random.default_rng(0).standard_normal(200)


def simulated(states, rows, stay=0.95, seed=0):
    means = 5.0 * np.column_stack([np.arange(states), np.random.default_rng(seed).permutation(states)])
    emission = sw.Gaussian("diag", means=means, covariances=np.ones((states, 2)))
    transitions = stay * np.eye(states) + (1 - stay) / states
    return sw.HMM(emission=emission, start=np.full(states, 1 / states), transitions=transitions).sample(rows, seed)


def test_an_unused_state_is_reported_and_spoils_nothing():
    emission = sw.Gaussian("diag", means=[[0], [5], [1000]], covariances=[[1], [1], [1]])
    transitions = 0.7 * np.eye(3) + 0.1
    model = sw.HMM(emission=emission, start=[0.4, 0.4, 0.2], transitions=transitions, max_iter=3, tol=0)
    model.fit([0.1, -0.3, 0.2, 5.1, 4.8, 5.3, 0, 5.0])
    assert np.isfinite(model.emission_.covariances).all() and np.allclose(model.transitions_.sum(axis=1), 1)
    assert model.emission_.means[:2, 0] == pytest.approx([0, 5.05], abs=0.01)
    assert "No row belongs to state 2" in str(model.summary())


@pytest.mark.parametrize("n_init", [1, 5])
def test_a_frozen_start_stays(n_init):
    model = sw.HMM(2, start=[0, 1], frozen="start", n_init=n_init).fit(STEPS)
    assert model.start_.tolist() == [0, 1]
    assert model.emission_.means[:, 0] == pytest.approx([3, 0], abs=0.3)


def test_seeds_agree_on_the_states_and_their_order():
    models = [sw.HMM(2, random_state=seed).fit(STEPS) for seed in range(6)]
    for model in models:
        assert model.emission_.means[:, 0] == pytest.approx([0, 3], abs=0.3)
        assert np.array_equal(model.predict(STEPS), models[0].predict(STEPS))
    first, back = models[0], np.array([1, 0])
    moves = first.transitions_[np.ix_(back, back)]
    reordered = sw.HMM(emission=first.emission_.take_states(back), start=first.start_[back], transitions=moves)
    assert reordered.score(STEPS) == pytest.approx(first.score(STEPS), abs=1e-10)


def test_full_labels_give_counts_and_averages_in_one_step():
    x, y = [np.array([1.0, 2, 10, 12]), np.array([11.0, 3, 2])], [["a", "a", "b", "b"], ["b", "a", "a"]]
    model = sw.HMM(["a", "b"], prior=None).fit(x, y)
    assert (model.n_iter_, model.stop_reason_, model.converged_) == (1, "every row is labelled", True)
    assert model.start_ == pytest.approx([0.5, 0.5])
    assert model.transitions_.ravel() == pytest.approx([2 / 3, 1 / 3, 0.5, 0.5])
    assert model.emission_.means.ravel() == pytest.approx([2, 11])
    assert model.emission_.covariances.ravel() == pytest.approx([0.5, 2 / 3])


@pytest.mark.parametrize("init", [kind for kind in KINDS if kind not in ("labels", "given")] + [["rows", "slices"]])
def test_each_kind_of_start_finds_clear_states(init):
    x, truth = simulated(3, 600)
    assert np.mean(sw.HMM(3, init=init, n_init=3).fit(x).predict(x) == truth) > 0.99


@pytest.mark.parametrize(
    "wrong", [{"init": "best"}, {"init": "labels"}, {"init": []}, {"n_init": 0}, {"n_init": "many"}]
)
def test_a_wrong_search_argument_is_named(wrong):
    with pytest.raises(sw.InputError, match=next(iter(wrong))):
        sw.HMM(2, **wrong).fit(STEPS)


def test_split_and_merge_mends_poor_starts():
    x, truth = simulated(8, 1500, stay=0.5)
    assert np.mean(sw.HMM(8, sw.Gaussian("diag"), init="slices", n_init=4).fit(x).predict(x) == truth) > 0.99


def test_threads_units_and_useless_columns_change_nothing():
    x = simulated(4, 3000)[0]
    one, two = (sw.HMM(4, sw.Autoregressive(1), n_jobs=jobs).fit(x) for jobs in (1, 2))
    assert one.history_ == two.history_
    for changed in (x * [1e-6, 1e5] + [1, -1e7], np.column_stack([x, np.full(len(x), 7.0), x[:, 0]])):
        assert np.array_equal(sw.HMM(4).fit(changed).predict(changed), sw.HMM(4).fit(x).predict(x))


def test_a_state_too_rare_for_the_sample_is_still_found():
    x, truth = simulated(2, 300_000)
    x[123_400:123_460] += [60, 0]
    truth[123_400:123_460] = 2
    stages = set()
    model = sw.HMM(3).fit(x, progress=lambda stage, done, most: stages.add(stage))
    assert np.mean(model.predict(x) == truth) > 0.999 and (model.predict(x)[123_400:123_460] == 2).all()
    assert {"trying starts", "fitting"} <= stages


@pytest.mark.parametrize("seed", range(8))
def test_left_right_stages_of_uneven_length(seed):
    truth = np.repeat(np.arange(4), [300, 20, 30, 50])
    x = np.array([4.0, -4, 8, 0])[truth] + np.random.default_rng(seed).standard_normal(400)
    assert np.mean(sw.HMM(4, topology="left-right").fit(x).predict(x) == truth) > 0.99


def test_a_cycle_is_found_in_its_own_direction():
    truth = np.repeat(np.tile(np.arange(4), 8), 15)
    x = np.array([0.0, 10, 5, 15])[truth] + np.random.default_rng(0).standard_normal(len(truth))
    mask = np.eye(4, dtype=bool) | np.roll(np.eye(4, dtype=bool), 1, axis=1)
    assert sw.metrics.accuracy(truth, sw.HMM(topology=mask).fit(x).predict(x), match=True) > 0.99


@pytest.mark.parametrize("prior", ["weak", None])
def test_symbols_reach_the_likelihood_of_the_truth(prior):
    emission = sw.Categorical(probabilities=np.random.default_rng(0).dirichlet(np.full(8, 0.5), 3))
    truth = sw.HMM(emission=emission, start=[1, 0, 0], transitions=0.9 * np.eye(3) + 0.1 / 3)
    x = truth.sample(2000, 0)[0]
    assert sw.HMM(3, sw.Categorical(), prior=prior).fit(x).score(x) > truth.score(x)


def test_sparse_labels_name_the_states_and_leave_one_to_be_found():
    x, truth = simulated(3, 900)
    names = np.array(["c", "a", "b"], dtype=object)
    y = np.where((np.arange(900) % 40 == 0) & (truth < 2), names[truth], None)
    assert np.mean(sw.HMM(["a", "b", "c"]).fit(x, y).predict(x) == names[truth]) > 0.99


def test_labelled_rows_are_split_among_substates():
    x, truth = simulated(4, 1200)
    model = sw.HMM(2, substates=2).fit(x, truth % 2)
    assert np.sort(model.emission_.means[:, 0]) == pytest.approx([0, 5, 10, 15], abs=0.3)


@pytest.mark.parametrize("chain", [{"order": 2}, {"durations": "poisson"}])
def test_richer_chains_start_from_a_plain_one(chain):
    truth = np.repeat(np.tile([0, 1, 2], 10), 20)
    x = 6.0 * truth + np.random.default_rng(0).standard_normal(600)
    assert np.mean(sw.HMM(3, **chain).fit(x).predict(x) == truth) > 0.99


def test_given_means_keep_their_order():
    model = sw.HMM(emission=sw.Gaussian(means=[[2.5], [0.5]])).fit(STEPS)
    assert model.emission_.means[:, 0] == pytest.approx([3, 0], abs=0.3)


@pytest.mark.parametrize("x", [np.ones(50), np.arange(3.0), np.array([1.0]), np.r_[np.zeros(40), np.nan, np.ones(40)]])
@pytest.mark.parametrize("model", [sw.HMM(), sw.HMM(4), sw.HMM(2, sw.Autoregressive()), sw.HMM(3, prior=None)])
def test_poor_data_gives_a_finite_fit_and_a_summary(model, x):
    assert np.isfinite(model.fit(x).score(x)) and "States" in str(model.summary())


def test_a_switching_autoregression_matches_statsmodels(data_dir):
    from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

    growth = pl.read_csv(data_dir / "textbook/hamilton-gnp.csv")["growth"].to_numpy()
    emission = sw.Autoregressive(1, "tied")
    model = sw.HMM(2, emission, start="stationary", prior=None, tol=1e-9, n_init=4).fit(growth)
    fitted = [getattr(model.emission_, name).ravel() for name in emission.parameters]
    peer = MarkovRegression(growth[1:], 2, exog=growth[:-1])
    assert model.score(growth) == pytest.approx(
        peer.loglike(np.concatenate([model.transitions_[:, 0], *fitted])), abs=1e-8
    )
    assert model.score(growth) > peer.fit(disp=False).llf - 1e-3


def test_a_part_with_only_covariances_is_searched_for_as_it_would_be_alone():
    x = np.repeat([0.0, 9, 3, 0, 3, 9], 60) + np.random.default_rng(0).normal(size=360)
    alone = sw.Gaussian(covariances=np.ones((3, 1, 1)))
    fits = [sw.HMM(3, emission).fit(x) for emission in (alone, sw.Mixed({0: alone}))]
    assert fits[1].fit_record_.starts == fits[0].fit_record_.starts > 1
    assert fits[1].score(x) == pytest.approx(fits[0].score(x), abs=0.01)


def test_a_chain_object_with_a_fixed_start_is_fitted_to_large_data():
    x, truth = simulated(2, 40_000)
    model = sw.HMM(2, chain=sw.Chain(start=np.eye(2)[truth[0]]), n_init=2).fit(x)
    assert sw.metrics.accuracy(truth, model.predict(x), match=True) > 0.99
