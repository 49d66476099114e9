"""How an emission or a chain describes its parameters, for standard errors, constraints and quasi-Newton steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np

from statewise.engine import Statistics
from statewise.priors.rules import Rules

Support: TypeAlias = Literal["real", "positive", "probability", "simplex", "covariance", "angle"]


@dataclass(frozen=True, eq=False)
class Parameter:
    """One array of parameters: its values, their range and what its axes mean.

    Parameters
    ----------
    value : ndarray
    support : {"real", "positive", "probability", "simplex", "covariance", "angle"}
        A simplex sums to 1 along the last axis. A covariance is positive definite in the last two.
    axes : tuple of str
        A word for each axis, such as "lag" or "input". "state" and "to" count the states, and "column" the columns.
    labels : dict of str to sequence, optional
        The names along an axis, by its word. States and columns have theirs already; other axes count from 0.
    free : boolean array, optional
        False for an entry that is not estimated, such as a structural zero. It broadcasts to `value`.
    least, most : float or array, optional
        Limits within the support that a fit keeps to, such as a variance floor. They broadcast to `value`; for a
        covariance, to its diagonal.

    Examples
    --------
    >>> sw.Parameter(np.array([[1.0], [4.0]]), "positive", ("state", "column")).support
    'positive'
    """

    value: np.ndarray
    support: Support = "real"
    axes: tuple[str, ...] = ()
    labels: Mapping[str, Sequence[object]] = field(default_factory=dict)
    free: np.ndarray | bool = True
    least: np.ndarray | float = -np.inf
    most: np.ndarray | float = np.inf


@runtime_checkable
class Declares(Protocol):
    """An emission or a chain that describes its parameters. Those of any other are taken to be real numbers."""

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """Every parameter that a fit learns, by name."""


@runtime_checkable
class HasGradient(Protocol):
    """An emission or a chain with an exact gradient. Any other gets finite differences of the log-likelihood."""

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """The log-likelihood's derivative in each declared entry, from an E-step at these same parameters.

        By Fisher's identity it is that of the expected complete log-likelihood. The prior is left out. A parameter
        that is missing from the result gets finite differences.
        """
