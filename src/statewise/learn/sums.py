"""An E-step's additive results as one dictionary, which a model keeps so that online EM can carry on from its fit."""

import numpy as np

from statewise.engine import Expectation, Statistics

_CHAIN, _EMISSION = "chain.", "emission."


def flattened(expected: Expectation) -> Statistics:
    """An E-step's counts and statistics in one dictionary."""
    parts = (_CHAIN, expected.counts), (_EMISSION, expected.statistics)
    return {prefix + name: value for prefix, part in parts for name, value in part.items()}


def as_expectation(sums: Statistics) -> Expectation:
    """The inverse of `flattened`."""
    counts, statistics = (
        {name.removeprefix(prefix): value for name, value in sums.items() if name.startswith(prefix)}
        for prefix in (_CHAIN, _EMISSION)
    )
    return Expectation(np.zeros(0), counts, statistics)
