"""The constrained parts of the M-step: bounds on means and covariances, the lasso, and stability."""

from dataclasses import replace

import numpy as np

from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.stability import shrink_roots, spectral_radius
from statewise.engine.compiler import kernel
from statewise.priors.bounds import Range

_OPTIMISER = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 500}  # the loss is of order 1: run it down to rounding
STABLE_ROOT = 0.9999  # a shock then halves in 7,000 rows at most
_MOST_SWEEPS = 2_000  # the next EM step carries on from wherever this one ends
_LEAST_GAIN = 1e-14  # nats gained in a sweep
_HALVINGS = 20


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


def penalise(
    present: Linear, best: Linear, moments: np.ndarray, centre: np.ndarray, costs: np.ndarray, pivot: bool, stable: bool
) -> Linear:
    """`best`, the least-squares fit to `moments`, once each slope pays its `costs` (infinite: it stays as it is).

    With `pivot` the intercepts are free, and follow the slopes.
    """
    split, slopes, intercepts = best.slopes.shape[2], best.slopes.copy(), best.intercepts.copy()
    sparse = np.asarray(((costs > 0) & (costs < np.inf)).any(axis=(1, 2)))
    unstable = spectral_radius(slopes) > STABLE_ROOT if stable else False
    for state in np.flatnonzero((sparse | unstable) & (moments[:, -1, -1] > 0)):
        rows, aim = moments[state, -1, -1], best.slopes[state]
        mean = moments[state, -1, :split] / rows
        gram = moments[state, :split, :split] - rows * np.outer(mean, mean)
        mean += centre[:split]
        if not pivot:
            gram += rows * np.outer(mean, mean)
        deviations = np.sqrt(present.variances[state])
        scales = np.outer(deviations, deviations)
        precision = np.linalg.inv(present.matrices[state] / scales) / scales
        if sparse[state]:
            slopes[state] = present.slopes[state]
            _descend(slopes[state], np.ascontiguousarray((slopes[state] - aim) @ gram), gram, precision, costs[state])
        if stable:
            found = _stable_choices(present.slopes[state], slopes[state])
            misses, paid = found - aim, np.where(costs[state] < np.inf, costs[state], 0.0)
            losses = (0.5 * (precision @ misses) * (misses @ gram) + paid * np.abs(found)).sum(axis=(1, 2))
            slopes[state] = found[losses.argmin()]
        if pivot:
            intercepts[state] -= (slopes[state] - aim) @ mean
    return replace(best, slopes=slopes, intercepts=intercepts)


def _stable_choices(present: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`wanted` if it is stable; else it with its roots pulled in, and the last stable point on the way from `present`."""
    if (radius := float(spectral_radius(wanted))) <= STABLE_ROOT:
        return wanted[None]
    choices = [shrink_roots(wanted, STABLE_ROOT / radius)]
    if spectral_radius(present) < 1:
        for halving in range(1, _HALVINGS):
            trial = present + 0.5**halving * (wanted - present)
            present = trial if spectral_radius(trial) <= STABLE_ROOT else present
        choices.append(present)
    return np.array(choices)


@kernel
def _descend(
    slopes: np.ndarray, misses: np.ndarray, gram: np.ndarray, precision: np.ndarray, costs: np.ndarray
) -> None:
    """Coordinate descent on `slopes`, in place. `misses` is kept at (slopes − least squares) @ gram."""
    targets, predictors = slopes.shape
    for _ in range(_MOST_SWEEPS):
        gained = 0.0
        for d in range(targets):
            for p in range(predictors):
                if costs[d, p] == np.inf:
                    continue
                curvature, pull = max(precision[d, d] * gram[p, p], 0.0), 0.0
                for other in range(targets):
                    pull -= precision[d, other] * misses[other, p]
                pull += curvature * slopes[d, p]
                kept = max(abs(pull) - costs[d, p], 0.0) / curvature if curvature > 0 else 0.0
                step = (kept if pull > 0 else -kept) - slopes[d, p]
                if step != 0:
                    slopes[d, p] += step
                    gained += 0.5 * curvature * step * step
                    for other in range(predictors):
                        misses[d, other] += step * gram[p, other]
        if gained < _LEAST_GAIN:
            return
