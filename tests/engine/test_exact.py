"""Inference against enumeration, a plain log-domain recursion and hmmlearn."""

import numpy as np
import pytest
import reference
from hmmlearn import hmm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import statewise as sw
from statewise.engine import Inference, forward, log_densities
from statewise.learn.batch import Batch

FAMILIES = ["gaussian", "mixture", "autoregressive", "categorical"]
KINDS = ["full", "diag", "tied", "spherical"]
TOPOLOGIES = ["ergodic", "left-right", "masked", "sticky"]
models = st.tuples(st.integers(0, 2**30), *map(st.sampled_from, [FAMILIES, KINDS, TOPOLOGIES]))


def simulate(model, rng, rows, missing=0.0):
    x = model.sample(rows, rng)[0].astype(float).reshape(rows, -1)
    if not isinstance(model.emission, sw.Autoregressive):
        x[rng.random(x.shape) < missing] = np.nan
    return x


@settings(max_examples=150)
@given(models, st.integers(1, 4), st.integers(1, 10), st.integers(1, 6), st.sampled_from([0, 0.3]))
def test_small_models_agree_with_every_path(choice, states, width, rows, missing):
    rng = np.random.default_rng(choice[0])
    model = reference.random_model(rng, *choice[1:], states, width)
    x = simulate(model, rng, rows, missing)
    paths, joint = reference.enumerate_paths(model.start, model.transitions, reference.log_densities(model.emission, x))
    posterior = np.exp(joint - logsumexp(joint))
    assert model.score(x) == pytest.approx(logsumexp(joint), rel=1e-9, abs=1e-12)
    assert_allclose(model.predict_proba(x), np.einsum("p,ptk->tk", posterior, np.eye(states)[paths]), 1e-9, 1e-12)
    log_prob, path = model.decode(x)
    assert log_prob == pytest.approx(joint.max(), rel=1e-9, abs=1e-12)
    assert joint[(paths == path).all(axis=1)][0] == pytest.approx(joint.max(), rel=1e-9, abs=1e-12)


def check_against_plain_recursion(model, x, lengths, y=None):
    data = sw.Sequences(x, lengths=lengths)
    batch, parameters = model.view().batch(data, y), model.view().parameters
    graph, evidence = batch.bind(parameters)
    densities = log_densities(evidence, data.offsets)
    if y is not None:
        densities[~np.isnan(y)] += reference.log(np.eye(len(graph.start))[y[~np.isnan(y)].astype(int)])
    parts, chain = np.split(densities, data.offsets[1:-1]), (model.start, model.transitions)
    scores, filtered, smoothed, moves = zip(*(reference.forward_backward(*chain, part) for part in parts), strict=True)
    if y is None:
        assert_allclose(model.score_sequences(data), [each.sum() for each in scores], 1e-10, 1e-10)
        assert_allclose(model.score_samples(data), np.concatenate(scores), 1e-9, 1e-9)
        assert_allclose(model.filter(data), np.concatenate(filtered), 1e-8, 1e-100)
    assert_allclose(model.predict_proba(data, y), np.concatenate(smoothed), 1e-8, 1e-10)
    counts = batch.inference.e_step(graph, evidence).counts
    assert_allclose(counts["moves"], sum(moves), 1e-8, 1e-10)
    assert_allclose(counts["start"], sum(each[0] for each in smoothed), 1e-8, 1e-10)
    log_prob, path = model.decode(data, y)
    paths = np.split(path, data.offsets[1:-1])
    best = sum(reference.best_score(*chain, part) for part in parts)
    assert log_prob == pytest.approx(best, rel=1e-10)
    assert sum(reference.path_score(*chain, *pair) for pair in zip(parts, paths, strict=True)) == pytest.approx(
        best, 1e-10
    )


@given(models, st.integers(1, 11), st.integers(1, 80), st.booleans())
def test_ragged_sequences_in_lanes(choice, states, count, labelled):
    rng = np.random.default_rng(choice[0])
    model = reference.random_model(rng, *choice[1:], states, 3)
    lengths = rng.geometric(0.1, count)
    x, path = map(np.concatenate, zip(*(model.sample(int(n), rng) for n in lengths), strict=True))
    y = np.where(rng.random(len(x)) < 0.1, path, np.nan) if labelled else None
    check_against_plain_recursion(model, x, lengths, y)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("spread", [0.02, 0.3, 30])
