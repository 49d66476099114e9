"""A prior on noise for samplers that have states to spare."""

from typing import Any

import numpy as np

from statewise.data import Sequences
from statewise.emissions import Emission
from statewise.emissions.linear.conjugate import NOISE_ROWS
from statewise.hmm import HMM
from statewise.posterior.gibbs import target_for
from statewise.priors import Prior

_CLEAR_BIC = 3.0  # odds of about four to one; a few dozen rows of noise often cluster a little


def noise_prior(emission: Emission, data: Sequences, n_jobs: int | None) -> Prior:
    """Every state's noise leans towards what the weak prior expects of a single state.

    The weak prior itself expects the states to divide the data's variance, and so pays spare ones to cut a regime up.
    """
    return target_for(HMM(n_jobs=n_jobs), _blank(emission), [0], data).conjugate.noise_prior()


def shows_one_regime(emission: Emission, data: Sequences, states: int, n_jobs: int | None) -> bool:
    """Whether the rows' spread may be just noise: by BIC, no even mixture of states is clearly better than one."""

    def bic(count: int) -> float:
        even = np.full((count, count), 1 / count)
        chain: dict[str, Any] = {"start": even[0], "transitions": even, "frozen": ("start", "transitions")}
        model = HMM(count, _blank(emission), n_jobs=n_jobs, **chain).fit(data)
        return float(model.n_parameters_ * np.log(data.n_rows) - 2 * model.score(data))

    single = bic(1) - _CLEAR_BIC
    return all(single <= bic(count) for count in range(2, min(states, data.n_rows // NOISE_ROWS) + 1))


def _blank(emission: Emission) -> Any:
    return emission.replace(**dict.fromkeys(emission.parameters))
