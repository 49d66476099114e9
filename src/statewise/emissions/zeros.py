"""Continuous families that gain a mass at zero where the training data has zeros."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from statewise.data import Sequences
from statewise.emissions.base import Array, Emission, ratio
from statewise.emissions.exponential import ExponentialFamily, require_values, within
from statewise.emissions.residuals import Tails
from statewise.errors import InputError
from statewise.priors import Parameter, Rules
from statewise.validation import require_positive

_EMPTY = 1e-12  # a state with a smaller share of rows above zero says nothing of their distribution


class HurdleFamily(ExponentialFamily):
    """A cell is 0 with the probability `zeros`, and otherwise follows a density with two features and two parameters.

    A subclass writes that density's formulas, as the methods that end in `_above`. With a mass, the features are those
    two, then whether the cell is above zero, and whether it is zero.
    """

    zeros: Array
    zero_mass: bool | None

    positive: ClassVar[tuple[str, str]]  # the density's parameters
    support_above: ClassVar[str]
    allows_above: ClassVar[Callable[[np.ndarray], np.ndarray]]
    features_above: ClassVar[Callable[[np.ndarray, np.ndarray], bool]]
    ranges = ("positive", "positive", "probability")

    def coefficients_above(self) -> list[np.ndarray]:
        """As `coefficients`."""
        raise NotImplementedError

    def estimate_above(self, averages: np.ndarray, frozen: frozenset[str]) -> dict[str, np.ndarray]:
        """As `estimate`."""
        raise NotImplementedError

    def derivatives_above(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        """As `derivatives`."""
        raise NotImplementedError

    def tails_above(self, x: np.ndarray, state: int) -> Tails:
        """As `tails`."""
        raise NotImplementedError

    def sample_above(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """As `sample`."""
        raise NotImplementedError

    def moments_above(self) -> tuple[np.ndarray, np.ndarray]:
        """As `moments`."""
        raise NotImplementedError

    @property
    def _has_mass(self) -> bool:
        return bool(self.zero_mass) or self.zeros is not None

    @property
    def parameters(self) -> tuple[str, ...]:  # type: ignore[override]
        """`zeros` is one only if there is a mass at zero."""
        return self.positive + ("zeros",) * self._has_mass

    @property
    def n_features(self) -> int:  # type: ignore[override]
        """Of each cell."""
        return 4 if self._has_mass else 2

    @property
    def support(self) -> str:  # type: ignore[override]
        """The values that a cell may hold, in words."""
        return self.support_above + (", and 0" if self._has_mass else "; for 0 too, fit it with zero_mass=True")

    def checked(self) -> Self:
        if self.zero_mass not in (None, True, False) or (self.zero_mass is False and self.zeros is not None):
            raise InputError("zero_mass must be None, True or False, and False cannot go with zeros")
        checked = within(super().checked(), "zeros", 1.0)
        for name in self.positive:
            if (value := getattr(checked, name)) is not None:
                require_positive(name, value)
        return checked

    def adapted(self, data: Sequences) -> Self:
        return self.replace(zero_mass=True) if self.zero_mass is None and (data.values == 0).any() else self

    def shared_across(self, data: Sequences, others: Sequence[Emission]) -> Self:
        """A copy that has a mass at zero if any label's data calls for one."""
        if self.zero_mass is None and any("zeros" in other.parameters for other in others):
            return self.replace(zero_mass=True)
        return self.adapted(data)

    def allows(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(type(self).allows_above(values) | ((values == 0) & self._has_mass))

    def features(self, values: np.ndarray, out: np.ndarray) -> bool:
        if not self._has_mass:
            return type(self).features_above(values, out)
        (steps, width, lanes), is_zero = values.shape, values == 0
        above = np.empty((steps, 3 * width + 1, lanes))
        is_allowed = type(self).features_above(np.where(is_zero, np.nan, values), above)
        np.concatenate([above[:, :-1], is_zero, above[:, 2 * width : -1] + is_zero, above[:, -1:]], axis=1, out=out)
        return is_allowed

    def coefficients(self) -> list[np.ndarray]:
        first, second, constant = self.coefficients_above()
        if not self._has_mass:
            return [first, second, constant]
        return [first, second, constant + np.log1p(-self.zeros), np.log(self.zeros), np.zeros(constant.shape)]

    def pooled(self, rules: Rules) -> np.ndarray:
        """With `zero_mass` set, a zero is possible even if the data has none: half a row is added for it."""
        sums = rules.survey["sums"]
        require_values(sums[2], rules, " above zero" * self._has_mass)
        pooled = np.asarray(sums[:2] / sums[2])  # plain averages: an example would bring a unit with it
        if not self._has_mass:
            return pooled
        unseen = 0.0 if sums[3].any() else 0.5
        zeros = (sums[3] + unseen) / (sums[4] + unseen)
        return np.vstack([pooled * (1 - zeros), 1 - zeros, zeros])

    def estimate(self, averages: np.ndarray, frozen: frozenset[str]) -> dict[str, np.ndarray]:
        if not self._has_mass:
            return self.estimate_above(averages, frozen)
        above, zeros = averages[2:]
        pooled = averages[:2].sum(axis=1, keepdims=True) / above.sum(axis=0)
        found = self.estimate_above(np.where(above > _EMPTY, ratio(averages[:2], above), pooled), frozen)
        return found | {"zeros": np.minimum(zeros / (zeros + above), np.nextafter(1, 0))}

    def derivatives(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        found = self.derivatives_above(sums[:3])
        return (
            found | {"zeros": ratio(sums[3], self.zeros) - ratio(sums[2], 1 - self.zeros)} if self._has_mass else found
        )

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        found = super().declare(rules)
        return found | {"zeros": replace(found["zeros"], free=self.zeros.max(axis=0) > 0)} if self._has_mass else found

    def parameter_counts(self) -> dict[str, int]:
        """A column without zeros has no mass to count."""
        counts = super().parameter_counts()
        return counts if self.zeros is None else counts | {"zeros": len(self.zeros) * int(self.zeros.any(axis=0).sum())}

    def tails(self, x: np.ndarray, state: int) -> Tails:
        (below, _, above), zeros = self.tails_above(x, state), self.zeros[state] if self._has_mass else 0.0
        return zeros * (x > 0) + (1 - zeros) * below, zeros * (x == 0), (1 - zeros) * above

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        draws = np.maximum(self.sample_above(states, rng), np.finfo(float).tiny)
        return np.asarray(draws * (rng.random(draws.shape) >= self.zeros[states]) if self._has_mass else draws)

    def profile(self) -> dict[str, np.ndarray]:
        (mean, variance), zeros = self.moments_above(), self.zeros if self._has_mass else 0.0
        profile = {"mean": (1 - zeros) * mean, "deviation": np.sqrt((1 - zeros) * (variance + zeros * mean**2))}
        return profile | {"share of zeros": self.zeros} if self._has_mass else profile