def test_long_sequences_that_forget_quickly_slowly_or_never(topology, spread):
    rng = np.random.default_rng(1)
    model = reference.random_model(rng, "gaussian", "tied", topology, states=12, spread=spread)
    x = simulate(model, rng, 9000)
    x[3000:3700] = np.nan
    check_against_plain_recursion(model, x, [8000, 1, 999])


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("lengths", [[700], [90, 100, 80, 70, 100, 60, 100, 100]])
def test_the_backward_pass_from_checkpoints(monkeypatch, topology, lengths):
    monkeypatch.setattr(forward, "KEPT_BYTES", 1)
    monkeypatch.setattr(forward, "TILE_BYTES", 1)
    rng = np.random.default_rng(2)
    model = reference.random_model(rng, "autoregressive", "full", topology, states=4, spread=0.5)
    check_against_plain_recursion(model, simulate(model, rng, 700), lengths)


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize(("family", "kind"), [("gaussian", "full"), ("mixture", "diag"), ("categorical", "")])
def test_hmmlearn_agrees(family, kind, topology):
    rng = np.random.default_rng(3)
    model = reference.random_model(rng, family, kind, topology, states=5, width=3, spread=1)
    x, e = model.sample(60_000, rng)[0].reshape(60_000, -1), model.emission
    if family == "gaussian":
        peer = hmm.GaussianHMM(5, kind)
        peer.means_, peer.covars_ = e.means, e.covariances
    elif family == "mixture":
        peer = hmm.GMMHMM(5, 3, covariance_type=kind)
        peer.weights_, peer.means_, peer.covars_ = e.weights, e.means, e.covariances
    else:
        peer = hmm.CategoricalHMM(5)
        peer.emissionprob_ = e.probabilities
    peer.startprob_, peer.transmat_ = model.start, model.transitions
    assert model.score(x) == pytest.approx(peer.score(x), rel=1e-10)
    assert model.decode(x).log_prob == pytest.approx(peer.decode(x)[0], rel=1e-10)
    assert_allclose(model.predict_proba(x), peer.predict_proba(x), atol=1e-8)


@pytest.mark.parametrize("topology", ["ergodic", "masked"])
def test_threads_change_no_bit(topology):
    rng = np.random.default_rng(4)
    model = reference.random_model(rng, topology=topology, states=6, max_iter=3, tol=0)
    x = simulate(model, rng, 200_000, missing=0.01)
    results = []
    for n_jobs in (1, 2, 5):
        fitted = model.set_params(n_jobs=n_jobs).fit(x)
        results.append((fitted.history_, fitted.emission_.covariances, fitted.predict_proba(x), fitted.predict(x)))
    for other in results[1:]:
        for expected, found in zip(results[0], other, strict=True):
            assert_array_equal(found, expected)


def test_a_start_of_zero_does_not_hide_the_only_possible_state():
    emission = sw.Gaussian("diag", means=[[0], [100]], covariances=[[1], [1]])
    model = sw.HMM(emission=emission, start=[1, 0], transitions=[[0.5, 0.5], [0.5, 0.5]])
    assert model.score([100, 0]) == pytest.approx(-5000 - np.log(2 * np.pi) + np.log(0.5), rel=1e-12)


@pytest.mark.parametrize("topology", ["ergodic", "masked"])
def test_an_absurd_reading_does_not_spoil_later_rows(topology):
    rng = np.random.default_rng(5)
    model = reference.random_model(rng, topology=topology)
    x = simulate(model, rng, 300)
    spiked = x.copy()
    spiked[5] = 9.9e37
    assert_allclose(model.filter(spiked)[200:], model.filter(x)[200:], atol=1e-9)


@pytest.mark.parametrize("topology", ["sticky", "masked", "left-right"])
def test_a_sequence_can_be_carried_on_from_its_exit(topology):
    rng = np.random.default_rng(6)
    model = reference.random_model(rng, "autoregressive", topology=topology, states=5)
    x = simulate(model, rng, 100_000)
    parameters = model.view().parameters
    first = Batch(sw.Sequences(x[:60_000]), parameters, entries=reference.log(model.start)[None])
    score = first.inference.score(*first.bind(parameters))
    second = Batch(sw.Sequences(x[59_998:]), parameters, entries=first.inference.exits, context=np.array([2]))
    assert score + second.inference.score(*second.bind(parameters)) == pytest.approx(model.score(x), rel=1e-12)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_drawn_paths_follow_the_posterior(topology):
    rng = np.random.default_rng(7)
    model = reference.random_model(rng, topology=topology, spread=0.5)
    x, draws = simulate(model, rng, 4), 20_000
    paths, joint = reference.enumerate_paths(model.start, model.transitions, reference.log_densities(model.emission, x))
    expected = np.exp(joint - logsumexp(joint))
    drawn = model.sample_paths(np.tile(x, (draws, 1, 1)), random_state=0)
    found = np.bincount(drawn @ 3 ** np.arange(3, -1, -1), minlength=len(paths)) / draws
    assert (np.abs(found - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / draws) + (expected > 0) / draws).all()


