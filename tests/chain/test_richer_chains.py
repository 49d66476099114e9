"""Each chain against every path of a short sequence, and against a plain recursion on long ones."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import statewise as sw
from statewise.learn.problem import build_problem

RNG = np.random.default_rng(0)
START = np.array([0.6, 0.3, 0.1])
MOVES = np.array([[0.8, 0.15, 0.05], [0.2, 0.7, 0.1], [0.0, 0.4, 0.6]])
JUMPS = np.array([[0, 0.7, 0.3], [0.4, 0, 0.6], [0.5, 0.5, 0]])
TABLE = np.array([[0.1, 0.5, 0.3, 0.1], [0.3, 0.4, 0.2, 0.1], [0.05, 0.15, 0.3, 0.5]])
TRIPLES, SLOPES = RNG.dirichlet(np.ones(3), (3, 3)), RNG.normal(size=(3, 3))
WITHIN, OWNERS = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([0, 0, 1])
LENGTHS = np.arange(1, 400)
NEGATIVE_BINOMIAL = np.array([stats.nbinom.pmf(LENGTHS - 2, 2.5, 2.5 / (2.5 + mean - 2)) for mean in (3, 4, 6)])
POISSON = stats.poisson.pmf(LENGTHS[:4] - 1, [[1], [2], [3]]) / stats.poisson.cdf(3, [[1], [2], [3]])
MEANS = np.array([0.0, 2.0, 4.0])


def stays(table):
    def probability(path, _):
        runs = [(state, len(list(rows))) for state, rows in itertools.groupby(path)]
        padded = np.pad(table, ((0, 0), (0, 10)))
        ended = [padded[a, length - 1] * JUMPS[a, b] for (a, length), (b, _) in itertools.pairwise(runs)]
        return START[path[0]] * np.prod(ended) * padded[runs[-1][0], runs[-1][1] - 1 :].sum()

    return probability


def second_order(path, _):
    first = TRIPLES.mean(axis=0)[path[0], path[1]] if len(path) > 1 else 1
    return START[path[0]] * first * np.prod(TRIPLES[path[:-2], path[1:-1], path[2:]])


def driven_moves(inputs):
    with np.errstate(divide="ignore"):
        return softmax(np.log(MOVES) + SLOPES * np.nan_to_num(inputs)[:, None, None], axis=2)


def driven(path, inputs):
    return START[path[0]] * np.prod(driven_moves(inputs)[np.arange(len(path) - 1), path[:-1], path[1:]])


def nested(path, _):
    moves = np.array([[0.72, 0.08, 0.2], [0.24, 0.56, 0.2], [0.2, 0.2, 0.6]])
    return [0.35, 0.35, 0.3][path[0]] * np.prod(moves[path[:-1], path[1:]])


KINDS = {
    "table": ({"transitions": JUMPS, "durations": TABLE}, stays(TABLE)),
    "negative binomial": (
        {"transitions": JUMPS, "durations": sw.Durations(shortest=2, means=[3, 4, 6], shapes=2.5)},
        stays(NEGATIVE_BINOMIAL),
    ),
    "poisson": (
        {"transitions": JUMPS, "durations": sw.Durations("poisson", longest=4, means=[2, 3, 4])},
        stays(POISSON),
    ),
    "order": ({"transitions": TRIPLES, "order": 2}, second_order),
    "inputs": ({"transitions": MOVES, "inputs": {1: SLOPES}}, driven),
    "substates": ({"start": [0.7, 0.3], "transitions": [[0.8, 0.2], [0.4, 0.6]], "substates": [WITHIN, 1]}, nested),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def model_of(kind, **options):
    emission = sw.Gaussian("diag", means=MEANS[:, None], covariances=np.ones((3, 1)))
    return sw.HMM(emission=emission, **{"start": START, **KINDS[kind][0], **options})


def rows_of(kind, count, seed=1):
    inputs = np.random.default_rng(seed).normal(size=count)
    x = model_of(kind).sample(count, seed, inputs=inputs)[0]
    x[2::11], inputs[3::7] = np.nan, np.nan
    return np.column_stack([x, inputs]) if kind == "inputs" else x


def densities(x):
    return np.nan_to_num(stats.norm.logpdf(x[:, :1], MEANS))


def enumerated(kind, x):
    """Every path as named states, and its log joint probability."""
    paths = np.array(list(itertools.product(range(3), repeat=len(x))))
    with np.errstate(divide="ignore"):
        logs = np.log([KINDS[kind][1](path, x[:, -1]) for path in paths])
    return OWNERS[paths] if kind == "substates" else paths, logs + densities(x)[np.arange(len(x)), paths].sum(axis=1)


def marginals(paths, logs):
    return np.einsum("p,ptk->tk", softmax(logs), np.eye(paths.max() + 1)[paths])


def test_the_last_stay_is_censored():
    model, x = model_of("table"), [0.1, -0.4, 1.8, 2.3, 3.6, 4.2]
    assert model.score(x) == pytest.approx(-8.357218007574044, rel=1e-12)
    assert model.predict_proba(x)[2] == pytest.approx([0.12096394967106763, 0.8641366133049844, 0.014899437023947984])
    assert model.decode(x).log_prob == pytest.approx(-8.802688597520401, rel=1e-12)
    assert model.predict(x).tolist() == [0, 0, 1, 1, 2, 2]


@each_kind
@pytest.mark.parametrize("copies", [1, 20])
def test_answers_match_enumeration(kind, copies):
    model, parts = model_of(kind), [rows_of(kind, count, count) for count in (6, 1, 4)]
    data = parts * copies
    scores, smoothed, filtered = model.score_sequences(data), model.predict_proba(data), model.filter(data)
    decoded, best = model.decode(data), 0.0
    for index, x in enumerate(parts):
        paths, logs = enumerated(kind, x)
        best += copies * logs.max()
        causal = [marginals(*enumerated(kind, x[: end + 1]))[-1] for end in range(len(x))]
        for place in range(index, len(data), 3):
            assert scores[place] == pytest.approx(logsumexp(logs), rel=1e-11)
            np.testing.assert_allclose(smoothed[place], marginals(paths, logs), atol=1e-11)
            np.testing.assert_allclose(filtered[place], causal, atol=1e-11)
            assert logs[(paths == decoded.states[place]).all(axis=1)].max() == pytest.approx(logs.max())
    assert decoded.log_prob == pytest.approx(best)


@each_kind
def test_labels_rule_paths_out(kind):
    x = rows_of(kind, 5)
    paths, logs = enumerated(kind, x)
    expected = marginals(paths, np.where(paths[:, 3] == 1, logs, -np.inf))
    np.testing.assert_allclose(model_of(kind).predict_proba(x, [None, None, None, 1, None]), expected, atol=1e-11)


@each_kind
def test_drawn_paths_follow_the_posterior(kind):
    x, draws, model = rows_of(kind, 4), 20_000, model_of(kind)
    paths, logs = enumerated(kind, x)
    expected = np.bincount(paths @ 3 ** np.arange(4), softmax(logs), 81)
    in_lanes = model.sample_paths(np.tile(x, (draws, 1, 1)), random_state=0)
    alone = np.array([model.sample_paths(x, random_state=seed) for seed in range(200)])
    for drawn in (in_lanes, alone):
        found = np.bincount(drawn @ 3 ** np.arange(4), minlength=81)
        assert (stats.binom.sf(found - 1, len(drawn), expected) > 1e-6).all()


def plain_recursion(kind, graph, x):
    """Row scores, filtered and smoothed probabilities, the best path's score and the moves, from a dense matrix."""
    size = len(graph.start)
    matrix = graph.weights
    if graph.source is not None:
        nodes = np.zeros((size + graph.junctions,) * 2)
        np.add.at(nodes, (graph.source, graph.target), graph.weights)
        matrix = nodes[:size, :size] + nodes[:size, size:] @ nodes[size:, :size]
    matrices = driven_moves(x[:, 1]) if kind == "inputs" else np.broadcast_to(matrix, (len(x), size, size))
    likelihoods, predicted, best, top = np.exp(densities(x))[:, graph.shown], graph.start, graph.start, 0.0
    filtered, masses = np.empty((len(x), size)), np.empty(len(x))
    for t in range(len(x)):
        masses[t] = predicted @ likelihoods[t]
        filtered[t], best = predicted * likelihoods[t] / masses[t], best * likelihoods[t]
        top += np.log(best.max())
        predicted, best = filtered[t] @ matrices[t], (best[:, None] / best.max() * matrices[t]).max(axis=0)
    backward, moves = np.ones((len(x), size)), np.zeros((size, size))
    for t in range(len(x) - 2, -1, -1):
        ahead = matrices[t] * (likelihoods[t + 1] * backward[t + 1] / masses[t + 1])
        backward[t], moves = ahead.sum(axis=1), moves + filtered[t][:, None] * ahead
    return np.log(masses), filtered, filtered * backward, top, moves


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "negative binomial"])
def test_a_long_sequence_in_pieces_matches_a_plain_recursion(kind):
    model, x = model_of(kind), rows_of(kind, 25_000)
    batch, parameters = model.view().batch(x), model.view().parameters
    graph = batch.bind(parameters)[0]
    row_scores, filtered, smoothed, top, moves = plain_recursion(kind, graph, x)
    named = np.eye(len(model.states_))[model.chain_.owners[graph.shown]]
    np.testing.assert_allclose(model.score_samples(x), row_scores, atol=1e-9)
    np.testing.assert_allclose(model.filter(x), filtered @ named, atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(x), smoothed @ named, atol=1e-9)
    assert model.score(x) == pytest.approx(row_scores.sum(), rel=1e-11)
    assert model.decode(x).log_prob == pytest.approx(top, rel=1e-11)
    assert model.decode(x, model.predict(x)).log_prob == pytest.approx(top, rel=1e-11)
    drawn = model.sample_paths(x, random_state=0)
    assert np.isfinite(model.decode(x, drawn).log_prob)
    np.testing.assert_allclose(np.bincount(drawn) / len(x), (smoothed @ named).mean(axis=0), atol=0.01)
    if graph.source is not None:
        training = model.spec().training(x)
        problem = build_problem(training.config, training.data, None)
        counts = problem.batch.e_step(problem.neutral, problem.rules).counts["moves"]
        size = len(graph.start)
        np.testing.assert_allclose(np.bincount(graph.target, counts)[:size], moves.sum(axis=0), atol=1e-6)
        np.testing.assert_allclose(np.bincount(graph.source, counts)[:size], moves.sum(axis=1), atol=1e-6)


