"""The parameters of linear-Gaussian states, in the one form that their likelihood and their M-step share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from statewise.data import Sequences
from statewise.engine.kernels import factors
from statewise.engine.rowwise import leading_rows
from statewise.errors import InputError
from statewise.validation import Shapes, require_choice, require_positive

COVARIANCE_AXES = {"full": 2, "diag": 1, "tied": 2, "spherical": 0}  # axes of columns in one state's covariance


@dataclass(frozen=True)
class Linear:
    """targets = intercepts[k] + slopes[k] @ predictors + noise.

    A row's design is `lags` earlier rows, oldest first, then the row itself: its predictors, then its targets.
    """

    slopes: np.ndarray  # (states, targets, predictors)
    intercepts: np.ndarray  # (states, targets)
    covariances: np.ndarray  # (states, targets, targets), or (states, targets) if diagonal
    kind: str  # a key of COVARIANCE_AXES
    lags: int = 0

    @property
    def is_diagonal(self) -> bool:
        """Whether the noise is independent between targets."""
        return self.covariances.ndim == 2

    @property
    def is_independent(self) -> bool:
        """Whether each cell stands alone, so that statistics per cell are enough."""
        return self.is_diagonal and not self.slopes.shape[2]

    @property
    def variances(self) -> np.ndarray:
        """(states, targets) noise variances."""
        return self.covariances if self.is_diagonal else np.einsum("kdd->kd", self.covariances)

    @property
    def matrices(self) -> np.ndarray:
        """(states, targets, targets) noise covariances."""
        return self.covariances[:, :, None] * np.eye(self.slopes.shape[1]) if self.is_diagonal else self.covariances

    def errors(self, data: Sequences) -> Iterator[np.ndarray]:
        """For each state in turn, every row's targets less their mean there; NaN in the rows that are conditioned on."""
        inputs, values = np.split(data.values, [-self.slopes.shape[1]], axis=1)
        past = np.hstack([*(np.roll(data.values, lag, axis=0) for lag in range(self.lags, 0, -1)), inputs])
        past[leading_rows(data.offsets, self.lags)] = np.nan
        for slopes, intercepts in zip(self.slopes, self.intercepts, strict=True):
            yield values - intercepts - past @ slopes.T

    def residual_weights(self, centre: np.ndarray) -> np.ndarray:
        """(states, targets, design + 1): what turns (design − centre, 1) into residuals."""
        states, targets, predictors = self.slopes.shape
        weights = np.zeros((states, targets, predictors + targets + 1))
        weights.reshape(states, -1)[:, predictors :: predictors + targets + 2] = 1.0  # each target's own column
        weights[:, :, -1] = centre[predictors:] - self.intercepts
        if predictors:
            weights[:, :, :predictors] = -self.slopes
            weights[:, :, -1] -= self.slopes @ centre[:predictors]
        return weights

    def whitened(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`residual_weights` for independent unit residuals, and the log of each state's noise determinant."""
        weights = self.residual_weights(centre)
        if self.is_diagonal:
            return weights / np.sqrt(self.covariances)[:, :, None], np.log(self.covariances).sum(axis=1)
        targets, log_determinants = weights.shape[1], np.empty(len(weights))
        if not factors.whiten(_stack(self.covariances), weights, log_determinants, np.zeros((targets + 1, targets))):
            raise InputError("a covariance is too close to singular to be used")
        return weights, log_determinants


def _stack(matrices: np.ndarray) -> np.ndarray:
    return np.array(matrices, order="C").reshape(-1, *matrices.shape[-2:])


def first_indefinite(matrices: np.ndarray, floor: np.ndarray) -> int:
    """The flat index of the first matrix that does not exceed diag(floor) in every direction, or −1."""
    return int(factors.first_indefinite(_stack(matrices), floor, np.empty(matrices.shape[-2:])))


def checked_covariances(shapes: Shapes, covariances: object, kind: str, *leading: str) -> np.ndarray | None:
    """Given covariances as an array of the shape that `kind` asks for, after the axes `leading`."""
    require_choice("covariance", kind, COVARIANCE_AXES)
    axes = (leading[:-1] if kind == "tied" else leading) + ("columns",) * COVARIANCE_AXES[kind]
    array = shapes.check(f"covariances ({kind})", covariances, *axes)
    if array is None:
        return None
    if COVARIANCE_AXES[kind] < 2:
        require_positive("covariances", array)
        return np.asarray(array)
    if (first := first_indefinite(array, np.zeros(array.shape[-1]))) >= 0:
        place = list(map(int, np.unravel_index(first, array.shape[:-2])))
        raise InputError(f"covariances{place or ''} is not positive definite")
    if (mirrored := array.swapaxes(-1, -2)).tobytes() != array.tobytes():
        deviations = np.sqrt(np.einsum("...dd->...d", array))
        if (np.abs(array - mirrored) > 1e-8 * deviations[..., None] * deviations[..., None, :]).any():
            raise InputError("covariances must be symmetric")
    return np.asarray(array)


def expand_covariances(covariances: np.ndarray, kind: str, states: int, targets: int) -> np.ndarray:
    """Public covariances, with any leading axes, as `Linear` holds them. A tied matrix serves consecutive states."""
    if kind == "spherical":
        return np.repeat(covariances.reshape(states, 1), targets, axis=1)
    covariances = covariances.reshape(-1, *[targets] * COVARIANCE_AXES[kind])
    return np.repeat(covariances, states // len(covariances), axis=0) if kind == "tied" else covariances


def compact_covariances(model: Linear, *leading: int) -> np.ndarray:
    """The inverse of `expand_covariances`."""
    covariances = model.covariances.reshape(*leading, *model.covariances.shape[1:])
    if model.kind == "tied":
        return np.ascontiguousarray(covariances[..., 0, :, :])
    return np.ascontiguousarray(covariances[..., 0]) if model.kind == "spherical" else covariances


def count_covariance_values(covariances: np.ndarray, kind: str) -> int:
    """The number of free values in public covariances."""
    if COVARIANCE_AXES[kind] < 2:
        return covariances.size
    return covariances.size // covariances.shape[-1] * (covariances.shape[-1] + 1) // 2
