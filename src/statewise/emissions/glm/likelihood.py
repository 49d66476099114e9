"""The families of generalised linear states, their likelihood and their Newton step.

Linear predictors are (steps, states × outputs, lanes). An output is a target column or, for "categorical", a symbol.
`weights` is (states, outputs, terms), where the first term is a constant and each other is an input less its centre.
"""

import functools

import numpy as np

from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.engine.compiler import kernel
from statewise.engine.kernels import products, transpose
from statewise.engine.kernels.functions import exp, log
from statewise.engine.kernels.lanes import WIDTH, filled_like, load, maximum, minimum, store, where
from statewise.engine.likelihood import single_columns, weigh
from statewise.engine.workspace import flat

FAMILIES = ("bernoulli", "poisson", "categorical")
_BERNOULLI, _POISSON, _CATEGORICAL = range(3)
_UNCENTRED = "uncentred"
_LARGEST_LOG_RATE = 300.0  # rates and their products with squared inputs stay finite
_FLAT_CURVATURE = 1e-12  # relative; collinear inputs leave the weights as they are in that direction
_REACH = 3.0  # a step's largest shift of a linear predictor is taken to be so many times its root mean square


@kernel
def _densities(block: np.ndarray, family: int, predictors: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with log-densities, and turn the linear `predictors` into the outputs' means."""
    outputs, last = predictors.shape[1] // out.shape[1], block.shape[1] - 1
    first = last - 2 * outputs
    for t, k in np.ndindex(out.shape[:2]):
        total = load(block, (t, last))
        peak, odds = filled_like(total, -np.inf), filled_like(total, 0.0)
        for d in range(outputs):
            linear, scored = load(predictors, (t, k * outputs + d)), load(block, (t, last - outputs + d))
            total += load(block, (t, first + d)) * linear
            if family == _BERNOULLI:
                rarer = exp(minimum(linear, 0.0 - linear))
                total -= scored * (maximum(linear, 0.0) + log(1.0 + rarer))
                store(predictors, (t, k * outputs + d), where(linear > 0.0, 1.0, rarer) / (1.0 + rarer))
            elif family == _POISSON:
                rate = exp(minimum(linear, _LARGEST_LOG_RATE))
                total -= scored * rate
                store(predictors, (t, k * outputs + d), rate)
            else:
                peak = maximum(linear, peak)
        if family == _CATEGORICAL:
            for place in range(k * outputs, (k + 1) * outputs):
                store(predictors, (t, place), exp(load(predictors, (t, place)) - peak))
                odds += load(predictors, (t, place))
            for place in range(k * outputs, (k + 1) * outputs):
                store(predictors, (t, place), load(predictors, (t, place)) / odds)
            total -= load(block, (t, last - 1)) * (peak + log(odds))
        store(out, (t, k), total)


@kernel
def _weighted(
    block: np.ndarray, family: int, weights: np.ndarray, means: np.ndarray, misses: np.ndarray, spreads: np.ndarray
) -> None:
    """Each output's residual, and its covariance with each output of its group, times the states' `weights`."""
    outputs, last = means.shape[1] // weights.shape[1], block.shape[1] - 1
    for t, k, d in np.ndindex(len(weights), weights.shape[1], outputs):
        place, share = k * outputs + d, load(weights, (t, k)) * load(block, (t, last - outputs + d))
        mean = load(means, (t, place))
        store(misses, (t, place), share * (load(block, (t, last - 2 * outputs + d)) - mean))
        if family == _CATEGORICAL:
            for e in range(outputs):
                store(
                    spreads,
                    (t, place * outputs + e),
                    share * mean * (1.0 * (d == e) - load(means, (t, k * outputs + e))),
                )
        else:
            store(spreads, (t, place), share * mean * (1.0 - mean) if family == _BERNOULLI else share * mean)


@functools.cache
def _pairs(terms: int) -> np.ndarray:
    return np.column_stack(np.triu_indices(terms))


class GLMLikelihood(EmissionLikelihood):
    """`table` has a row's terms, its outputs, whether each is scored, and the part of the density without parameters.

    Statistics: each state's objective to second order, pull·w − w·curvature·w / 2, a form in which sums from other data and
    other weights can be added. Outputs are in independent groups: "pull" is (states, groups, outputs in one × terms).
    """

    def __init__(self, family: str, weights: np.ndarray, table: np.ndarray, centre: np.ndarray) -> None:
        self.family, self.weights, (self.states, self.outputs, self.terms) = (
            FAMILIES.index(family),
            weights,
            weights.shape,
        )
        shift = np.concatenate([[0.0], centre, np.zeros(2 * self.outputs + 1)])
        self.table = transpose.Table(flat(table), len(shift), 0, shift)
        self.is_uncentred = False
        self.together = self.outputs if family == "categorical" else 1
        self.width = len(shift) + self.states * self.outputs * (2 + self.together)
        self.cost = self.states * self.outputs * (self.terms + 40)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        block = space.array("block", len(rows), self.table.stride, WIDTH)
        transpose.gather(self.table, rows, block)
        means = space.array("means", len(rows), self.states * self.outputs, WIDTH)
        products.multiply_block(self.weights.reshape(-1, self.terms), block, means)
        _densities(block, self.family, means, out)
        space.marks["fitted"] = block, means

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        block, means = space.marks["fitted"]
        misses = space.array("misses", *means.shape)
        spreads = space.array("spreads", len(rows), means.shape[1] * self.together, WIDTH)
        _weighted(block, self.family, weights, means, misses, spreads)
        weigh(misses, block, single_columns(self.terms), space, statistics, "gradient")
        weigh(spreads, block, _pairs(self.terms), space, statistics, "pairs")

    def finish(self, statistics: Statistics) -> Statistics:
        blocks, (left, right) = np.empty((len(statistics["pairs"]), self.terms, self.terms)), _pairs(self.terms).T
        blocks[:, left, right] = blocks[:, right, left] = statistics["pairs"]
        size = self.together * self.terms
        blocks = blocks.reshape(-1, self.together, self.together, self.terms, self.terms).swapaxes(2, 3)
        curvature = blocks.reshape(self.states, -1, size, size)
        found = {"curvature": curvature, "pull": slope(-curvature, statistics["gradient"], self.weights)}
        return found | {_UNCENTRED: np.zeros(1)} if self.is_uncentred else found


def centred(statistics: Statistics, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curvature and the pull about the inputs' `centre`. Those that were taken outside a fit are about zero."""
    curvature, pull = statistics["curvature"], statistics["pull"]
    if _UNCENTRED not in statistics:
        return curvature, pull
    shift: np.ndarray = np.eye(len(centre) + 1)
    shift[1:, 0] = -centre
    shift = np.kron(np.eye(pull.shape[2] // len(shift)), shift)
    return shift @ curvature @ shift.T, pull @ shift.T


def slope(curvature: np.ndarray, pull: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The gradient at `weights` of an objective in the form of the statistics, in the shape of their "pull"."""
    shape = curvature.shape[:3]
    return np.asarray(pull.reshape(shape) - (curvature @ weights.reshape(*shape, 1))[..., 0])


def newton_step(curvature: np.ndarray, gradient: np.ndarray, basis: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """A damped Newton step within the columns of `basis`. `squares` is the data's mean product of each two terms.

    If a step moves the linear predictors by r at most, curvature grows by e^r at most, and log(1 + r) / r of the step is safe.
    """
    gram = basis.T @ curvature @ basis
    diagonal = np.einsum("kgpp->kgp", gram)
    diagonal += _FLAT_CURVATURE * (1 + diagonal.sum(axis=2, keepdims=True))
    step = basis @ np.linalg.solve(gram, basis.T @ gradient[..., None])
    step = step.reshape(*gradient.shape[:2], -1, len(squares))
    mean_squares = ((step @ squares) * step).sum(axis=(2, 3), keepdims=True)
    shift = _REACH * np.sqrt(np.maximum(mean_squares, np.finfo(float).tiny))
    return np.asarray(step * (np.log1p(shift) / shift)).reshape(len(step), -1, len(squares))
