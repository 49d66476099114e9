import numpy as np
import pytest
from scipy import stats

import statewise as sw
from statewise.learn.merge import _chain_losses, merged, scorer
from statewise.learn.problem import build_problem

PATH = np.repeat([0, 1, 2, 3, 1, 0, 3, 2], 500)


def scorer_of(emission, x):
    training = sw.HMM(4, emission).spec().training(x, None, None, None)
    problem = build_problem(training.config, training.data, None)
    return scorer(problem.seeded(PATH, np.random.default_rng(0)).emission, PATH, problem.batch, problem.rules)


@pytest.mark.parametrize("covariance", ["full", "diag"])
@pytest.mark.parametrize("lags", [0, 1])
def test_the_loss_of_merging_gaussians_is_that_of_least_squares(covariance, lags):
    x = np.random.default_rng(0).normal(size=(len(PATH), 2)) @ [[1, 0.8], [0, 1]] * (1 + PATH[:, None]) + PATH[:, None]

    def fitted(*states):
        rows = np.flatnonzero(np.isin(PATH, states))
        rows = rows[rows >= lags]
        design = np.column_stack([np.ones(len(rows)), *[x[rows - 1]] * lags])
        errors = x[rows] - design @ np.linalg.lstsq(design, x[rows])[0]
        noise = np.cov(errors.T, bias=True)
        return (
            stats.multivariate_normal(cov=noise if covariance == "full" else np.diag(np.diag(noise)))
            .logpdf(errors)
            .sum()
        )

    emission = sw.Autoregressive(lags, covariance) if lags else sw.Gaussian(covariance)
    first, second, both = scorer_of(emission, x)(np.array([[0.0, 1, 0, 0], [0, 0, 0, 1], [0, 1, 0, 1]]))
    assert first + second - both == pytest.approx(fitted(1) + fitted(3) - fitted(1, 3), rel=0.01)


def test_the_loss_to_the_chain_is_that_of_counting_again():
    path = np.random.default_rng(0).choice(4, 300, p=[0.1, 0.2, 0.3, 0.4])

    def counted(path):
        moves = np.bincount(4 * path[:-1] + path[1:], minlength=16).reshape(4, 4)
        return moves, np.log(moves[path[:-1], path[1:]] / moves.sum(axis=1)[path[:-1]]).sum()

    (moves, whole), (first, second) = counted(path), np.triu_indices(4, 1)
    expected = [whole - counted(np.where(path == j, i, path))[1] for i, j in zip(first, second, strict=True)]
    assert _chain_losses(moves, first, second) == pytest.approx(expected)


@pytest.mark.parametrize("emission", [sw.Gaussian(), sw.Poisson()])
def test_twin_states_merge_and_others_only_if_they_must(emission):
    x = np.random.default_rng(0).poisson(np.array([5, 30, 5, 60])[PATH]).astype(float)
    score, anything = scorer_of(emission, x), ~np.eye(4, dtype=bool)
    moves = np.bincount(4 * PATH[:-1] + PATH[1:]).astype(float).reshape(4, 4)
    assert merged(score, moves, anything, range(1, 5), 30).tolist() == [0, 1, 0, 2]
    assert merged(score, moves, anything, range(2, 3), 30).tolist() == [0, 1, 0, 1]
    anything[0, 2] = anything[2, 0] = False
    assert merged(score, moves, anything, range(3, 4), 30).tolist() == [0, 1, 2, 1]
