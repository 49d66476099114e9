import numpy as np
import polars as pl
import pytest
from scipy import stats

import statewise as sw
from statewise.analysis.residuals import one_step_residuals

NOISE = np.random.default_rng(0).standard_normal(600)
STEPS = np.repeat([0, 4, 0, 4], 150) + NOISE


def given(transitions=((0.9, 0.1), (0.3, 0.7)), means=((0.0,), (3.0,)), **options):
    emission = sw.Gaussian("diag", means=means, covariances=[[1.0], [4.0]])
    return sw.HMM(emission=emission, start=[0.5, 0.5], transitions=transitions, **options)


def kinds(summary):
    return {trouble.kind for trouble in summary.troubles}


def test_a_good_fit_has_no_troubles_and_its_summary_survives_saving(tmp_path):
    model = sw.HMM(2).fit(pl.DataFrame({"level": STEPS}))
    summary = model.summary()
    assert not summary.troubles and summary.agreement == [1, 1]
    assert summary.states["occupancy"].to_list() == pytest.approx([0.5, 0.5], abs=0.01)
    assert summary.profiles["column"].to_list() == ["level", "level"]
    model.save(tmp_path / "model.json")
    assert str(sw.load(tmp_path / "model.json").summary()) == str(summary)


def test_a_given_model_needs_no_data():
    summary = given().summary()
    assert summary.stationary == pytest.approx([0.75, 0.25])
    assert summary.states["mean_stay"].to_list() == pytest.approx([10, 10 / 3])
    split = given(np.eye(2)).summary()
    assert split.stationary is None and "no single stationary" in str(split)


@pytest.mark.parametrize(
    ("kind", "model", "x"),
    [
        ("trend", sw.HMM(2), np.arange(600) / 10 + NOISE),
        ("autocorrelation", sw.HMM(1), np.convolve(NOISE, np.ones(5))),
        ("flicker", sw.HMM(2), np.arange(600) % 2 * 8 + NOISE),
        ("dominant", sw.HMM(2), NOISE + 50 * (np.arange(600) < 5)),
        ("heavy tails", sw.HMM(1), NOISE**3),
        ("unfinished", sw.HMM(2, max_iter=1), STEPS),
        ("capped", sw.HMM(None, sw.Gaussian("diag"), n_init=2), np.repeat(np.arange(12), 50) * 9 + NOISE),
    ],
)
def test_trouble_is_named(kind, model, x):
    assert kind in kinds(model.fit(x).summary())


def test_twin_states_are_named():
    emission = sw.Gaussian("diag", means=[[0.0], [0.1]], covariances=[[1.0], [1.0]])
    model = sw.HMM(emission=emission, start=[0.5, 0.5], transitions=np.full((2, 2), 0.5))
    assert "alike" in kinds(model.summary(NOISE))


def test_names_stay_text():
    summary = given(states=["<script>", "\x1b[2J"]).summary(NOISE)
    assert "<script>" not in summary._repr_html_() and "&lt;script&gt;" in summary._repr_html_()
    assert "\x1b" not in str(summary)


def test_residuals_match_their_definition():
    model, x = given(), np.array([0.3, 2.0, np.nan, -1.0, 30.0])
    predicted = np.vstack([model.start_, model.filter(x)[:-1] @ model.transitions_])
    errors, pseudo = one_step_residuals(model.view().batch(x), model.view().parameters)
    above = (predicted * stats.norm.sf(x[:, None], [0, 3], [1, 2])).sum(axis=1)
    np.testing.assert_allclose(errors[:, 0], x - predicted @ [0, 3])
    np.testing.assert_allclose(pseudo[:, 0], stats.norm.isf(above))


@pytest.mark.parametrize("chain", [{}, {"durations": np.full((2, 5), 0.2), "transitions": [[0, 1], [1, 0]]}])
def test_a_right_model_has_standard_normal_pseudo_residuals(chain):
    emission = sw.Autoregressive(
        intercepts=[[0], [2]], coefficients=[[[[0.8]]], [[[-0.3]]]], covariances=[[[1]], [[2]]]
    )
    model = sw.HMM(emission=emission, **{"start": [1, 0], "transitions": [[0.9, 0.1], [0.3, 0.7]], **chain})
    found = model.summary(model.sample(10_000, 0)[0]).residuals.row(0, named=True)
    assert [found["mean"], found["deviation"], found["autocorrelation"]] == pytest.approx([0, 1, 0], abs=0.04)


def test_pseudo_residuals_keep_their_digits_far_into_both_tails():
    model = sw.HMM(emission=sw.Gaussian(means=[[1.0]], covariances=[[[4.0]]]), start=[1], transitions=[[1]])
    z = np.append(np.linspace(-36, 36, 2001), np.nan)
    pseudo = one_step_residuals(model.view().batch(1 + 2 * z), model.view().parameters).pseudo
    np.testing.assert_allclose(pseudo[:, 0], z, atol=1e-12)
