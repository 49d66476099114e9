"""The M-step of linear-Gaussian states."""

from dataclasses import dataclass, replace

import numpy as np

from statewise.emissions.linear.constrained import nearest_covariance, nearest_means, noise_loss, penalise
from statewise.emissions.linear.likelihood import cell_scatter
from statewise.emissions.linear.model import Linear, first_indefinite
from statewise.emissions.linear.prior import Limits, PseudoObservations, pooled_fit
from statewise.emissions.linear.scale import Scale
from statewise.engine import EmissionLikelihood, Statistics, tally
from statewise.priors.bounds import Range

_EMPTY = 1e-10  # rows; a state with less keeps its parameters
_DAMPING = 1e-13  # pulls towards the present slopes, in standard units, so that collinear predictors are harmless
_OWN_FLOOR = 1e-12  # of a state's own variance, which can far exceed the data's in a column that it seldom sees
_ROUNDING = 1e-14  # of the mean squares that cancel in a state's residuals: its moments cannot show a smaller variance
_MOST_TURNS = 100  # between bounded means and covariances; one or two are usual
_SETTLED = 1e-7  # deviations that a mean still moves in a turn


@dataclass(frozen=True)
class Constraints:
    """What an M-step may change, and how far."""

    scale: Scale
    pseudo_data: PseudoObservations
    floor: np.ndarray  # the least variance: (targets,) or (states, targets)
    slopes: np.ndarray | bool = True  # or (states, predictors), true where free
    intercepts: bool = True
    covariances: bool = True
    tie: int = 0  # consecutive states that share a tied matrix; 0 for all
    limits: Limits | None = None
    lasso: np.ndarray | None = None  # (states, targets, predictors) nats for each unit of a slope
    stable: bool = False


def neutral(scale: Scale, floor: np.ndarray, states: int, kind: str, lags: int) -> Linear:
    """So many copies of the pooled fit."""
    targets = len(floor)
    slopes, intercepts, noise = pooled_fit(scale, targets)
    split = slopes.shape[1]
    intercepts = intercepts + scale.centre[split:] - slopes @ scale.centre[:split]
    if kind in ("diag", "spherical") and noise.ndim == 2:
        noise = np.diag(noise)
    noise = _floored(np.full((1, targets), noise.mean()) if kind == "spherical" else noise[None], floor, kind)
    slopes, intercepts, noise = (np.repeat(each, states, axis=0) for each in (slopes[None], intercepts[None], noise))
    return Linear(slopes, intercepts, noise, kind, lags)


def maximise(model: Linear, statistics: Statistics, constraints: Constraints) -> Linear:
    """The parameters that are best for these statistics and the prior. "rows" may say what they count for as noise."""
    centre, pseudo_data, limits = constraints.scale.centre, constraints.pseudo_data, constraints.limits
    if model.is_independent:
        cells = statistics["cells"] + pseudo_data.sums
        if constraints.intercepts:
            filled = cells[..., 0] > _EMPTY
            means = np.where(filled, centre + cells[..., 1] / np.where(filled, cells[..., 0], 1.0), model.intercepts)
            model = replace(model, intercepts=means if limits is None else limits.means.clip(means))
        rows = statistics["cells"][..., 0] + pseudo_data.noise_rows[:, None]
        constraints = _above_rounding(constraints, cells[..., 2], rows, model.kind)
        return _with_noise(model, cell_scatter(cells, model.intercepts - centre), rows, constraints)
    moments = statistics["moments"] + pseudo_data.sums
    rows = (statistics.get("rows", statistics["moments"][:, -1, -1]) + pseudo_data.noise_rows)[:, None]
    best = _regress(model, moments, constraints)
    squares = np.einsum("kdp,kpp->kd", np.square(best.residual_weights(centre)), moments)
    constraints = _above_rounding(constraints, squares, rows, model.kind)
    if (constraints.lasso is not None or constraints.stable) and np.any(constraints.slopes) and model.slopes.size:
        free = np.broadcast_to(constraints.slopes, model.slopes.shape[::2])[:, None]
        costs = np.where(free, np.zeros(model.slopes.shape) if constraints.lasso is None else constraints.lasso, np.inf)
        best = penalise(model, best, moments, centre, costs, constraints.intercepts, constraints.stable)
    if limits is not None and (limits.means.clip(best.intercepts) != best.intercepts).any() and constraints.intercepts:
        return _with_bounded_means(model, best, moments, rows, constraints, limits.means)
    return _with_noise(best, _scatter(best, moments, centre), rows, constraints)