@each_kind
@pytest.mark.parametrize("prior", ["weak", None])
@pytest.mark.parametrize("lengths", [None, [15] * 40])
def test_em_never_loses(kind, prior, lengths):
    model = model_of(kind, prior=prior, max_iter=15, tol=0).fit(rows_of(kind, 600), lengths=lengths)
    assert np.diff(model.history_).min() > -1e-8
    assert model.history_[-1] > model.history_[0] + 1


@each_kind
def test_frozen_parameters_stay(kind):
    given = model_of(kind)
    x, frozen = rows_of(kind, 200), [*given.chain_.parameters, "means", "covariances"]
    model = model_of(kind, frozen=frozen, max_iter=3, tol=0).fit(x)
    assert model.score(x) == pytest.approx(given.score(x), rel=1e-12)
    assert model.n_parameters_ == 0


@each_kind
def test_saving_and_reordering_keep_the_answers(kind, tmp_path):
    x = rows_of(kind, 200)
    for model in (model_of(kind), model_of(kind, max_iter=3).fit(x)):
        model.save(tmp_path / "model")
        loaded, states = sw.load(tmp_path / "model"), len(model.states_)
        assert loaded.score(x) == model.score(x)
        assert (loaded.start_.shape, loaded.transitions_.shape) == ((states,), (states, states))
    order = np.roll(np.arange(states), 1)
    loaded.chain_, loaded.emission_ = model.view().parameters.take_states(order)
    np.testing.assert_allclose(loaded.predict_proba(x), model.predict_proba(x)[:, order], atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "name"), [("table", "ages"), ("order", "table"), ("inputs", "slopes"), ("substates", "within")]
)
def test_a_damaged_file_is_refused(kind, name, tmp_path):
    model = model_of(kind, max_iter=1).fit(rows_of(kind, 50))
    setattr(model.chain_, name, getattr(model.chain_, name)[1:])
    model.save(tmp_path / "model")
    with pytest.raises(sw.InputError, match=name):
        sw.load(tmp_path / "model")


@each_kind
def test_samples_have_the_mean_stays(kind):
    model = model_of(kind)
    path = model.sample(200_000, 0, inputs=np.zeros(200_000))[1]
    begins = np.flatnonzero(np.diff(path, prepend=-1))
    found = np.bincount(path) / np.bincount(path[begins])
    np.testing.assert_allclose(found, model.chain_.mean_stays(), rtol=0.04)
