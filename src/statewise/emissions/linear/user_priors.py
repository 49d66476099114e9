"""What a user's prior and bounds say about a linear-Gaussian emission, in the terms of its shared form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statewise.emissions.linear.model import COVARIANCE_AXES, Linear
from statewise.emissions.linear.prior import PriorTerm, PriorTerms
from statewise.emissions.linear.scale import Scale
from statewise.errors import InputError
from statewise.priors import Prior, Rules
from statewise.priors.bounds import Range, require_within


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
