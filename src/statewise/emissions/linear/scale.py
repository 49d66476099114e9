"""The training data's own scale, which the weak prior and the variance floor follow."""

from dataclasses import dataclass, replace

import numpy as np

from statewise.data import Sequences
from statewise.emissions.linear.likelihood import IndependentLikelihood, JointLikelihood
from statewise.emissions.linear.model import Linear
from statewise.engine import Statistics
from statewise.engine.rowwise import pool
from statewise.errors import InputError
from statewise.priors import Rules

RELATIVE_FLOOR = 1e-8  # of a column's variance: far below real noise, far above rounding in the moments
_WIDEST_UNIT = 1e4  # squared spreads; a larger variance comes from a few wild readings, such as -999999
_STARTING_NOISE = 0.01  # of a column's variance; it keeps the first slopes, and so the first imputed lags, moderate
_LOWER_QUARTILE_STEP = 0.45  # of |x[t] − x[t−1]| for unit white noise
_COARSE_LEVELS = 8  # a sensor is coarse if so many readings, evenly spaced, hold nearly all its rows
_FEWEST_CHANGES = 20  # between two such readings; and a tenth of the rows, so that clean plateaus do not count
_LARGEST_VALUE = 1e140  # squares, and sums of them, must stay finite


def anchor(head: Sequences) -> Statistics:
    """Each column's "centre" for moments, "jitter" (the variance that its small steps suggest), "grain" and "spread"."""
    columns = np.sort(head.values, axis=0)  # NaN sorts last
    steps = np.abs(np.diff(head.values, axis=0, prepend=np.nan))
    steps = np.sort(np.where(steps > 0, steps, np.inf), axis=0)
    present, moving = (~np.isnan(columns)).sum(axis=0), np.isfinite(steps).sum(axis=0)
    index = np.arange(columns.shape[1])
    centre = columns[present // 2, index]
    with np.errstate(over="ignore"):
        jitter = (steps[moving // 4, index] / _LOWER_QUARTILE_STEP) ** 2
    grain = [_grain(head.values[:, d], columns[: present[d], d]) for d in index]
    spread = [_spread(columns[: present[d], d]) for d in index]
    centre = np.where(np.isfinite(centre), centre, 0.0)
    return {"centre": centre, "jitter": jitter, "grain": np.array(grain), "spread": np.array(spread)}


def _spread(ordered: np.ndarray) -> float:
    """The interquartile range of the distinct readings, among which a code for no reading counts once; 0 if too few."""
    distinct = np.unique(ordered[np.isfinite(ordered)])
    return float(distinct[-1 - len(distinct) // 4] - distinct[len(distinct) // 4]) if len(distinct) else 0.0


def _grain(values: np.ndarray, ordered: np.ndarray) -> float:
    """The step of a sensor so coarse that its noise flickers between a few readings; else 0."""
    if len(ordered) < 2 * _FEWEST_CHANGES or not np.isfinite(ordered[[0, -1]]).all():
        return 0.0
    kept = ordered[len(ordered) // 50 : -(len(ordered) // 50) - 1]  # stray readings do not hide the pattern
    gaps = np.diff(kept)
    gaps = gaps[gaps > (kept[-1] - kept[0]) / (4 * _COARSE_LEVELS)]
    if not 0 < len(gaps) < _COARSE_LEVELS or gaps.sum() < 0.9 * (kept[-1] - kept[0]) or gaps.max() > 1.1 * gaps.min():
        return 0.0
    step = float(gaps.mean())
    places = (kept - kept[len(kept) // 2]) / step
    changes = np.count_nonzero(np.abs(np.diff(values)) > step / 2)
    on_grid = np.abs(places - np.round(places)).max() < 0.02
    return step if on_grid and changes >= max(_FEWEST_CHANGES, len(values) / 10) else 0.0


def survey(data: Sequences, predictors: int, lags: int, joint: bool, rules: Rules, n_jobs: int | None) -> Statistics:
    """Each column's "cells" and, if `joint`, the "moments" of the designs that have no missing cell."""
    width, centre = data.n_columns, rules.anchor["centre"]
    sums: Statistics = {}
    targets = width * (lags + 1) - predictors
    if joint:
        model = Linear(np.zeros((1, targets, predictors)), np.zeros((1, targets)), np.eye(targets)[None], "full", lags)
        sums = pool(JointLikelihood(model, data, centre, required=predictors + targets), data.offsets, n_jobs)
    if joint and sums["moments"][0, -1, -1] == data.n_rows:  # they are of every row, so they have the cells' sums too
        moments = sums["moments"][0]
        sums["cells"] = np.column_stack([np.full(width, data.n_rows), moments[-1, :-1], moments.diagonal()[:-1]])[None]
    else:
        model = Linear(np.zeros((1, width, 0)), centre[None], np.ones((1, width)), "diag")
        sums |= pool(IndependentLikelihood(model, data, centre), data.offsets, n_jobs)
    if not (sums["cells"][0, :, 2] < _LARGEST_VALUE**2).all():
        row, column = divmod(int(np.nanargmax(np.abs(data.values))), width)
        raise InputError(f"{data.locate(row, column)} is too large to fit: {data.values[row, column]:g}")
    return sums


@dataclass(frozen=True)
class Scale:
    """What one state would make of all the data. Arrays run over the design, about `centre`, unless they say otherwise."""

    centre: np.ndarray
    mean: np.ndarray
    unit: np.ndarray  # each column's variance, as far as wild readings do not inflate it, or 1 if it is constant
    covariance: np.ndarray  # a matrix, or just the variances if the survey was not joint
    jitter: np.ndarray
    has_gaps: bool = False

    def for_starting(self) -> "Scale":
        """With gaps, the same plus some noise in every cell. The complete rows may obey relations that others break."""
        if not self.has_gaps or self.covariance.ndim == 1:
            return self
        return replace(self, covariance=self.covariance + np.diag(_STARTING_NOISE * self.covariance.diagonal()))


def scale_of(rules: Rules, lags: int) -> Scale:
    """Read the survey."""
    counts, sums, squares = rules.survey["cells"][0].T
    if not counts.all():
        column = int(counts.argmin())
        raise InputError(f"column {column if rules.columns is None else repr(rules.columns[column])} has no values")
    mean = sums / counts
    if ((rules.anchor["jitter"] < _LARGEST_VALUE**-2) & (squares / counts < _LARGEST_VALUE**-2)).any():
        raise InputError(f"a column varies by less than {1 / _LARGEST_VALUE:g}, too little to fit: change its unit")
    variance = np.maximum(squares / counts - mean**2, 0.0)
    variance[variance <= (4e-16 * rules.anchor["centre"]) ** 2 + 1e-14 * mean**2] = 0.0  # only rounding varies
    widest = _WIDEST_UNIT * rules.anchor.get("spread", 0.0) ** 2  # a stored online fit may have none
    unit = np.where(variance > 0, np.where(widest > 0, np.minimum(variance, widest), variance), 1.0)
    centre, mean, variance, unit, jitter = (
        np.tile(each, lags + 1) for each in (rules.anchor["centre"], mean, variance, unit, rules.anchor["jitter"])
    )
    covariance = variance
    if "moments" in rules.survey:
        moments, covariance = rules.survey["moments"][0], np.diag(variance)
        if moments[-1, -1] > 2 * len(moments):  # fewer complete rows cannot show how columns vary together
            mean = moments[-1, :-1] / moments[-1, -1]
            covariance = (moments[:-1, :-1] / moments[-1, -1] - np.outer(mean, mean)) * np.outer(
                variance > 0, variance > 0
            )
    return Scale(centre, mean, unit, covariance, jitter, bool(counts.min() < rules.rows))
