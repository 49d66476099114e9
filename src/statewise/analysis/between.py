"""State probabilities at times between and after the rows, for a chain in continuous time."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from statewise.chain.times import as_times
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.limits import check_memory


def probabilities_at(batch: Batch, parameters: Parameters, times: ArrayLike) -> np.ndarray | list[np.ndarray]:
    """(times, states) probabilities given the whole sequence, or a list with those of each of several."""
    chain, data, wanted = parameters.chain, batch.data, as_times(times, "times").to_numpy()
    if not len(wanted) or not np.isfinite(wanted).all():
        raise InputError("times must be at least one time, and none missing")
    if parameters.emission.state_history:
        raise InputError("an emission that depends on earlier states has no probabilities between rows")
    check_memory(8 * len(wanted) * len(chain.start) * (len(data) + 8 * len(chain.start)), f"{len(wanted):,} times")
    inputs = np.empty((batch.rows, 0)) if batch.inputs is None else batch.inputs
    tables = inputs, batch.filtered(parameters), batch.smoothed(parameters)
    found = [
        chain.probabilities_at(wanted, *(each[begin:end] for each in tables)) for begin, end in pairwise(data.offsets)
    ]
    return found if len(found) > 1 or data.form in ("list", "3-D") else found[0]
