"""The matrix-normal inverse-Wishart prior of linear-Gaussian states as pseudo-observations, and their bounds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from statewise.emissions.linear.likelihood import cell_scatter
from statewise.emissions.linear.model import COVARIANCE_AXES, Linear
from statewise.emissions.linear.scale import Scale
from statewise.errors import InputError
from statewise.priors import Prior, Rules
from statewise.priors.bounds import Range, require_within

_WIDEST_PRIOR_NOISE = 10  # times the jitter; far-apart states must not inflate each other's noise
_MEAN_ROWS = 0.01  # a mean needs next to no help, only a place to be when its state is empty
_SOLVER_RIDGE = 1e-12  # in standard units


@dataclass(frozen=True)
class PseudoObservations:
    """Statistics that a prior adds, in the form that the likelihood gives, and the rows that they count for as noise."""

    sums: np.ndarray  # like "cells" or "moments"; the first axis is the states
    noise_rows: np.ndarray  # (states,)


class PriorTerm(NamedTuple):
    """A value for each state, and the rows that it is worth."""

    rows: np.ndarray
    values: np.ndarray


@dataclass
class PriorTerms:
    """A prior as pseudo-observations: points and slopes make it matrix-normal, and noises inverse-Wishart."""

    points: list[PriorTerm] = field(default_factory=list)  # designs that the states pass through
    slopes: list[PriorTerm] = field(default_factory=list)  # over predictors that vary as in all the data
    noises: list[PriorTerm] = field(default_factory=list)  # variances if cells are independent, else matrices
    ridge: np.ndarray | None = None  # rows in favour of no slope, over each predictor alone


def pooled_fit(scale: Scale, targets: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One state's slopes, intercepts about the centre, and noise (a matrix, or variances as in `scale`)."""
    split = len(scale.mean) - targets
    if not split:
        return np.zeros((targets, 0)), scale.mean, scale.covariance
    deviations = np.sqrt(np.maximum(scale.unit, scale.covariance.diagonal()))
    standard = scale.covariance / np.outer(deviations, deviations)
    slopes = np.linalg.solve(standard[:split, :split] + _SOLVER_RIDGE * np.eye(split), standard[:split, split:]).T
    weights = np.hstack([-slopes, np.eye(targets)])
    values, vectors = np.linalg.eigh(weights @ standard @ weights.T)
    noise = (vectors * np.maximum(values, 0)) @ vectors.T * np.outer(deviations[split:], deviations[split:])
    slopes = slopes * deviations[split:, None] / deviations[:split]
    return slopes, scale.mean[split:] - slopes @ scale.mean[:split], noise


def pseudo_observations(
    model: Linear, scale: Scale, rules: Rules, given: PriorTerms | None = None
) -> PseudoObservations:
    """The statistics of the user's prior, `given`, and of the weak prior for the rest."""
    (states, targets, predictors), given = model.slopes.shape, given or PriorTerms()
    weak = _weak_terms(model, scale, float(rules.prior.weak))
    points = [(rows, designs - scale.centre) for rows, designs in given.points] or weak.points
    noises = given.noises or weak.noises
    noise_rows = np.zeros(states) + sum(rows for rows, _ in noises)
    if model.is_independent:
        sums = np.zeros((states, targets, 3))
        for rows, means in points:
            sums += rows[:, None, None] * means[:, :, None] ** np.arange(3)
        sums[:, :, 2] += sum(rows[:, None] * variances for rows, variances in noises)
        return PseudoObservations(sums, noise_rows)
    sums = np.zeros((states, predictors + targets + 1, predictors + targets + 1))
    for rows, designs in points:
        designs = np.column_stack([designs, np.ones(len(designs))])
        sums += rows[:, None, None] * designs[:, :, None] * designs[:, None]
    for rows, slopes in (given.slopes or weak.slopes) if predictors else ():
        lift = np.concatenate([np.broadcast_to(np.eye(predictors), (len(slopes), predictors, predictors)), slopes], 1)
        sums[:, :-1, :-1] += rows[:, None, None] * (
            lift @ scale.covariance[:predictors, :predictors] @ lift.swapaxes(1, 2)
        )
    sums[:, predictors:-1, predictors:-1] += sum(rows[:, None, None] * noise for rows, noise in noises)
    if given.ridge is not None:
        np.einsum("kpp->kp", sums)[:, :predictors] += given.ridge[:, None] * scale.unit[:predictors]
    return PseudoObservations(sums, noise_rows)