@pytest.mark.parametrize("topology", ["sticky", "masked"])
def test_chunks_do_not_change_a_drawn_path(monkeypatch, topology):
    rng = np.random.default_rng(8)
    model = reference.random_model(rng, topology=topology, states=5, spread=0.4)
    x, uniforms = simulate(model, rng, 100_000), rng.random(100_000)
    batch, parameters = model.view().batch(x, None), model.view().parameters
    cut = batch.inference.sample_path(*batch.bind(parameters), uniforms=uniforms)[1]
    monkeypatch.setattr("statewise.engine.chunks._SHORTEST_CHUNK", len(x))
    assert_array_equal(Inference(batch.data.offsets).sample_path(*batch.bind(parameters), uniforms=uniforms)[1], cut)


def gapped_log(states, stay, rows):
    rng = np.random.default_rng(9)
    model = reference.random_model(rng, kind="diag", states=states, prior=None, max_iter=1, tol=0)
    model.set_params(transitions=stay * np.eye(states) + (1 - stay) * model.transitions)
    x = simulate(model, rng, rows)
    x[rows // 5 : rows // 3] = np.nan
    for begin in rng.integers(rows, size=rows // 3000):
        x[begin : begin + 150] = np.nan
    return model, x


@pytest.mark.parametrize(("states", "rows"), [(4, 60_000), (12, 20_000), (33, 9_000), (70, 3_000), (40, 200)])
@pytest.mark.parametrize("stay", [0.8, 0.998])
def test_long_gaps_where_nothing_is_forgotten(states, rows, stay):
    model, x = gapped_log(states, stay, rows)
    parameters = model.view().parameters
    densities = log_densities(parameters.emission.bind(sw.Sequences(x)), np.array([0, rows]))
    chain = model.start, model.transitions, densities
    scores, filtered, smoothed, moves = reference.forward_backward(*chain)
    assert model.score(x) == pytest.approx(scores.sum(), rel=1e-12)
    assert_allclose(model.score_samples(x), scores, atol=1e-8)
    assert_allclose(model.filter(x), filtered, atol=1e-8)
    assert_allclose(model.predict_proba(x), smoothed, atol=1e-8)
    assert reference.path_score(*chain, model.predict(x)) == pytest.approx(reference.best_score(*chain), rel=1e-12)
    batch = Batch(sw.Sequences(x), parameters)
    for _ in range(3):  # later steps take the run-ups on trust
        assert_allclose(batch.inference.e_step(*batch.bind(parameters)).counts["moves"], moves, rtol=1e-7, atol=1e-8)


def test_reused_burn_ins_give_way_when_the_states_grow_alike():
    model, _ = gapped_log(4, 0.99, 100)
    x, parameters = simulate(model, np.random.default_rng(0), 100_000), model.view().parameters
    emission = parameters.emission
    alike = parameters._replace(emission=emission.replace(means=emission.means / 50, covariances=np.ones((4, 2))))
    used, fresh = (Batch(sw.Sequences(x), parameters) for _ in range(2))
    used.inference.e_step(*used.bind(parameters))
    found, expected = (batch.inference.e_step(*batch.bind(alike)) for batch in (used, fresh))
    assert_allclose(found.scores, expected.scores, rtol=1e-12)
    assert_allclose(found.counts["moves"], expected.counts["moves"], rtol=1e-9)


@pytest.mark.parametrize("stay", [0.8, 0.998])
def test_a_long_gap_does_not_send_the_whole_sequence_round_again(monkeypatch, stay):
    (model, x), read, run = gapped_log(4, stay, 300_000), [], forward.Sweep._read
    monkeypatch.setattr(forward.Sweep, "_read", lambda *a: (read.append(a[1].tile.total.sum()), run(*a)))
    model.decode(x)
    assert len(x) < sum(read) < 1.8 * len(x)


def test_boundaries_are_thinned_where_states_are_hard_to_tell_apart(monkeypatch):
    rng = np.random.default_rng(10)
    model = reference.random_model(rng, kind="diag", states=4, width=1, spread=0.1)
    model.set_params(transitions=0.95 * np.eye(4) + 0.0125)
    x, read, run = simulate(model, rng, 200_000), [], forward.Sweep._read
    with monkeypatch.context() as whole:
        whole.setattr("statewise.engine.chunks._SHORTEST_CHUNK", len(x))
        expected = model.predict_proba(x)
    monkeypatch.setattr(forward, "TILE_BYTES", 100_000)  # short chunks, as a wide model has
    monkeypatch.setattr(
        forward.Sweep, "_read", lambda *a: (read.append(a[1].tile.size * a[1].tile.own.shape[1]), run(*a))
    )
    assert_allclose(model.predict_proba(x), expected, atol=1e-10)
    assert sum(read) < 3.2 * len(x)
