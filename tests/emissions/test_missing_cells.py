"""Every pattern of missing cells, on ragged sequences and with few or many states, against plain answers."""

import numpy as np
import polars as pl
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import statewise as sw
from statewise.emissions.linear import impute, missing
from statewise.engine import chunks, forward, log_densities
from statewise.stream import Tracker

seeds, kinds = st.integers(0, 2**30), st.sampled_from(["full", "diag", "tied", "spherical"])


def gapped(rng, x, lengths):
    """Up to three of the patterns at once."""
    x, ends = x.astype(float).reshape(len(x), -1), np.cumsum(lengths)
    patterns = [
        rng.random(x.shape) < 0.1,
        rng.random(x.shape) < 0.8,
        rng.random(len(x)) < 0.1,
        np.s_[rng.integers(2) * len(x) // 9 :, rng.integers(x.shape[1])],
        np.s_[len(x) // 3 : len(x) // 2],
        np.s_[: ends[0]],
        np.r_[ends - lengths, ends - 1],
    ]
    for index in rng.integers(len(patterns), size=3):
        x[patterns[index]] = np.nan
    return x.astype(rng.choice([np.float64, np.float32]))


def densities(emission, x, lengths):
    data, emission = sw.Sequences(x, lengths=lengths), emission.checked()
    return log_densities(emission.bind(emission.encode(data)), data.offsets)


@given(seeds, kinds, st.sampled_from(["gaussian", "student", "regression"]), st.sampled_from([1, 2, 5, 9, 33]))
def test_a_row_has_the_density_of_the_cells_that_it_shows(seed, kind, family, width):
    rng, lengths = np.random.default_rng(seed), np.array([1, 2, 40])
    emission = plain = reference.random_emission(rng, "gaussian", kind, 3, width)
    inputs, slopes, degrees = int(family == "regression"), rng.normal(size=(3, width, 1)), rng.uniform(1, 9, 3)
    if family == "student":
        emission = sw.StudentT(degrees, covariance=kind, **plain.given())
    elif family == "regression":
        emission = sw.Regression(
            [0], 0, kind, intercepts=plain.means, coefficients=slopes, covariances=plain.covariances
        )
    x = gapped(rng, 2 * rng.normal(size=(43, inputs + width)), lengths)
    expected = np.zeros((43, 3))
    for row, k in np.ndindex(expected.shape):
        errors = x[row, inputs:] - plain.means[k] - (slopes[k, :, 0] * x[row, 0] if inputs else 0)
        if (seen := ~np.isnan(errors)).any():
            spread = reference.matrix(plain.covariances, kind, (k,), width)[np.ix_(seen, seen)]
            student = stats.multivariate_t(shape=spread, df=degrees[k])
            expected[row, k] = (student if family == "student" else stats.multivariate_normal(cov=spread)).logpdf(
                errors[seen]
            )
    assert_allclose(densities(emission, x, lengths), expected, 1e-10, 1e-10)


def autoregression(rng, kind, states, width, lags):
    coefficients = rng.normal(size=(states, lags, width, width)) * 0.2 / np.sqrt(width * lags)
    coefficients[:, 0] += 0.5 * np.eye(width)
    covariances = reference.random_covariances(rng, kind, (states,), width)
    return {"intercepts": rng.normal(size=(states, width)), "coefficients": coefficients, "covariances": covariances}


@given(seeds, kinds, st.sampled_from(["gaussian", "student", "mixed"]), st.integers(1, 4), st.integers(1, 4))
def test_gaps_filled_in_waves_from_a_guess_are_those_filled_row_by_row(seed, kind, family, width, lags):
    rng, lengths = np.random.default_rng(seed), np.array([lags, 60, 1, lags + 1, 25])
    given = autoregression(rng, kind, 3, width, lags)
    emission = sw.Autoregressive(covariance=kind, **given)
    if family != "gaussian":
        heavy = sw.StudentT(4.0, covariance=kind, **autoregression(rng, kind, 3, width, 2))
        parts = {tuple(range(width)): emission, tuple(range(width, 2 * width)): heavy}
        emission = heavy if family == "student" else sw.Mixed(parts)
    model = sw.HMM(emission=emission, start=[0.2, 0.3, 0.5], transitions=0.7 * np.eye(3) + 0.1)
    x = gapped(rng, model.sample(int(lengths.sum()), rng)[0], lengths)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(impute, "_MOST_WAVES", int(rng.choice([2, 7, 512])))
        patch.setattr(impute, "_PART_ROWS", 5)
        patch.setattr(missing, "_WORK_AT_ONCE", int(rng.choice([1, 1e8])))
        found = model.score_samples(x, lengths=lengths)
    tracker, starts, expected = Tracker(model), np.cumsum(lengths) - lengths, np.empty(len(x))
    for step in range(lengths.max()):
        slots = np.flatnonzero(lengths > step)
        expected[starts[slots] + step] = tracker.advance(x[starts[slots] + step], slots).scores
    assert_allclose(found, expected, 1e-8, 1e-8)


def test_a_scan_fills_gaps_as_memory_does(tmp_path):
    rng = np.random.default_rng(0)
    model = reference.random_model(rng, "autoregressive", states=13, spread=0.5)
    x = model.sample(1500, rng)[0]
    x[rng.random(x.shape) < 0.2], x[380:420], x[700:1300, 1] = np.nan, np.nan, np.nan
    pl.DataFrame(x).write_parquet(tmp_path / "rows.parquet")
    scan = sw.scan(tmp_path / "rows.parquet", piece_rows=400)
    assert model.score(scan) == pytest.approx(model.score(x), rel=1e-11)
    found = pl.concat(model.predict_proba(scan)).select("^p_.*$").to_numpy()
    assert_allclose(found, model.predict_proba(x), atol=1e-8)


@given(
    seeds,
    st.sampled_from(["gaussian", "autoregressive", "categorical"]),
    st.sampled_from([1, 12, 31, 32, 33, 65, 200]),
    st.sampled_from([None, 0, 1e-89, 1e-200]),
    st.sampled_from([1, 200_000, 64_000_000]),
)
def test_many_states_with_rare_moves_and_symbols(seed, family, states, rare, kept):
    rng = np.random.default_rng(seed)
    model = reference.random_model(rng, family, states=states, spread=rng.choice([0.2, 20]))
    for table in [model.start[None], model.transitions, vars(model.emission).get("probabilities")]:
        if rare is not None and table is not None:
            table[(rng.random(table.shape) < 0.5) & (table < table.max(axis=1, keepdims=True))] = rare
            table /= table.sum(axis=1, keepdims=True)
    lengths = rng.permutation([min(400, 4000 // states), *rng.integers(1, 4, rng.choice([2, 20]))])
    x = gapped(rng, np.concatenate([model.sample(int(n), rng)[0] for n in lengths]), lengths)
    edges, chain = np.cumsum(lengths)[:-1], (model.start, model.transitions)
    parts = np.split(densities(model.emission, x, lengths), edges)
    scores, _, smoothed, _ = zip(*(reference.forward_backward(*chain, part) for part in parts), strict=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forward, "KEPT_BYTES", kept)
        patch.setattr(forward, "TILE_BYTES", kept // 16)
        patch.setattr(chunks, "_PLANNING_COST", 0)
        patch.setattr(chunks, "_USUAL_BURN_IN", 0)
        assert_allclose(model.score_samples(x, lengths=lengths), np.concatenate(scores), 1e-9, 1e-9)
        assert_allclose(model.predict_proba(x, lengths=lengths), np.concatenate(smoothed), atol=1e-8)
        paths = np.split(model.predict(x, lengths=lengths), edges)
    for part, path in zip(parts, paths, strict=True):
        assert reference.path_score(*chain, part, path) == pytest.approx(reference.best_score(*chain, part), 1e-10)


@pytest.mark.parametrize("student", [False, True])
def test_a_fit_is_the_same_when_holes_are_taken_a_step_at_a_time(monkeypatch, student):
    rng = np.random.default_rng(1)
    model = reference.random_model(rng, "autoregressive", width=4, max_iter=2, tol=0)
    if student:
        model.set_params(emission=sw.StudentT(5.0, **model.emission.given()))
    x = model.sample(900, rng)[0]
    x[rng.random(x.shape) < 0.2] = np.nan
    expected = model.fit(x).emission_.covariances
    monkeypatch.setattr(missing, "_WORK_AT_ONCE", 1)
    assert_allclose(model.fit(x).emission_.covariances, expected, rtol=1e-10)


def one_state(emission):
    return sw.HMM(emission=emission, start=[1], transitions=[[1]])


@pytest.mark.parametrize("degrees", [1e6, 1e12, 1e16, 1e300])
def test_student_states_of_huge_degrees_are_gaussian(degrees):
    model = one_state(sw.StudentT(degrees, means=[[0, 0]], covariances=[np.eye(2)]))
    x = np.array([[1.3, -0.4], [np.nan, 2.0]])
    assert_allclose(model.score_samples(x), np.nansum(stats.norm.logpdf(x), axis=1), atol=1e-5)


def test_a_reading_whose_square_overflows_is_an_outlier_to_student_states():
    model = one_state(sw.StudentT(3.0, means=[[0, 0]], covariances=[0.01 * np.eye(2) + 0.02]))
    scores = model.score_samples(np.array([[1e160, np.nan], [1e308, 1e308], [1e308, 0], [0.1, 0.2]]))
    assert (scores[:3] < -1000).all()
    assert scores[3] == pytest.approx(stats.multivariate_t.logpdf([0.1, 0.2], shape=0.01 * np.eye(2) + 0.02, df=3))
