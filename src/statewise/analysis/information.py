"""The observed information: how sharply the log-likelihood falls around an estimate, and where it does not."""

from typing import NamedTuple

import numpy as np

from statewise.learn.gradient import LogLikelihood

_TRIAL = 0.05  # standard errors, over which the log-likelihood must fall as its curvature says, to a factor of 2
_WEAK = 1e-2  # an eigenvalue of the scaled information below which a direction may be a ridge
_LOOSE = 4.0  # information in a logarithm, below which its error is over 0.5 and the edge of its range may be near
_NEGLIGIBLE = 1e-6  # information in a logarithm; for a probability, that is its expected count
_ON_LIMIT = 1e-6  # of a coordinate's scale


class Information(NamedTuple):
    """What the data says about each of the free coordinates."""

    root: np.ndarray  # (coordinates, directions): root @ root.T is the covariance of the estimate
    flat: np.ndarray  # (coordinates, directions): unit directions, in `units`, that the data does not determine
    units: np.ndarray  # each coordinate's standard error if the others were known, or else a guess at its scale
    at_boundary: np.ndarray  # coordinates that are held fixed, since the maximum lies at the edge of their range
    shortfall: float  # nats that a Newton step would still gain


def observed_information(likelihood: LogLikelihood) -> Information:
    """Differentiate the gradient at the origin, and sort the directions into curved, flat and bounded."""
    coordinates = likelihood.coordinates
    origin, axes = np.zeros(coordinates.size), np.eye(coordinates.size)
    peak, gradient = likelihood.with_gradient(origin)
    matrix = likelihood.curvature()
    own = np.diag(matrix)

    def is_quadratic(move: np.ndarray) -> bool:
        """Whether the log-likelihood bends as it should along a move of one standard error."""
        fall = 2 * peak - likelihood.value(_TRIAL * move) - likelihood.value(-_TRIAL * move)
        return bool(0.5 < fall / _TRIAL**2 < 2)

    # In a logarithm z, a log-likelihood that rises to the edge looks like -exp(z), whose slope equals its curvature.
    # Up to twice the slope, a parabola in the parameter itself still peaks beyond the edge.
    rises_to_edge = coordinates.is_logarithmic & (np.abs(own) < np.minimum(2 * np.abs(gradient), _LOOSE))
    on_limit = (np.abs(coordinates.limits) <= _ON_LIMIT * coordinates.sizes).any(axis=0)
    is_idle = coordinates.is_logarithmic & (np.abs(own) < _NEGLIGIBLE)
    at_boundary = on_limit | (rises_to_edge & ~is_idle) | (is_idle & _is_tiny(likelihood))

    is_curved = ~at_boundary & ~is_idle & (own > 0)
    for place in np.flatnonzero(is_curved & (own * coordinates.sizes**2 < _LOOSE)):
        is_curved[place] = is_quadratic(axes[place] / np.sqrt(own[place]))
    units = np.where(is_curved, np.where(is_curved, own, 1.0) ** -0.5, coordinates.sizes)
    scaled = (matrix * np.outer(units, units))[np.ix_(is_curved, is_curved)]
    values, vectors = np.linalg.eigh(scaled)
    vectors = axes[:, is_curved] @ vectors
    root = units[:, None] * vectors / np.sqrt(np.where(values > 0, values, 1.0))
    holds = [value > _WEAK or (value > 0 and is_quadratic(move)) for value, move in zip(values, root.T, strict=True)]
    is_firm = np.array(holds, bool)
    flat = np.hstack([vectors[:, ~is_firm], axes[:, ~is_curved & ~at_boundary]])
    return Information(
        root[:, is_firm], flat, units, at_boundary, float(np.sum((gradient @ root[:, is_firm]) ** 2) / 2)
    )


def _is_tiny(likelihood: LogLikelihood) -> np.ndarray:
    """Whether each coordinate's entry has all but reached 0 or, for a probability, 1."""
    parts = []
    for block in likelihood.coordinates.blocks:
        room = np.minimum(block.origin, 1 - block.origin) if block.support == "probability" else block.origin
        parts.append(block.by_coordinate(room) < _NEGLIGIBLE)
    return np.concatenate(parts)
