"""A prior on noise for samplers that have states to spare."""

from typing import Any

import numpy as np

from statewise.data import Sequences
from statewise.hmm import HMM
from statewise.posterior.gibbs import target_for
from statewise.priors import Prior

# For each column that a variance involves. Under a vaguer prior, heavy tails and chance clusters get states of their own.
_NOISE_ROWS = 5
_CLEAR_BIC = 3.0  # odds of about four to one; a few dozen rows of noise often cluster a little


def noise_prior(emission: Any, data: Sequences, n_jobs: int | None) -> Prior:
    """Every state's noise leans towards what the weak prior expects of a single state.

    The weak prior itself expects the states to divide the data's variance, and so pays spare ones to cut a regime up.
    """
    if emission.shared:
        return Prior()
    conjugate: Any = target_for(HMM(n_jobs=n_jobs), _blank(emission), [0], data).conjugate
    prior = conjugate.prior
    noise = prior.belief({prior.name: np.zeros(prior.sums.shape)}).scatter[0]
    rows = _NOISE_ROWS * data.values.shape[1] if emission.covariance == "full" else _NOISE_ROWS
    return Prior(covariances=noise.mean() if emission.covariance == "spherical" else noise, covariance_rows=rows)


def shows_one_regime(emission: Any, data: Sequences, states: int, n_jobs: int | None) -> bool:
    """Whether the rows' spread may be just noise: by BIC, no even mixture of states is clearly better than one."""

    def bic(count: int) -> float:
        even = np.full((count, count), 1 / count)
        chain: dict[str, Any] = {"start": even[0], "transitions": even, "frozen": ("start", "transitions")}
        model = HMM(count, _blank(emission), n_jobs=n_jobs, **chain).fit(data)
        return float(model.n_parameters_ * np.log(data.n_rows) - 2 * model.score(data))

    single = bic(1) - _CLEAR_BIC
    return all(single <= bic(count) for count in range(2, min(states, data.n_rows // _NOISE_ROWS) + 1))


def _blank(emission: Any) -> Any:
    return emission.replace(**dict.fromkeys(emission.parameters))
