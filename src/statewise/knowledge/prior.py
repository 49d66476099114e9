"""Priors, stated as imagined data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from statewise.errors import InputError
from statewise.knowledge.given import numbers
from statewise.storage import Stored


@dataclass(eq=False)
class Prior(Stored):
    """What a fit should believe before it sees data. Counts are added to the expected counts.

    Args:
        start, transitions, symbols: counts for each start, move and symbol: one number, or an array of that parameter's shape.
        weak: whether what is left out gets the default weak prior, or none.
    """

    start: Any = None
    transitions: Any = None
    symbols: Any = None
    weak: bool = True

    def counts(self, name: str, default: np.ndarray) -> np.ndarray:
        """The imagined counts called `name`, in the shape of the weak `default`."""
        if (given := getattr(self, name)) is None:
            return default * self.weak
        counts = numbers(f"the prior's {name}", given)
        if counts.shape != default.shape[default.ndim - counts.ndim :]:
            raise InputError(
                f"the prior's {name} has the shape {counts.shape}, but must be a number or {default.shape}"
            )
        if counts.min() < 0:
            raise InputError(
                f"the prior's {name} has a negative count: a Dirichlet concentration below 1 has no mode to fit"
            )
        return np.broadcast_to(counts, default.shape)


def as_prior(prior: Any) -> Prior:
    """The `Prior` that a model's `prior` argument stands for."""
    if prior is None or (isinstance(prior, str) and prior == "weak"):
        return Prior(weak=prior is not None)
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be 'weak', None or a statewise.Prior, not {prior!r}")
    return prior
