"""The lasso and the stability constraint. Both start from least squares, and never end worse than the present slopes."""

from dataclasses import replace

import numpy as np

from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.stability import shrink_roots, spectral_radius
from statewise.engine.compiler import kernel

STABLE_ROOT = 0.9999  # a shock then halves in 7,000 rows at most
_MOST_SWEEPS = 2_000  # the next EM step carries on from wherever this one ends
_SETTLED = 1e-14  # nats gained in a sweep
_HALVINGS = 20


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
        if gained < _SETTLED:
            return
