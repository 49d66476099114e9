"""The parameters of linear-Gaussian states, in the one form that their evidence and their fit share."""

from dataclasses import dataclass

import numpy as np

from statewise.errors import InputError
from statewise.knowledge.given import Shapes, require_choice, require_positive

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

    def residual_weights(self, centre: np.ndarray) -> np.ndarray:
        """(states, targets, design + 1): what turns (design − centre, 1) into residuals."""
        states, targets, predictors = self.slopes.shape
        weights = np.empty((states, targets, predictors + targets + 1))
        weights[:, :, :predictors], weights[:, :, predictors:-1] = -self.slopes, np.eye(targets)
        weights[:, :, -1] = (centre[predictors:] - self.intercepts) - self.slopes @ centre[:predictors]
        return weights

    def whitened(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`residual_weights` for independent unit residuals, and the log of each state's noise determinant."""
        weights = self.residual_weights(centre)
        if self.is_diagonal:
            return weights / np.sqrt(self.covariances)[:, :, None], np.log(self.covariances).sum(axis=1)
        deviations = np.sqrt(self.variances)  # factor the correlations, so that units cannot matter
        factors = np.linalg.cholesky(self.covariances / (deviations[:, :, None] * deviations[:, None]))
        log_determinants = 2 * np.log(np.einsum("kdd->kd", factors) * deviations).sum(axis=1)
        return (np.tril(np.linalg.inv(factors)) / deviations[:, None]) @ weights, log_determinants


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
    variances = np.einsum("...dd->...d", array)
    require_positive("the diagonal of covariances", variances)
    correlations = array / np.sqrt(variances[..., None]) / np.sqrt(variances[..., None, :])
    if np.abs(correlations - correlations.swapaxes(-1, -2)).max() > 1e-8:
        raise InputError("covariances must be symmetric")
    try:
        np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:
        place = np.unravel_index(np.linalg.eigvalsh(correlations)[..., 0].argmin(), array.shape[:-2])
        raise InputError(f"covariances{list(map(int, place)) or ''} is not positive definite") from None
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