def _weak_terms(model: Linear, scale: Scale, weight: float) -> PriorTerms:
    """A row of pooled noise, narrowed to one state's share, and a fraction of a row at the pooled fit.

    One value serves all states, and the point is taken about the centre.
    """
    states, targets, predictors = model.slopes.shape
    slopes, intercepts, noise = pooled_fit(scale, targets)
    pooled = noise if noise.ndim == 1 else np.diag(noise)
    ceiling = _WIDEST_PRIOR_NOISE * scale.jitter[predictors:]
    share = np.minimum(1 / states, np.divide(ceiling, pooled, out=np.ones(targets), where=pooled > 0))
    rows = np.array([weight * share.min() * (1.0 if predictors else _MEAN_ROWS)])
    point = np.concatenate([scale.mean[:predictors], intercepts + slopes @ scale.mean[:predictors]])
    noise = share * pooled if model.is_independent else noise * np.sqrt(np.outer(share, share))
    return PriorTerms(
        [PriorTerm(rows, point[None])], [PriorTerm(rows, slopes[None])], [PriorTerm(np.array([weight]), noise[None])]
    )


def log_prior(model: Linear, scale: Scale, pseudo_data: PseudoObservations) -> float:
    """The log-likelihood of the pseudo-observations, up to a constant that units do not change."""
    if not pseudo_data.sums.any():
        return 0.0
    log_unit = np.log(scale.unit[model.slopes.shape[2] :]).sum()
    if model.is_independent:
        squares = (cell_scatter(pseudo_data.sums, model.intercepts - scale.centre) / model.covariances).sum()
        log_determinants = np.log(model.covariances).sum(axis=1)
    else:
        weights, log_determinants = model.whitened(scale.centre)
        squares = np.vdot(weights @ pseudo_data.sums, weights)
    return float(-0.5 * (squares + pseudo_data.noise_rows @ (log_determinants - log_unit)))


@dataclass(frozen=True)
class Limits:
    """(Gaussians, targets) ranges."""

    means: Range
    variances: Range


def prior_terms(emission: Any, model: Linear, scale: Scale, rules: Rules) -> PriorTerms:
    """What the user's prior says about `emission`, whose parameters are `model`."""
    prior, found = rules.prior, PriorTerms()
    states, targets, predictors = model.slopes.shape
    typical = scale.centre[:predictors] + scale.mean[:predictors]

    def rows(name: str) -> np.ndarray:
        return each_gaussian(emission, prior, name, states)

    for name in {"coefficients", "ridge", "lasso", "symbols"}.intersection(prior.emission_settings):
        if name == "symbols" or "coefficients" not in emission.parameters:
            raise InputError(f"{type(emission).__name__} cannot take a prior with {name}")
    if prior.towards is not None:
        other, worth = _other_model(emission, model, rules), rows("strength")
        if "weights" in emission.parameters:  # a state's rows are shared among its components
            worth = worth * np.resize(getattr(prior.other_emission, "weights", 1 / emission.components), states)
        outputs = other.intercepts + other.slopes @ typical
        found.points.append(PriorTerm(worth, np.hstack([np.tile(typical, (states, 1)), outputs])))
        found.slopes.append(PriorTerm(worth, other.slopes))
        found.noises.append(PriorTerm(worth, other.variances if model.is_independent else other.matrices))
    if prior.means is not None:
        shape = emission.means.shape if "means" in emission.parameters else (states, targets)
        means = prior.spread("means", shape).reshape(states, targets)
        resting = predictors == model.lags * targets  # else the predictors are other columns
        inputs = np.tile(means, model.lags) if resting else np.tile(typical, (states, 1))
        found.points.append(PriorTerm(rows("mean_rows"), np.hstack([inputs, means])))
    if prior.coefficients is not None:
        given = emission.replace(coefficients=prior.spread("coefficients", emission.coefficients.shape))
        found.slopes.append(PriorTerm(rows("coefficient_rows"), given.linear().slopes))
    if prior.covariances is not None:
        covariances = prior.spread("covariances", emission.covariances.shape)
        if np.ndim(prior.covariances) == 0 and COVARIANCE_AXES[model.kind] == 2:
            covariances = covariances * np.eye(targets)
        try:
            noise = emission.replace(covariances=covariances).checked().linear()
        except InputError as error:
            raise InputError(f"in the prior, {error}") from None
        found.noises.append(
            PriorTerm(rows("covariance_rows"), noise.variances if model.is_independent else noise.matrices)
        )
    if np.any(prior.ridge):
        found.ridge = rows("ridge")
    return found


