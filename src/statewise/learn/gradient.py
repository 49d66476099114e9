"""The log-likelihood and its gradient as functions of a model's free coordinates."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Source
from statewise.learn.coordinates import Coordinates
from statewise.priors import Rules
from statewise.priors.declaration import HasGradient

STEP = 1e-5  # of a coordinate's scale, for central differences: near the cube root of the rounding error
_PROBE = 1e-3  # standard errors: the step for differences of the gradient
_LEEWAY = 30  # the factor by which a step may miss that and still keep five digits
_TRIES = 4  # to find the step of a coordinate whose scale is unknown


def differences(
    function: Callable[[np.ndarray], np.ndarray | float], point: np.ndarray, steps: np.ndarray, places: Iterable[int]
) -> np.ndarray:
    """Central differences of `function` in each of the coordinates at `places`, along the first axis."""
    moves = ((steps[place], np.where(np.arange(len(point)) == place, steps, 0.0)) for place in places)
    return np.array([(function(point + move) - function(point - move)) / (2 * step) for step, move in moves])


class LogLikelihood:
    """The log-likelihood of `source` around the parameters `origin`, under the constraints of `rules`."""

    def __init__(self, source: Source, origin: Parameters, rules: Rules) -> None:
        self.source, self.coordinates = source, Coordinates(origin, rules)
        self.steps = STEP * self.coordinates.sizes
        self.is_exact = True  # until a gradient has needed finite differences
        self._rules = replace(rules, frozen=frozenset(), shared=frozenset())

    def value(self, point: np.ndarray) -> float:
        """The log-likelihood; minus infinity where the model cannot be evaluated."""
        try:
            with np.errstate(all="ignore"):
                parameters, source = self.coordinates.at(point), self.source
                if isinstance(source, Batch):
                    total = source.score(parameters)
                else:
                    total = float(source.e_step(parameters, self._rules).scores.sum())
        except (InputError, np.linalg.LinAlgError):
            return -np.inf
        return total if np.isfinite(total) else -np.inf

    def with_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-likelihood and its gradient, from one forward-backward pass if every part gives its own gradient."""
        parameters = self.coordinates.at(point)
        expected, gradient = self.source.e_step(parameters, self._rules), np.zeros(len(point))
        of_chain, of_emission = (
            part.gradient(sums, self._rules) if isinstance(part, HasGradient) else {}
            for part, sums in zip(parameters, (expected.counts, expected.statistics), strict=True)
        )
        for block in self.coordinates.blocks:
            if (exact := (of_chain if block.is_chain else of_emission).get(block.name)) is not None:
                gradient[block.span] = block.pulled_back(point, exact)
            elif places := range(len(point))[block.span]:
                gradient[block.span], self.is_exact = differences(self.value, point, self.steps, places), False
        return float(expected.scores.sum()), gradient

    def curvature(self, gradient: np.ndarray | None = None) -> np.ndarray:
        """Minus the Hessian at the origin. Given the `gradient` there, it takes half the passes and is rougher."""
        size = self.coordinates.size
        matrix, axes = np.zeros((size, size)), np.eye(size)
        for place in range(size):
            step = 10 * self.steps[place]
            for _ in range(_TRIES):  # a real coordinate's step is adjusted to its standard error
                ahead = self.with_gradient(step * axes[place])[1]
                behind = self.with_gradient(-step * axes[place])[1] if gradient is None else gradient
                matrix[place] = np.nan_to_num((behind - ahead) / (2 * step if gradient is None else step))
                reach = step * np.sqrt(abs(matrix[place, place])) / _PROBE
                if self.coordinates.is_logarithmic[place] or 1 / _LEEWAY < reach < _LEEWAY:
                    break
                step /= max(reach, _LEEWAY**-2)
                self.steps[place] = min(self.steps[place], step)
        return np.asarray((matrix + matrix.T) / 2)
