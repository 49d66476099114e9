"""The families of generalised linear states, their likelihood and their Newton step.

Linear predictors are (steps, states, outputs, lanes). An output is a target column or, for "categorical", a symbol.
`weights` is (states, outputs, terms), where the first term is a constant and each other is an input less its centre.
"""

import numpy as np

from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.engine.kernels import products, transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.likelihood import single_columns, weigh
from statewise.engine.workspace import flat

_UNCENTRED = "uncentred"
_LARGEST_LOG_RATE = 300.0  # rates and their products with squared inputs stay finite
_FLAT_CURVATURE = 1e-12  # relative; collinear inputs leave the weights as they are in that direction
_REACH = 3.0  # a step's largest shift of a linear predictor is taken to be so many times its root mean square


def response(family: str, predictors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each output's mean, and its share of the log-normaliser. Outputs lie along axis 2."""
    if family == "poisson":
        rates = np.exp(np.minimum(predictors, _LARGEST_LOG_RATE))
        return rates, rates
    if family == "bernoulli":
        normalisers = np.maximum(predictors, 0.0) + np.log1p(np.exp(-np.abs(predictors)))
        return np.exp(predictors - normalisers), normalisers
    peaks = predictors.max(axis=2, keepdims=True)
    odds = np.exp(predictors - peaks)
    total = odds.sum(axis=2, keepdims=True)
    return odds / total, np.broadcast_to((peaks + np.log(total)) / odds.shape[2], odds.shape)


class GLMLikelihood(EmissionLikelihood):
    """`table` has a row's terms, its outputs, whether each is scored, and the part of the density without parameters.

    Statistics: each state's objective to second order, pull·w − w·curvature·w / 2, a form in which sums from other data and
    other weights can be added. Outputs are in independent groups: "pull" is (states, groups, outputs in one × terms).
    """

    def __init__(self, family: str, weights: np.ndarray, table: np.ndarray, centre: np.ndarray) -> None:
        self.family, self.weights, (self.states, self.outputs, self.terms) = family, weights, weights.shape
        shift = np.pad(centre, (1, 2 * self.outputs + 1))
        self.table = transpose.Table(flat(table), len(shift), 0, shift)
        self.is_uncentred = False
        self.together = self.outputs if family == "categorical" else 1
        self.pairs = np.column_stack(np.triu_indices(self.terms))
        self.width = len(shift) + self.states * self.outputs * (4 + self.together)
        self.cost = self.states * self.outputs * (self.terms + 60)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        block = space.array("block", len(rows), self.table.stride, WIDTH)
        transpose.gather(self.table, rows, block)
        terms = np.ascontiguousarray(block[:, : self.terms])
        outputs, scored = np.split(block[:, None, self.terms : -1], 2, axis=2)
        predictors = space.array("predictors", len(rows), self.states * self.outputs, WIDTH)
        products.multiply_block(self.weights.reshape(-1, self.terms), terms, predictors)
        predictors = predictors.reshape(len(rows), self.states, self.outputs, WIDTH)
        means, normalisers = response(self.family, predictors)
        np.add((outputs * predictors - scored * normalisers).sum(axis=2), block[:, -1:], out=out)
        space.marks["fitted"] = terms, outputs, scored, means

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        terms, outputs, scored, means = space.marks["fitted"]
        shares = weights[:, :, None] * scored
        misses, spread = shares * (outputs - means), shares * means
        if self.family == "bernoulli":
            spread *= 1 - means
        elif self.family == "categorical":
            spread = spread[:, :, :, None] * (np.eye(self.outputs)[:, :, None] - means[:, :, None])
        weigh(misses.reshape(len(rows), -1, WIDTH), terms, single_columns(self.terms), space, statistics, "gradient")
        weigh(spread.reshape(len(rows), -1, WIDTH), terms, self.pairs, space, statistics, "pairs")

    def finish(self, statistics: Statistics) -> Statistics:
        blocks, (left, right) = np.empty((len(statistics["pairs"]), self.terms, self.terms)), self.pairs.T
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
    inverse = np.linalg.pinv(basis.T @ curvature @ basis, _FLAT_CURVATURE, hermitian=True)
    step = (basis @ inverse @ basis.T @ gradient[..., None]).reshape(*gradient.shape[:2], -1, len(squares))
    mean_squares = ((step @ squares) * step).sum(axis=(2, 3), keepdims=True)
    shift = _REACH * np.sqrt(np.maximum(mean_squares, np.finfo(float).tiny))
    return np.asarray(step * (np.log1p(shift) / shift)).reshape(len(step), -1, len(squares))
