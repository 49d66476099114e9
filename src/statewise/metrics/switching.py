"""How well predicted switches follow the true ones."""

import math
from dataclasses import dataclass

import numpy as np

from statewise.errors import InputError
from statewise.metrics.paths import Paths, find_switches


@dataclass(frozen=True)
class Switches:
    """True switches paired with predicted ones. Errors are in seconds."""

    error: float
    """The mean distance within a pair; NaN if there is no pair."""
    matched: int
    missed: int
    spurious: int
    timing: float
    """From 0 to 1: the mean over true switches of 1 / (1 + error in seconds), a missed one giving 0."""
    oscillations: int
    continuity: float
    """From 0 to 1: the share of predicted switches that are neither spurious nor an unpaired part of an oscillation."""


def compare_switches(paths: Paths, tolerance: float | None, brief: int) -> Switches:
    """Pair the switches and count what is left over."""
    if tolerance is not None and not tolerance >= 0:
        raise InputError(f"tolerance must be 0 seconds or more, not {tolerance}")
    earliest, latest = find_switches(paths.truth, paths.sequence)
    before, rows = find_switches(paths.predicted, paths.sequence)
    paired, errors = _pair(paths, earliest, latest, rows, math.inf if tolerance is None else tolerance)
    unpaired = np.ones(len(rows), dtype=bool)
    unpaired[paired] = False
    spurious = unpaired & paths.labelled[rows] & paths.labelled[rows - 1]

    out = find_oscillations(paths, before, rows, brief)
    right_so_far = np.concatenate([[0], np.cumsum(paths.labelled & (paths.truth == paths.predicted))])
    out = out[right_so_far[rows[out + 1]] == right_so_far[rows[out]]]  # a stay that a label confirms is no fault
    faulty = spurious.copy()
    faulty[out] = faulty[out + 1] = True
    return Switches(
        error=float(errors.mean()) if len(errors) else math.nan,
        matched=len(paired),
        missed=len(latest) - len(paired),
        spurious=int(spurious.sum()),
        timing=float(np.sum(1 / (1 + errors)) / len(latest)) if len(latest) else 1.0,
        oscillations=len(out),
        continuity=1 - float(np.mean(faulty & unpaired)) if len(rows) else 1.0,
    )


def find_oscillations(paths: Paths, before: np.ndarray, rows: np.ndarray, brief: int) -> np.ndarray:
    """Which predicted switches are undone by the next one within `brief` rows."""
    if not brief >= 1:
        raise InputError(f"brief must be 1 row or more, not {brief}")
    returns = paths.predicted[before[:-1] - 1] == paths.predicted[rows[1:]]
    return np.flatnonzero(returns & (np.diff(rows) <= brief) & (np.diff(paths.sequence[rows]) == 0))


def _pair(
    paths: Paths, earliest: np.ndarray, latest: np.ndarray, rows: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """The predicted switches (places in `rows`) that find a true one, and their distances from it."""
    if not len(latest):
        return np.empty(0, dtype=np.intp), np.empty(0)
    # The candidates are the true switches just before and just after. They enter different states, so one fits at most.
    neighbours = np.clip(np.searchsorted(latest, rows, side="right") + np.array([[-1], [0]]), 0, len(latest) - 1)
    entered = latest[neighbours]
    fits = (paths.truth[entered] == paths.predicted[rows]) & (paths.sequence[entered] == paths.sequence[rows])
    target = np.where(fits[0], neighbours[0], neighbours[1])
    when = paths.seconds[rows]
    errors = np.abs(when - np.clip(when, paths.seconds[earliest[target]], paths.seconds[latest[target]]))
    near = (errors <= tolerance) | np.isclose(errors, tolerance, rtol=1e-9, atol=0)  # 3 × 0.1 is not above 0.3
    claims = np.flatnonzero(fits.any(axis=0) & near)
    claims = claims[np.argsort(errors[claims], kind="stable")]
    nearest = claims[np.unique(target[claims], return_index=True)[1]]
    return nearest, errors[nearest]
