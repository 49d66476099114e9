"""The best means and covariance matrices within bounds, where correlations rule out plain clipping."""

import numpy as np

from statewise.priors.bounds import Range

_OPTIMISER = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 500}  # the loss is of order 1: run it down to rounding


def nearest_means(free: np.ndarray, covariances: np.ndarray, limits: Range) -> np.ndarray:
    """For each state, the mean in range that is nearest to its `free` one by Mahalanobis distance."""
    from scipy.optimize import lsq_linear

    means = limits.clip(free)
    for state in np.flatnonzero((means != free).any(axis=1)):
        deviations = np.sqrt(np.diag(covariances[state]))
        whiten = np.linalg.inv(np.linalg.cholesky(covariances[state] / np.outer(deviations, deviations)))
        low, high = ((end[state] - free[state]) / deviations for end in limits)
        room = low, np.maximum(high, np.nextafter(low, np.inf))  # the solver wants low < high
        means[state] = free[state] + deviations * lsq_linear(whiten, np.zeros(len(low)), room, method="bvls").x
    return limits.clip(means)


def noise_loss(covariances: np.ndarray, scatter: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each state's minus twice log-likelihood, up to a constant, of `rows` residuals with this `scatter`."""
    deviations = np.sqrt(np.einsum("kdd->kd", covariances))
    scales = deviations[:, :, None] * deviations[:, None]
    log_determinants = np.linalg.slogdet(covariances / scales)[1] + 2 * np.log(deviations).sum(axis=1)
    return np.asarray(
        rows * log_determinants + np.einsum("kdd->k", np.linalg.solve(covariances / scales, scatter / scales))
    )


def nearest_covariance(free: np.ndarray, limits: Range) -> np.ndarray:
    """The likeliest covariance whose variances are in range, for residuals whose own covariance is `free`.

    Only the columns that meet a bound need a search: the others keep their regression on those.
    """
    best, held = free, np.zeros(len(free), bool)
    while (outside := (limits.clip(np.diag(best)) != np.diag(best)) & ~held).any():
        held |= outside
        block = free[np.ix_(held, held)]
        deviations = np.sqrt(np.diag(block))
        correlations = block / np.outer(deviations, deviations)
        found = _search(correlations, Range(*(np.sqrt(end[held]) / deviations for end in limits)))
        slopes = np.linalg.solve(correlations, free[held] / deviations[:, None])
        best = free + slopes.T @ (found - correlations) @ slopes
    best = 0.5 * (best + best.T)
    rescale = np.sqrt(limits.clip(np.diag(best)) / np.diag(best))  # takes up the rounding
    best = best * np.outer(rescale, rescale)
    np.fill_diagonal(best, limits.clip(np.diag(best)))
    return np.asarray(best)


def _search(target: np.ndarray, limits: Range) -> np.ndarray:
    """The likeliest matrix with deviations in range, as log-deviations and a Cholesky factor with rows of length 1."""
    from scipy.optimize import minimize

    size, deviations = len(target), limits.clip(np.ones(len(target)))
    if size == 1:
        return np.outer(deviations, deviations)
    below, root = np.tril_indices(size, -1), np.linalg.cholesky(target)

    def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        factor = np.eye(size)
        factor[below] = np.sinh(point[size:])  # strong correlations need huge entries
        lengths = np.linalg.norm(factor, axis=1, keepdims=True)
        return np.exp(point[:size, None]), factor / lengths, lengths

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        scales, unit, lengths = unpack(point)
        inverse = np.linalg.inv(scales * unit)
        whitened = inverse @ root
        by_unit = 2 * scales * (inverse.T @ (np.eye(size) - whitened @ whitened.T))
        by_scale = (by_unit * unit).sum(axis=1, keepdims=True)
        by_factor = ((by_unit - by_scale * unit) / lengths)[below] * np.cosh(point[size:])
        value = 2 * np.log(scales[:, 0] * np.diag(unit)).sum() + np.vdot(whitened, whitened)
        return float(value), np.concatenate([by_scale[:, 0], by_factor])

    widest = 30.0  # in logs: past anything that doubles can tell apart, and short of overflow
    start = np.concatenate([np.log(deviations), np.arcsinh((root / np.diag(root)[:, None])[below])])
    ends = np.log(
        np.clip(np.transpose(limits), deviations[:, None] / np.exp(widest), deviations[:, None] * np.exp(widest))
    )
    box = [*ends, *[(-widest, widest)] * len(below[0])]
    scales, unit, _ = unpack(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=box, options=_OPTIMISER).x)
    return np.asarray((scales * unit) @ (scales * unit).T)
