"""What a call costs and holds on to, and how soon it can be stopped. Work is counted, not timed."""

import gc
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

import statewise as sw
from statewise import limits
from statewise.emissions.linear import impute, missing
from statewise.engine import forward, workspace
from statewise.engine.kernels import conditioning, imputation
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.rowwise import leading_rows

SPAN = 12 * 3 + 1  # of a wave's keys, with 12 columns and 2 lags


def gapped(family, rows, **options):
    rng = np.random.default_rng(0)
    model = reference.random_model(rng, family, **options)
    x = model.sample(rows, rng)[0]
    return model, np.where(rng.random(x.shape) < 0.3, np.nan, x)


@pytest.mark.parametrize("family", ["gaussian", "autoregressive", "mixture"])
def test_data_with_gaps_is_let_go_after_a_call(family):
    model, x = gapped(family, 200)
    model.score(x)
    held = weakref.ref(x)
    del x
    gc.collect()
    assert held() is None


def test_rows_with_too_many_holes_for_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "_free_memory", lambda: 100_000_000)
    model, x = reference.random_model(np.random.default_rng(0), states=1, width=900), np.ones((2, 900))
    x[1, 1:] = np.nan
    with pytest.raises(sw.InputError, match="GB of memory"):
        model.score(x)


def test_a_thread_keeps_a_small_workspace_and_gives_back_a_huge_one(monkeypatch):
    monkeypatch.setattr(workspace, "_idle", workspace._Idle())
    monkeypatch.setattr(workspace, "_MOST_IDLE_BYTES", 10_000)
    for size, is_kept in [(1000, True), (2000, False)]:
        with workspace.borrowed_workspace() as first:
            first.part("inner").array("block", size)
        with workspace.borrowed_workspace() as second:
            assert (second is first) == is_kept


def test_costly_gaps_return_to_python_often_enough_for_ctrl_c(monkeypatch):
    model, x = gapped("autoregressive", 400, states=20, width=12, n_jobs=1, max_iter=1)
    steps, fill, integrate = [], imputation.fill_waves, conditioning.expected_moments
    monkeypatch.setattr(missing, "_WORK_AT_ONCE", 200_000)  # a step of 10 missing cells takes over 50,000
    monkeypatch.setattr(impute, "fill_waves", lambda *a: (steps.append(np.ptp(a[4].keys) // SPAN), fill(*a)))
    monkeypatch.setattr(conditioning, "expected_moments", lambda *a: (steps.append(len(a[3]) / WIDTH), integrate(*a)))
    model.fit(x)
    assert 0 < max(steps) <= 4


def test_a_short_run_of_costly_gaps_is_filled_side_by_side(monkeypatch):
    model, x = gapped("autoregressive", 500, states=8, width=12, n_jobs=1)
    steps, fill = [], imputation.fill_waves
    with monkeypatch.context() as patch:
        patch.setattr(impute, "_COSTLY", 0)
        in_turn = model.score_samples(x)

    def counted(table, beliefs, states, guide, plan, *room):
        steps.append(len(np.unique(plan.keys[plan.stale[beliefs.places[plan.rows]]] // SPAN)))
        fill(table, beliefs, states, guide, plan, *room)

    monkeypatch.setattr(impute, "fill_waves", counted)
    assert_allclose(model.score_samples(x), in_turn, atol=1e-8)
    assert 0 < sum(steps) < len(x) / 2


def test_sequences_shorter_than_the_lags_cost_only_their_rows():
    assert_array_equal(leading_rows(np.array([0, 1, 6, 8]), 3), [0, 1, 2, 3, 6, 7])
    offsets = np.arange(20_001)
    tracemalloc.start()
    leading_rows(offsets, 500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * offsets.nbytes


@pytest.mark.parametrize("shape", ["tiny sequences", "never forgets", "impossible"])
def test_work_grows_with_the_rows(monkeypatch, shape):
    emission, leak = sw.Categorical(probabilities=[[0.5, 0.5, 0]] * 2), 1e-9 if shape == "never forgets" else 0.1
    model = sw.HMM(emission=emission, start=[0.9, 0.1], transitions=[[1 - leak, leak], [leak, 1 - leak]])
    slots, read = [], forward.Sweep._read
    monkeypatch.setattr(forward.Sweep, "_read", lambda *a: (slots.append(a[1].tile.height * WIDTH), read(*a)))
    for rows in (200_000, 2_000_000):
        x = np.zeros(rows, np.int64)
        x[100] = 2 * (shape == "impossible")
        slots.clear()
        score = model.score(x, lengths=np.full(rows // 2, 2) if shape == "tiny sequences" else None)
        assert score == pytest.approx(-np.inf if shape == "impossible" else rows * np.log(0.5))
        assert rows <= sum(slots) < 6 * rows
        assert len(slots) < rows / 2000


def test_threads_that_share_a_model_and_fill_gaps_change_no_bit():
    model, x = gapped("autoregressive", 30_000, states=13, n_jobs=1)
    expected = model.predict_proba(x)
    model.set_params(n_jobs=3)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(model.predict_proba, [x] * 3):
            assert_array_equal(found, expected)


def test_a_fit_that_took_run_ups_on_trust_resumes_to_the_same_end(tmp_path):
    model, x = gapped("gaussian", 200_000, states=4, spread=0.5, max_iter=6, tol=0)

    def interrupt(stage, done, most):
        if (stage, done) == ("fitting", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(x, checkpoint=tmp_path / "fit.json", progress=interrupt)
    resumed = model.fit(x, checkpoint=tmp_path / "fit.json").transitions_
    assert_allclose(resumed, model.fit(x).transitions_, rtol=1e-11)


def test_fitting_and_streaming_arrays_does_not_load_polars():
    code = "import sys, statewise as sw; sw.HMM(1).fit([0.0, 1, 3]).stream().update(1.0); sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
