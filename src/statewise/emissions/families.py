"""States that emit counts, yes-or-no flags, positive amounts and angles. Columns are independent given the state."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from scipy import special, stats

from statewise.emissions.base import UNSET, Array, ratio
from statewise.emissions.conjugate import Conjugate, Learner, own_states
from statewise.emissions.exponential import FEW_ROWS, SHARPEST, ExponentialFamily, within
from statewise.emissions.features import (
    is_amount,
    is_angle,
    is_count,
    is_flag,
    of_amounts,
    of_angles,
    of_counts,
    of_flags,
)
from statewise.emissions.residuals import Tails, tails_of
from statewise.emissions.zeros import HurdleFamily
from statewise.engine import Statistics
from statewise.priors import Rules

_JEFFREYS_EVENTS = 0.5
_LEAST_RATE = 1e-300  # of a draw: no count may become impossible
_NEWTON_STEPS = 6  # from starts that are within a few percent, this reaches rounding


@dataclass(eq=False, repr=False)
class Poisson(ExponentialFamily, tag="Poisson"):
    """Counts.

    Parameters
    ----------
    rates : array-like of shape (states, columns), optional
        The mean counts.

    Examples
    --------
    >>> emission = sw.Poisson([[1.0], [4.0]])
    >>> emission.log_density([[0]]).round(2)
    array([[-1., -4.]])
    """

    rates: Array = UNSET

    parameters = ("rates",)
    ranges = ("positive",)
    support = "counts: whole numbers of at least 0"
    examples = (0.0, 1.0)
    n_features = 1
    allows, features = staticmethod(is_count.py_func), staticmethod(of_counts)

    def checked(self) -> Self:
        return within(super().checked(), "rates", np.inf)

    def coefficients(self) -> list[np.ndarray]:
        return [np.log(self.rates), -self.rates]

    def estimate(self, averages: np.ndarray, frozen: frozenset[str]) -> dict[str, np.ndarray]:
        return {"rates": averages[0]}

    def derivatives(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        return {"rates": ratio(sums[0], self.rates) - sums[1]}

    def prior_rows(self, pooled: np.ndarray) -> np.ndarray:
        return 0.5 / np.maximum(pooled[0], 0.5)  # at most half an event, so that a busy state cannot lift a quiet one

    def tails(self, x: np.ndarray, state: int) -> Tails:
        return tails_of(stats.poisson, x, self.rates[state])

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(self.rates[states])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rates, self.rates

    def profile(self) -> dict[str, np.ndarray]:
        return {"rate": self.rates}

    def conjugate(self, rules: Rules) -> Conjugate:
        """The gamma prior of the rates."""
        return _RateConjugate(self, rules)


class _RateConjugate(Conjugate):
    """Gamma: Jeffreys' half an event, and the pseudo-observations of a fit. `sums` is (states, events or rows, columns)."""

    def __init__(self, emission: Poisson, rules: Rules) -> None:
        super().__init__(emission, rules)
        pooled = emission.pooled(rules)
        rows = emission.prior_rows(pooled)
        self.sums = np.tile([_JEFFREYS_EVENTS + rows * pooled[0], rows], (self.states, 1, 1))

    def draw_parameters(self, statistics: Statistics, rng: np.random.Generator) -> dict[str, np.ndarray]:
        events, rows = self.sums.transpose(1, 0, 2) + statistics["sums"]
        return {"rates": np.maximum(rng.standard_gamma(events) / rows, _LEAST_RATE)}

    def log_predictive(self, statistics: Statistics, row: np.ndarray) -> np.ndarray:
        """Negative binomial."""
        counts = np.nan_to_num(row)
        events, rows = np.moveaxis(statistics["sums"] + self.sums.transpose(1, 0, 2), 1, 0)
        terms = special.gammaln(events + counts) - special.gammaln(events)
        terms -= events * np.log1p(1 / rows) + counts * np.log1p(rows)
        return np.asarray(terms[..., ~np.isnan(row)].sum(axis=-1))

    def learner(self) -> Learner:
        return _RateLearner(self)


class _RateLearner(Learner):
    """The family's "sums" have the features before the states."""

    def state_axis(self, name: str) -> int:
        return 2

    def learn(self, swarm: Statistics, row: np.ndarray, parents: np.ndarray, rng: np.random.Generator) -> None:
        particles, states = own_states(swarm)
        swarm["sums"][particles, :, states] += [np.nan_to_num(row), ~np.isnan(row)]


