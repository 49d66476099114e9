"""Small cases with exact answers. Most are faults that users have met in other libraries."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statewise as sw

CHAIN = {"start": [0.6, 0.4], "transitions": [[0.7, 0.3], [0.2, 0.8]]}
STEPS = np.repeat([0, 3, 0, 3], 50) + np.random.default_rng(0).standard_normal(200)


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def gaussian(start, transitions, means, variances, **options):
    emission = sw.Gaussian("diag", means=np.c_[means], covariances=np.c_[variances])
    return sw.HMM(emission=emission, start=start, transitions=transitions, **options)


def symbols(**options):
    return sw.HMM(emission=sw.Categorical(probabilities=[[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]), **CHAIN, **options)


def switching_autoregression():
    emission = sw.Autoregressive(
        intercepts=[[0], [1]], coefficients=[[[[0.8]]], [[[-0.5]]]], covariances=[[[0.25]], [[1]]]
    )
    return sw.HMM(emission=emission, start=[0.7, 0.3], transitions=[[0.9, 0.1], [0.2, 0.8]])


def test_the_only_state_that_fits_cannot_be_reached_yet():
    model = gaussian([1, 0, 0], [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]], [0, 10, 100], [1, 1, 1])
    close([model.score([0, 100]), model.decode([0, 100]).log_prob], -4052.531024246969)
    close([model.filter([0, 100]), model.predict_proba([0, 100])], [np.eye(3)[:2]] * 2)
    assert_array_equal(model.predict([0, 100]), [0, 1])


def test_a_healthy_state_survives_a_spike_beside_an_absorbing_fault():
    model = gaussian([1, 0], [[0.99, 0.01], [0, 1]], [0, 20], [1, 1], states=["healthy", "fault"])
    x = np.r_[0, 50, np.zeros(40)]
    close([model.score(x), model.decode(x).log_prob], -1289.0074821645899)
    assert set(model.predict(x)) == {"healthy"}
    filtered = model.filter(x)
    assert_allclose(
        filtered[2:6, 0], [2.597653661599525e-259, 1.858287144522003e-172, 1.3293654818361685e-85, 0.9895940649946994]
    )
    assert_allclose(filtered[-1], [1, 1.3978752795320581e-89], rtol=1e-9)
    close(model.predict_proba(x), [[1, 0]] * 42)


def test_an_impossible_sequence_is_reported():
    model = sw.HMM(emission=sw.Categorical(probabilities=np.eye(2)), start=[1, 0], transitions=[[0.5, 0.5], [0, 1]])
    assert model.score([0, 1, 0]) == -np.inf
    close(model.score_samples([0, 1, 0, 1]), [0, np.log(0.5), -np.inf, -np.inf])
    for method in (model.predict_proba, model.decode, model.filter, model.fit):
        with pytest.raises(sw.InputError, match="sequence 1, row 2"):
            method([[0, 0], [0, 1, 0]])
    assert not hasattr(model, "n_iter_")
    close(model.transitions_, [[0.5, 0.5], [0, 1]])


@pytest.mark.parametrize(
    ("unit", "offset", "score"),
    [(1, 0, -40.793887569565165), (1e-4, 0, 180.25428135786322), (1, 1e9, -40.793887569565165)],
)
def test_units_and_offsets_change_nothing(unit, offset, score):
    eighths = [3, -7, 10, -2, -9, 5, 60, 72, 65, 53, 70, 66, -6, 9, 0, -3, 12, -8, 71, 59, 54, 68, 75, 63]
    plain, path = np.array(eighths) / 8, np.repeat([0, 1, 0, 1], 6)
    x = plain * unit + offset
    model = gaussian([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [offset, 8 * unit + offset], [unit**2] * 2)
    close(model.score(x), score)
    assert_array_equal(model.predict(x), path)
    default, exact = sw.HMM(2).fit(x), sw.HMM(2, prior=None).fit(x)
    assert len(set(zip(default.predict(x), path, strict=True))) == 2
    assert_allclose(
        np.sort(default.emission_.covariances.ravel()) / unit**2,
        np.sort(sw.HMM(2).fit(plain).emission_.covariances.ravel()),
        1e-5,
    )
    assert_allclose(np.sort(exact.emission_.means.ravel() - offset) / unit, [1 / 24, 8 + 1 / 12], atol=1e-5)
    assert_allclose(
        np.sort(exact.emission_.covariances.ravel()) / unit**2, [0.7144097222222222, 0.7821180555555556], 1e-5
    )


def test_missing_cells_are_integrated_out():
    covariances = [
        [[1, 0.6, 0.2], [0.6, 2, -0.4], [0.2, -0.4, 1.5]],
        [[1.5, -0.5, 0.3], [-0.5, 1, 0.2], [0.3, 0.2, 0.8]],
    ]
    emission = sw.Gaussian(means=[[0, 0, 0], [2, 1, -1]], covariances=covariances)
    model = sw.HMM(emission=emission, start=[0.6, 0.4], transitions=[[0.9, 0.1], [0.2, 0.8]])
    x = np.array([[0.2, -0.1, 0.4], [1.1, None, -0.3], [None] * 3, [None, 1.4, None], [2.3, 0.7, -1.2]])
    close([model.score(x), model.decode(x).log_prob], [-11.677157667985767, -12.892573185461234])
    close(model.predict_proba(x)[2], [0.4809615840390999, 0.5190384159609002])
    close(model.filter(x)[2], model.filter(x)[1] @ model.transitions_)
    close(model.score(np.full((4, 3), np.nan)), 0)


def test_labels_inform_their_neighbours():
    x, y = [0, 1, 2, 2, 0, 1], [None, 1, None, None, 0, None]
    close(
        symbols().predict_proba(x, y)[:, 0],
        [0.7377049180327869, 0, 0.031192660550458717, 0.14128440366972478, 1, 0.7567567567567568],
    )
    close(symbols().decode(x, y).log_prob, -8.655407531945142)
    assert_array_equal(symbols().predict(x, y), [0, 1, 1, 1, 0, 0])
    close(symbols().score(x, y), -6.69616031665546)


def test_an_autoregression_is_conditional_on_its_first_row():
    x = np.array([0.5, 0.3, 0.6, 1.9, -0.4, 1.3])
    close(switching_autoregression().score_sequences([x, x, x[:1]]), [-6.5738989641588645, -6.5738989641588645, 0])


def test_the_row_after_a_gap_in_an_autoregression_still_counts():
    model = switching_autoregression()
    assert model.score([0.5, 0.3, None, 1.9, -0.4]) == pytest.approx(-4.62375892074341, abs=0.5)  # the exact value
    assert model.score_samples([0.5, 0.3, None, 1.9])[3] < model.score_samples([0.5, 0.3, None, 0.5])[3] - 0.5


def test_a_state_that_explains_nothing_does_not_spoil_the_others():
    transitions = 0.1 + 0.7 * np.eye(3)
    for prior in ("weak", None):
        model = gaussian([0.4, 0.4, 0.2], transitions, [0, 5, 1000], [1, 1, 1], max_iter=3, tol=0, prior=prior)
        model.fit([0.1, -0.3, 0.2, 5.1, 4.8, 5.3, 0, 5.0])
        assert_allclose(model.emission_.means[:2, 0], [0, 5.05], atol=0.01)
        close(model.transitions_.sum(axis=1), 1)
        assert np.isfinite(model.emission_.covariances).all()


def test_the_variance_floor_holds():
    x = np.r_[np.full(10, 2.0), 7.1, 8.4, 6.2, 9.0, 7.7, 8.8, 6.9, 7.5, 8.1, 9.3]
    model = gaussian([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [2, 8], [1, 1], max_iter=20, tol=0, prior=None)
    fitted = model.set_params(emission__min_variance=0.05).fit(x).emission_
    assert_allclose(np.c_[fitted.means, fitted.covariances], [[2, 0.05], [7.9, 0.9]], 1e-6)
    for components in (1, 2):
        mixture = sw.HMM(2, sw.GaussianMixture(components, min_variance=0.05), prior=None).fit(x)
        assert mixture.emission_.covariances.min() == 0.05


def test_running_out_of_steps_is_not_convergence():
    model = gaussian([0.5, 0.5], np.full((2, 2), 0.5), [1, 2], [4, 4], max_iter=2, tol=1e-12).fit(STEPS)
    assert (model.converged_, model.n_iter_, model.stop_reason_) == (False, 2, "max_iter reached")


def test_the_objective_includes_the_prior():
    emission = sw.Categorical(probabilities=[[0.98, 0.01, 0.01], [0.01, 0.01, 0.98]])
    prior = sw.Prior(transitions=10, weak=False)
    model = sw.HMM(emission=emission, start=[0.95, 0.05], transitions=[[0.95, 0.05], [0.05, 0.95]], prior=prior, tol=0)
    x = [0] * 5 + [2] * 5
    close(
        model.set_params(max_iter=4).fit(x).history_,
        [-64.57876003792009, -33.45716346744547, -33.45387206076347, -33.451923275607705],
    )
    close(model.set_params(max_iter=3).fit(x).score(x), -5.301674212024916)
    with pytest.raises(sw.InputError, match="negative count"):
        model.set_params(prior=sw.Prior(transitions=-0.5)).fit(x)


@pytest.mark.parametrize("n_init", [1, 5])
def test_a_frozen_parameter_is_left_alone(n_init):
    assert_array_equal(sw.HMM(2, start=[0, 1], frozen="start", n_init=n_init).fit(STEPS).start_, [0, 1])


@pytest.mark.parametrize("symbol", [7, -1, 1.5])
def test_a_symbol_outside_the_alphabet_is_named(symbol):
    with pytest.raises(sw.InputError, match=f"row 2 holds the symbol {symbol},"):
        symbols().score([0, 1, symbol, 2])
    close(symbols().score([0, 1, None, 2]), -3.1053239501840855)


@pytest.mark.parametrize("kind", ["full", "diag", "tied", "spherical"])
def test_reported_parameters_can_be_given_back(kind):
    x = np.random.default_rng(1).standard_normal((100, 2))
    fitted = sw.HMM(2, sw.Gaussian(kind)).fit(x)
    emission = sw.Gaussian(kind, means=fitted.emission_.means, covariances=fitted.emission_.covariances)
    assert sw.HMM(emission=emission, start=fitted.start_, transitions=fitted.transitions_).score(x) == fitted.score(x)


def test_filtering_never_looks_ahead():
    x, first = (
        [0, 1, 2, 2, 0],
        [15 / 17, 0.7043618739903069, 0.17047381546134663, 0.06236301183141595, 0.6005569184224988],
    )
    for rows in range(1, 6):
        close(symbols().filter(x[:rows])[:, 0], first[:rows])
    close(symbols().score_samples(x).cumsum()[[0, 2, 4]], [-1.07880966137193, -3.2163789446696134, -5.646417748766714])
    assert_array_equal(symbols().predict_proba(x).argmax(axis=1), [0, 0, 1, 1, 0])


def test_sequences_of_unequal_length_are_kept_apart():
    x = [[0, 1, 2, 2], [1], [2, 0]]
    close(symbols().score_sequences(x), [-3.9986162880132414, -1.0216512475319814, -2.7181005369557116])
    model = symbols(prior=None, max_iter=1).fit(x)
    close(model.start_[0], 0.6217093788327636)
    close(model.transitions_[:, 0], [0.5102317325252032, 0.19508017366109917])
    close(model.emission_.probabilities[1], [0.12285361203979667, 0.2171546794777784, 0.6599917084824249])


def test_zeros_in_the_transitions_stay_exact():
    transitions, x = np.array([[0.7, 0.3, 0], [0, 0.7, 0.3], [0.3, 0, 0.7]]), [0, 4.2, 7.9, 0.3]
    model = gaussian([1, 0, 0], transitions, [0, 4, 8], [1, 1, 1])
    close([model.score(x), model.decode(x).log_prob], [-7.357669510662453, -7.357672545796499])
    assert_allclose(model.predict_proba(x)[2], [5.399543134375582e-17, 3.03512911426519e-06, 0.9999969648708856], 1e-9)
    assert model.n_parameters_ == 9
    assert_array_equal(model.fit(x).transitions_ == 0, transitions == 0)


def test_tiny_readings_meet_no_hidden_floor():
    model, x = (
        gaussian([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [0, 0], [1e-8, 1e-6]),
        np.array([1, -2, 1, 9, -12, 1]) * 1e-4,
    )
    close([model.score(x), model.decode(x).log_prob], [36.352557005580096, 35.47920607802301])
    assert_array_equal(model.predict(x), [0, 0, 0, 1, 1, 0])


def test_full_labels_give_plain_counts_and_averages():
    x, y = [np.array([1, 2, 10, 12]), np.array([11, 3, 2])], [list("aabb"), list("baa")]
    model = sw.HMM(["a", "b"], prior=None).fit(x, y)
    close(model.start_, [0.5, 0.5])
    close(model.transitions_, [[2 / 3, 1 / 3], [0.5, 0.5]])
    close(np.c_[model.emission_.means, model.emission_.covariances[:, 0]], [[2, 0.5], [11, 2 / 3]])


def test_samples_follow_the_model():
    assert [len(symbols().sample(n)[0]) for n in (1, 10)] == [1, 10]
    x, path = symbols().sample(100_000, random_state=0)
    assert_allclose(np.bincount(x) / len(x), [0.26, 0.34, 0.4], atol=0.01)
    assert_allclose([path[1:][path[:-1] == state].mean() for state in (0, 1)], [0.3, 0.8], atol=0.01)
    assert_array_equal(symbols().sample(100, 1)[0], symbols().sample(100, 1)[0])
    shared = np.random.default_rng(1)
    assert (symbols().sample(100, shared)[0] != symbols().sample(100, shared)[0]).any()
    with pytest.raises(sw.InputError, match="start must sum to 1"):
        sw.HMM(start=[0, 0])


def test_a_fit_keeps_no_matrix_per_row():
    script = """
        import tracemalloc, numpy as np, statewise as sw
        emission = sw.Gaussian("diag", means=np.arange(50.0)[:, None], covariances=np.ones((50, 1)))
        model = sw.HMM(emission=emission, start=np.full(50, 0.02), transitions=np.full((50, 50), 0.02), tol=0, n_jobs=2)
        x = np.random.default_rng(0).uniform(0, 50, 20_000)
        model.set_params(max_iter=1).fit(x[:3000])
        tracemalloc.start()
        model.set_params(max_iter=3).fit(x)
        print(tracemalloc.get_traced_memory()[1])
    """
    assert int(subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)])) < 100e6


def test_means_and_variances_of_different_widths_are_refused():
    emission = sw.Gaussian("diag", means=[[0], [1]], covariances=np.ones((2, 3)))
    with pytest.raises(sw.InputError, match=r"covariances.*\(2, 3\).*means.*\(2, 1\)"):
        sw.HMM(emission=emission, **CHAIN).score([0, 1])


def test_a_declared_alphabet_keeps_unseen_symbols():
    model = sw.HMM(1, sw.Categorical(5), prior=sw.Prior(symbols=1)).fit([0, 3, 3, 0, 3])
    close(model.emission_.probabilities, [[0.3, 0.1, 0.1, 0.4, 0.1]])
    close(model.score([4, 1]), np.log(0.01))