def each_gaussian(emission: Any, prior: Prior, name: str, gaussians: int) -> np.ndarray:
    """A setting of the prior that is one number or one per state, for each Gaussian."""
    components = emission._linear_states(1)
    return np.repeat(prior.spread(name, (gaussians // components,)), components)


def _other_model(emission: Any, model: Linear, rules: Rules) -> Linear:
    """The states to shrink towards, one for each of `model`'s, with zeros for lags that they lack."""
    source, (states, targets, predictors) = rules.prior.other_emission, model.slopes.shape
    if not hasattr(source, "linear"):
        raise InputError(f"{type(emission).__name__} states cannot shrink towards {type(source).__name__} ones")
    other, columns = source.linear(), getattr(rules.prior.towards, "columns_", None)
    if None not in (columns, rules.columns) and not getattr(rules.prior.towards, "steps_", None):
        shown = tuple(name for name in columns or () if name in (rules.columns or ()))
        if shown != rules.columns:
            raise InputError(f"the prior's towards was fitted on the columns {columns}, not {rules.columns}")
    lacking = (model.lags - other.lags) * targets
    if lacking < 0 or other.slopes.shape[1:] != (targets, predictors - lacking):
        raise InputError(
            f"the prior's towards has {other.slopes.shape[1]} columns and {other.lags} lags, "
            f"but the model has {targets} columns and {model.lags} lags"
        )
    count = len(other.slopes)
    same_components = source._linear_states(1) == emission._linear_states(1)
    if count != 1 and not (same_components and (count == states or source.n_states == 1)):
        raise InputError("the prior's towards must have the model's states and components, or just one state")
    index, slopes = np.arange(states) % count, np.pad(other.slopes, [(0, 0), (0, 0), (lacking, 0)])
    return Linear(slopes[index], other.intercepts[index], other.covariances[index], other.kind, model.lags)


def limits(emission: Any, states: int, floor: np.ndarray, rules: Rules) -> Limits | None:
    """The bounds on so many states of `emission`; None if there are none."""
    bounds, components = rules.bounds, emission._linear_states(1)
    if bounds is None or (bounds.means is None and bounds.deviations is None):
        return None
    if bounds.means is not None and "means" not in emission.parameters:
        raise InputError(f"{type(emission).__name__} has no means to bound; it can take bounds on deviations")
    columns = _columns(rules, len(floor))
    ends = np.array([bounds.range_of(name, rules.states, columns) for name in ("means", "deviations")])
    if states != len(rules.states):
        if (ends != ends[:, :, :1]).any():
            raise InputError("bounds on one state's means or deviations cannot be combined with substates")
        ends = np.repeat(ends[:, :, :1], states, axis=2)
    low, high = ends[1] ** 2
    if emission.covariance == "spherical" or emission.shared:
        axis = int(emission.covariance == "spherical")
        low[:], high[:] = low.max(axis=axis, keepdims=True), high.min(axis=axis, keepdims=True)
        if (low > high).any():
            raise InputError(f"the bounds on deviations leave no value for a {emission.covariance} covariance to share")
    if (short := high < (floor.mean() if emission.covariance == "spherical" else floor)).any():
        column = columns[int(short.any(axis=0).argmax())]
        raise InputError(f"the bounds on deviations in column {column!r} are below the floor on its variance")
    return Limits(Range(*np.repeat(ends[0], components, axis=1)), Range(*np.repeat([low, high], components, axis=1)))


def require_start_within(model: Linear, found: Limits, components: int, rules: Rules) -> None:
    """Refuse a start that breaks the bounds. Only given values can: the others are put within them."""
    (gaussians, targets), named = model.intercepts.shape, len(rules.states) * components == len(model.intercepts)
    names = [rules.states[index // components] if named else index // components for index in range(gaussians)]
    require_within("mean", model.intercepts, found.means, names, _columns(rules, targets))
    deviations = Range(*np.sqrt(found.variances))
    require_within("deviation", np.sqrt(model.variances), deviations, names, _columns(rules, targets))


def _columns(rules: Rules, targets: int) -> list[Any]:
    return list(range(targets) if rules.columns is None else rules.columns[-targets:])