@dataclass(eq=False, repr=False)
class Bernoulli(ExponentialFamily, tag="Bernoulli"):
    """Flags: 0 or 1, False or True.

    Parameters
    ----------
    probabilities : array-like of shape (states, columns), optional
        The probability of a 1.

    Examples
    --------
    >>> emission = sw.Bernoulli([[0.5], [0.9]])
    >>> emission.log_density([[1]]).round(2)
    array([[-0.69, -0.11]])
    """

    probabilities: Array = UNSET

    parameters = ("probabilities",)
    ranges = ("probability",)
    support = "0 and 1"
    examples = (0.0, 1.0)
    allows, features = staticmethod(is_flag.py_func), staticmethod(of_flags)

    def checked(self) -> Self:
        return within(super().checked(), "probabilities", 1.0)

    def coefficients(self) -> list[np.ndarray]:
        return [np.log(self.probabilities), np.log1p(-self.probabilities), np.zeros(self.probabilities.shape)]

    def estimate(self, averages: np.ndarray, frozen: frozenset[str]) -> dict[str, np.ndarray]:
        ones, zeros = averages
        return {"probabilities": np.minimum(ones / (ones + zeros), np.where(zeros > 0, np.nextafter(1, 0), 1.0))}

    def derivatives(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        return {"probabilities": ratio(sums[0], self.probabilities) - ratio(sums[1], 1 - self.probabilities)}

    def prior_rows(self, pooled: np.ndarray) -> float:
        return 1.0

    def tails(self, x: np.ndarray, state: int) -> Tails:
        return tails_of(stats.bernoulli, x, self.probabilities[state])

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(1, self.probabilities[states])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.probabilities, self.probabilities * (1 - self.probabilities)

    def profile(self) -> dict[str, np.ndarray]:
        return {"probability": self.probabilities}


@dataclass(eq=False, repr=False)
class Gamma(HurdleFamily, tag="Gamma"):
    """Amounts, such as waiting times and step lengths.

    Parameters
    ----------
    shapes, scales : array-like of shape (states, columns), optional
        The mean above zero is their product. A fitted shape is at most 1e8.
    zeros : array-like of shape (states, columns), optional
        The probability of exactly 0, if there is a mass at zero.
    zero_mass : bool, optional
        Whether there is one. By default, if `zeros` is given or the training data has a zero.

    Examples
    --------
    >>> emission = sw.Gamma(shapes=[[1.0]], scales=[[2.0]])
    >>> emission.log_density([[2.0]]).round(2)
    array([[-1.69]])
    """

    shapes: Array = UNSET
    scales: Array = UNSET
    _: KW_ONLY
    zeros: Array = UNSET
    zero_mass: bool | None = None

    positive, capped = ("shapes", "scales"), ("shapes",)
    support_above = "finite numbers above 0"
    examples = (1.0,)
    allows_above, features_above = staticmethod(is_amount.py_func), staticmethod(of_amounts)

    def coefficients_above(self) -> list[np.ndarray]:
        return [-1 / self.scales, self.shapes - 1, -special.gammaln(self.shapes) - self.shapes * np.log(self.scales)]

    def estimate_above(self, averages: np.ndarray, frozen: frozenset[str]) -> dict[str, np.ndarray]:
        mean, mean_log = averages
        if "shapes" in frozen:
            return {"scales": mean / self.shapes}
        if "scales" in frozen:
            wanted = np.minimum(mean_log - np.log(self.scales), math.log(SHARPEST))
            # Minka's approximation to the inverse of digamma
            start = np.where(wanted > -2.22, np.exp(wanted) + 0.5, -1 / np.minimum(wanted + np.euler_gamma, -1))
            return {"shapes": _newton(lambda k: (special.digamma(k) - wanted, special.polygamma(1, k)), start)}
        shapes = gamma_shape(np.log(mean) - mean_log)
        return {"shapes": shapes, "scales": mean / shapes}

    def derivatives_above(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        total, logs, rows = sums
        return {
            "shapes": logs - rows * (special.digamma(self.shapes) + np.log(self.scales)),
            "scales": (total / self.scales - rows * self.shapes) / self.scales,
        }

    def prior_rows(self, pooled: np.ndarray) -> np.ndarray:
        mean, mean_log = pooled[:2] / (pooled[2] if len(pooled) > 2 else 1.0)
        return np.asarray(FEW_ROWS * np.exp(mean_log) / mean)  # fewer if values span orders of magnitude

    def tails_above(self, x: np.ndarray, state: int) -> Tails:
        return tails_of(stats.gamma, x / self.scales[state], self.shapes[state])

    def sample_above(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.gamma(self.shapes[states], self.scales[states])

    def moments_above(self) -> tuple[np.ndarray, np.ndarray]:
        return self.shapes * self.scales, self.shapes * self.scales**2


@dataclass(eq=False, repr=False)
class VonMises(ExponentialFamily, tag="VonMises"):
    """Angles in radians, such as headings and turns.

    Parameters
    ----------
    directions : array-like of shape (states, columns), optional
        The likeliest angle.
    concentrations : array-like of shape (states, columns), optional
        0 is uniform, and a large one is about 1 / variance. A fitted one is at most 1e8.

    Examples
    --------
    >>> emission = sw.VonMises(directions=[[0.0]], concentrations=[[0.0]])
    >>> emission.log_density([[1.0]]).round(2)
    array([[-1.84]])
    """

    directions: Array = UNSET
    concentrations: Array = UNSET

    parameters = ("directions", "concentrations")
    ranges, capped = ("angle", "positive"), ("concentrations",)
    support = "radians from −2π to 2π; numpy.radians converts degrees"
    examples = (0.0, math.pi)
    allows, features = staticmethod(is_angle.py_func), staticmethod(of_angles)

    def checked(self) -> Self:
        return within(super().checked(), "concentrations", np.inf)

    def coefficients(self) -> list[np.ndarray]:
        kappa = self.concentrations
        constant = -kappa - np.log(math.tau * special.i0e(kappa))
        return [kappa * np.cos(self.directions), kappa * np.sin(self.directions), constant]

    def estimate(self, averages: np.ndarray, frozen: frozenset[str]) -> dict[str, np.ndarray]:
        directions = self.directions if "directions" in frozen else np.arctan2(averages[1], averages[0])
        length = averages[0] * np.cos(directions) + averages[1] * np.sin(directions)
        length = np.clip(length, 1 / SHARPEST, 1 - 0.5 / SHARPEST)

        def miss(kappa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found = special.i1e(kappa) / special.i0e(kappa)
            slope = np.where(kappa < 1e4, 1 - found**2 - found / kappa, 0.5 / kappa**2)  # past that, the first cancels
            return found - length, slope

        start = length * (2 - length**2) / (1 - length**2)  # Banerjee's approximation
        return {"directions": directions, "concentrations": _newton(miss, start)}

    def derivatives(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        (cosines, sines, rows), kappa = sums, self.concentrations
        cosine, sine = np.cos(self.directions), np.sin(self.directions)
        return {
            "directions": kappa * (sines * cosine - cosines * sine),
            "concentrations": cosines * cosine + sines * sine - rows * special.i1e(kappa) / special.i0e(kappa),
        }

    def prior_rows(self, pooled: np.ndarray) -> float:
        return FEW_ROWS

    def tails(self, x: np.ndarray, state: int) -> Tails:
        """From −π. SciPy's distribution function gains 1 with each turn."""
        direction, kappa = self.directions[state], np.maximum(self.concentrations[state], 1 / SHARPEST)
        below = stats.vonmises.cdf(_wrapped(x) - direction, kappa) - stats.vonmises.cdf(-np.pi - direction, kappa)
        return below, 0.0, 1 - below

    def _errors(self, x: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        lengths = special.i1e(self.concentrations) / special.i0e(self.concentrations)
        return _wrapped(x - np.angle(predicted @ (lengths * np.exp(1j * self.directions))))

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.vonmises(self.directions[states], self.concentrations[states])

    def profile(self) -> dict[str, np.ndarray]:
        return {"direction": self.directions, "concentration": self.concentrations}


def _wrapped(angles: np.ndarray) -> np.ndarray:
    return np.asarray((angles + np.pi) % math.tau - np.pi)


def gamma_shape(gap: np.ndarray) -> np.ndarray:
    """The k for which log k − digamma(k) is `gap`."""
    gap = np.maximum(gap, 0.5 / SHARPEST)
    start = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)  # Minka's approximation
    return _newton(lambda k: (np.log(k) - special.digamma(k) - gap, 1 / k - special.zeta(2, k)), start)


def _newton(miss: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], value: np.ndarray) -> np.ndarray:
    """A positive root of `miss`, which gives its slope too."""
    for _ in range(_NEWTON_STEPS):
        error, slope = miss(value)
        value = np.minimum(np.maximum(value - error / slope, value / 2), SHARPEST)
    return value
