"""States that emit proportions."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from scipy import special, stats

from statewise.emissions.base import UNSET, Array
from statewise.emissions.exponential import FEW_ROWS, SHARPEST
from statewise.emissions.features import is_share, of_shares
from statewise.emissions.residuals import Tails, tails_of
from statewise.emissions.zeros import HurdleFamily

_MOST_STEPS = 100  # Newton's method needs about five, and more when a shape must be halved many times
_SETTLED = 1e-10  # the relative change in a step


@dataclass(eq=False, repr=False)
class Beta(HurdleFamily, tag="Beta"):
    """Proportions between 0 and 1, such as the share of an hour that a machine runs.

    Parameters
    ----------
    alphas, betas : array-like of shape (states, columns), optional
        The two shapes; the mean above zero is alphas / (alphas + betas). A fitted one is at most 1e8.
    zeros, zero_mass : optional
        The mass at exactly 0, as for `Gamma`.

    Examples
    --------
    >>> emission = sw.Beta(alphas=[[2.0]], betas=[[2.0]])
    >>> emission.log_density([[0.5]]).round(2)
    array([[0.41]])
    """

    alphas: Array = UNSET
    betas: Array = UNSET
    _: KW_ONLY
    zeros: Array = UNSET
    zero_mass: bool | None = None

    positive = capped = ("alphas", "betas")
    support_above = "proportions above 0 and below 1"
    examples = (0.5,)
    allows_above, features_above = staticmethod(is_share.py_func), staticmethod(of_shares)

    def coefficients_above(self) -> list[np.ndarray]:
        return [self.alphas - 1, self.betas - 1, -special.betaln(self.alphas, self.betas)]

    def estimate_above(self, averages: np.ndarray, frozen: frozenset[str]) -> dict[str, np.ndarray]:
        """Newton's method, from the approximation in Johnson, Kotz and Balakrishnan."""
        geometric = np.exp(averages)
        shapes = 0.5 + 0.5 * geometric / np.maximum(1 - geometric.sum(axis=0), 1 / SHARPEST)
        free = np.array([name not in frozen for name in self.positive])[:, None, None]
        for index in np.flatnonzero(~free):
            shapes[index] = getattr(self, self.positive[index])
        for _ in range(_MOST_STEPS):
            total = shapes.sum(axis=0)
            slope = free * (averages - special.digamma(shapes) + special.digamma(total))
            inverse, joint = (
                free / special.zeta(2, shapes),
                special.zeta(2, total),
            )  # the Hessian is diagonal plus a constant
            step = inverse * (slope + (inverse * slope).sum(axis=0) / (1 / joint - inverse.sum(axis=0)))
            moved = np.maximum(shapes + step, shapes / 2)
            moved /= np.maximum((free * moved).max(axis=0) / SHARPEST, 1.0) ** free
            shapes, change = moved, np.abs(moved / shapes - 1).max()
            if change < _SETTLED:
                break
        return dict(zip(self.positive, shapes, strict=True))

    def derivatives_above(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        shapes = np.array([self.alphas, self.betas])
        slopes = sums[:2] - sums[2] * (special.digamma(shapes) - special.digamma(shapes.sum(axis=0)))
        return dict(zip(self.positive, slopes, strict=True))

    def prior_rows(self, pooled: np.ndarray) -> float:
        return FEW_ROWS

    def tails_above(self, x: np.ndarray, state: int) -> Tails:
        return tails_of(stats.beta, x, self.alphas[state], self.betas[state])

    def sample_above(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(np.minimum(rng.beta(self.alphas[states], self.betas[states]), np.nextafter(1, 0)))

    def moments_above(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self.alphas / (total := self.alphas + self.betas)
        return mean, mean * (1 - mean) / (total + 1)