def _above_rounding(constraints: Constraints, squares: np.ndarray, rows: np.ndarray, kind: str) -> Constraints:
    """With a higher floor for any state that lies so far out that its variance is lost in these sums of squares."""
    lost = _ROUNDING * squares / np.maximum(rows, 1.0)
    if (lost <= constraints.floor).all():
        return constraints
    return replace(constraints, floor=np.maximum(constraints.floor, lost.max(axis=0) if kind == "tied" else lost))


def _scatter(model: Linear, moments: np.ndarray, centre: np.ndarray) -> np.ndarray:
    weights = model.residual_weights(centre)
    scatter = weights @ moments @ weights.transpose(0, 2, 1)
    return np.asarray(np.einsum("kdd->kd", scatter) if model.is_diagonal else scatter)


def _with_noise(model: Linear, scatter: np.ndarray, rows: np.ndarray, constraints: Constraints) -> Linear:
    if not constraints.covariances:
        return model
    covariances = _covariances(model, scatter, rows, constraints)
    if constraints.limits is None:
        return replace(model, covariances=covariances)
    limits = constraints.limits.variances
    if model.is_diagonal:
        return replace(model, covariances=limits.clip(covariances))
    tie, free = (constraints.tie or len(scatter)) if model.kind == "tied" else 1, np.einsum("kdd->kd", covariances)
    for first in np.flatnonzero((limits.clip(free) != free).any(axis=1)[::tie]) * tie:
        group, own = slice(first, first + tie), Range(limits.low[first], limits.high[first])
        choices = np.array([nearest_covariance(covariances[first], own), model.covariances[first]])
        losses = noise_loss(choices, scatter[group].sum(axis=0), rows[group].sum())
        covariances[group] = choices[int(losses[1] < losses[0] and not own.outside(model.variances[first]).any())]
    return replace(model, covariances=covariances)


def _with_bounded_means(
    present: Linear, best: Linear, moments: np.ndarray, rows: np.ndarray, constraints: Constraints, limits: Range
) -> Linear:
    """Take turns at the best means for the covariances, and the best covariances for the means."""
    centre = constraints.scale.centre

    def settled(covariances: np.ndarray) -> Linear:
        model = present
        for turn in range(_MOST_TURNS):
            means = nearest_means(best.intercepts, covariances, limits)
            if turn and (np.abs(means - model.intercepts) <= _SETTLED * np.sqrt(model.variances)).all():
                break
            model = replace(model, intercepts=means)
            model = _with_noise(model, _scatter(model, moments, centre), rows, constraints)
            covariances = model.matrices
        return model

    def loss(model: Linear) -> float:
        scatter = _scatter(model, moments, centre)
        return float(noise_loss(model.matrices, replace(model, covariances=scatter).matrices, rows[:, 0]).sum())

    found = settled(
        _with_noise(best, _scatter(best, moments, centre), rows, replace(constraints, limits=None)).matrices
    )
    return found if loss(found) <= loss(present) else min(found, settled(present.matrices), key=loss)


def _regress(model: Linear, moments: np.ndarray, constraints: Constraints) -> Linear:
    """Least squares for the free slopes and intercepts, as a step from the present ones."""
    states, _, split = model.slopes.shape
    centre, rows = constraints.scale.centre, moments[:, -1, -1]
    if not split:  # plain means
        means = centre + moments[:, -1, :-1] / np.maximum(rows, _EMPTY)[:, None]
        return replace(
            model, intercepts=np.where((rows[:, None] > _EMPTY) & constraints.intercepts, means, model.intercepts)
        )
    basis = np.zeros((split + 1, moments.shape[1]))  # the regressors, in standard units, from (design − centre, 1)
    basis[np.arange(split), np.arange(split)], basis[split, -1] = constraints.scale.unit[:split] ** -0.5, 1.0
    origin = centre[:split] * constraints.intercepts  # a fixed intercept holds at zero, not the centre
    basis[:split, -1] = (centre[:split] - origin) * np.diag(basis)[:split]
    free = np.empty((states, split + 1), bool)
    free[:, :split], free[:, split] = constraints.slopes, constraints.intercepts
    free &= (rows > _EMPTY)[:, None]

    spread = moments @ basis.T
    gram = basis @ spread * (free[:, :, None] & free[:, None])
    diagonal = np.einsum("kpp->kp", gram)
    diagonal += np.where(free, _DAMPING * np.maximum(rows[:, None], diagonal) * (np.arange(split + 1) < split), 1.0)
    pull = (model.residual_weights(centre) @ spread) * free[:, None]
    units = np.abs(diagonal[:, None]) ** -0.5  # a wild reading can set the regressors' sizes 1e40 apart
    scaled = gram * units * units.transpose(0, 2, 1)
    step = np.linalg.solve(scaled, (pull * units).transpose(0, 2, 1)).transpose(0, 2, 1) * units
    slopes = step[:, :, :split] * np.diag(basis)[:split]
    return replace(
        model, slopes=model.slopes + slopes, intercepts=model.intercepts + step[:, :, split] - slopes @ origin
    )


