"""What only some emissions can do. An emission gains a feature by defining the methods of its protocol.

The layers above ask `isinstance(emission, HasResiduals)`, and never for a concrete class. A method that is set to None
counts as absent.
"""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import Emission, Encoded, Inputs
from statewise.emissions.conjugate import Conjugate
from statewise.emissions.predictive import Predictive, StateForecast
from statewise.engine import Statistics
from statewise.priors import Rules

if TYPE_CHECKING:
    from statewise.emissions.linear.model import Linear


class Residuals(NamedTuple):
    """One-step residuals. They are NaN where a cell or one of its lags is missing, and in rows conditioned on.

    Attributes
    ----------
    errors : ndarray of shape (rows, columns)
        Each value less its expectation given the earlier rows.
    pseudo : ndarray of shape (rows, columns)
        The normal quantile of each value's forecast probability: standard normal if the model is right.
    """

    errors: np.ndarray
    pseudo: np.ndarray


@runtime_checkable
class HasResiduals(Protocol):
    """Gives the residual checks of `summary`, and the residual plot."""

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """The residuals of `data`, given each row's (rows, states) probabilities from the rows before it."""


@runtime_checkable
class HasPredictive(Protocol):
    """Replaces the default forecast, which mixes the states' `moments` and samples and cannot look at earlier rows."""

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        """The distribution of the rows that follow each sequence of `data`."""


@runtime_checkable
class HasConjugate(Protocol):
    """Gives `sample_posterior` and `ParticleFilter`; together with `HasVariances`, also `StickyHDP`."""

    def conjugate(self, rules: Rules) -> Conjugate:
        """The conjugate prior of the parameters."""


@runtime_checkable
class HasVariances(Protocol):
    """Marks states of continuous measurements, whose variance can collapse onto tied values."""

    def collapsed(self, rules: Rules) -> np.ndarray:
        """(states,) true for each state that has collapsed. The search passes over a fit that has one."""


@runtime_checkable
class HasDrift(Protocol):
    """Lets a stream follow drift. `maximise` must then shrink towards `rules.prior.towards`."""

    def recalibrated(self, statistics: Statistics, rules: Rules, inertia: float) -> Emission:
        """The emission to shrink towards after a block with these statistics: this one, or a shifted copy."""


@runtime_checkable
class HasStateMatching(Protocol):
    """Lets the initialiser give each cluster of rows to the state that the prior or the bounds describe."""

    def match_states(
        self, encoded: Encoded, offsets: np.ndarray, groups: np.ndarray, rules: Rules
    ) -> np.ndarray | None:
        """The state for each group, given each row's group; None if the rules treat all states alike."""


@runtime_checkable
class HasLinearGaussian(Protocol):
    """Marks states that are each one Gaussian around a linear function of the lags. Streams then use a one-row kernel."""

    def linear_gaussian(self) -> "Linear":
        """The parameters in that form."""


@runtime_checkable
class HasSymbols(Protocol):
    """Marks states that emit from an alphabet."""

    @property
    def symbols(self) -> np.ndarray:
        """The alphabet."""

    def symbol_probabilities(self) -> np.ndarray | None:
        """(states, symbols), or None if they depend on earlier rows."""

    def allowing_unseen(self) -> Emission:
        """A copy that scores a symbol outside the alphabet, where this one would refuse it."""

    def encoding_key(self) -> Hashable:
        """Equal for two emissions whose `encode` gives the same."""


@runtime_checkable
class HasSharedSettings(Protocol):
    """Lets a classifier give the models of all its labels the same alphabet, so that their likelihoods compare."""

    def shared_across(self, data: Sequences, others: Sequence[Emission]) -> Emission:
        """A copy whose open settings are filled in from the data of all labels, and from `others` fitted earlier."""


@runtime_checkable
class HasParts(Protocol):
    """Marks an emission that is made of others, on groups of columns. A fit may add parts for the columns left over."""

    def column_parts(self, names: Sequence[str] | None, width: int) -> list[tuple[Emission, list[int]]]:
        """Each part, and the positions of its columns among `width` columns with these `names`."""