def _covariances(model: Linear, scatter: np.ndarray, rows: np.ndarray, constraints: Constraints) -> np.ndarray:
    if model.kind == "tied":
        tie = constraints.tie or len(scatter)
        scatter, rows = (np.repeat(x.reshape(-1, tie, *x.shape[1:]).sum(axis=1), tie, axis=0) for x in (scatter, rows))
    elif model.kind == "spherical":
        scatter, rows = (np.broadcast_to(x.mean(axis=1, keepdims=True), scatter.shape) for x in (scatter, rows))
    if not model.is_diagonal:
        scatter, rows = 0.5 * (scatter + scatter.transpose(0, 2, 1)), rows[:, :, None]
    covariances = np.where(rows > _EMPTY, scatter / np.maximum(rows, _EMPTY), model.covariances)
    return _floored(covariances, constraints.floor, model.kind)


def _floored(covariances: np.ndarray, floor: np.ndarray, kind: str) -> np.ndarray:
    """The likeliest covariances that have at least the floor's variance in every direction."""
    if covariances.ndim == 2:
        return np.asarray(np.maximum(covariances, floor.mean(axis=-1, keepdims=True) if kind == "spherical" else floor))
    floors = np.maximum(floor, _OWN_FLOOR * np.einsum("kdd->kd", covariances))
    if first_indefinite(covariances, floors.max(axis=0)) >= 0:
        scales = np.sqrt(floors)[:, :, None] * np.sqrt(floors)[:, None]
        values, vectors = np.linalg.eigh(covariances / scales)
        raised = (vectors * np.maximum(1 - values, 0)[:, None]) @ vectors.transpose(0, 2, 1)
        covariances = covariances + 0.5 * (raised + raised.transpose(0, 2, 1)) * scales
        np.einsum("kdd->kd", covariances)[:] = np.maximum(np.einsum("kdd->kd", covariances), floor)
    return covariances


def match_states(
    model: Linear,
    constraints: Constraints,
    states: int,
    likelihood: EmissionLikelihood,
    offsets: np.ndarray,
    groups: np.ndarray,
) -> np.ndarray | None:
    """The state whose prior and bounds suit each group of rows best; None if all states have the same."""
    from scipy.optimize import linear_sum_assignment

    components = len(model.slopes) // states
    pseudo_data, centre, limits = constraints.pseudo_data, constraints.scale.centre, constraints.limits
    traits = [pseudo_data.sums, *([] if limits is None else [*limits.means, *limits.variances])]
    if all((each.reshape(states, -1) == each.reshape(states, -1)[0]).all() for each in traits):
        return None
    shares = np.repeat(np.eye(states), components, axis=1) / components
    [(name, sums)] = tally(likelihood, offsets, groups, shares).items()
    losses, index = np.empty((states, states)), np.arange(states)
    for shift in range(states):  # each state fits each group once
        own = np.roll(sums, shift * components, axis=0)
        fitted, total = maximise(model, {name: own}, constraints), own + pseudo_data.sums
        if model.is_independent:
            rows, scatter = (
                own[..., 0] + pseudo_data.noise_rows[:, None],
                cell_scatter(total, fitted.intercepts - centre),
            )
            loss = rows * np.log(fitted.variances) + scatter / fitted.variances
        else:
            weights = fitted.residual_weights(centre)
            loss = noise_loss(
                fitted.matrices, weights @ total @ weights.swapaxes(1, 2), own[:, -1, -1] + pseudo_data.noise_rows
            )
        losses[index - shift, index] = loss.reshape(states, -1).sum(axis=1)
    return np.asarray(linear_sum_assignment(losses)[1])
