"""Matches the nameless groups of a first guess to the states that a prior or bounds describe."""

from typing import Any

import numpy as np

from statewise.emissions.linear import fit
from statewise.emissions.linear.bounded import noise_loss
from statewise.emissions.linear.emission import LinearEmission
from statewise.emissions.linear.likelihood import linear_evidence
from statewise.emissions.linear.prior import cell_scatter
from statewise.engine import tally
from statewise.priors import Rules


def suited_states(
    emission: Any, encoded: Any, offsets: np.ndarray, groups: np.ndarray, rules: Rules
) -> np.ndarray | None:
    """The emission's state that suits each group of rows; None if what is known of the emission treats them alike."""
    from scipy.optimize import linear_sum_assignment

    known = rules.bounds is not None or rules.prior.emission_settings or rules.prior.towards is not None
    if not known or not isinstance(emission, LinearEmission):
        return None
    model, components = emission.linear(), emission.linear_states(1)
    freedom, states = emission.freedom(model, rules), len(model.slopes) // components
    imagined, centre, limits = freedom.imagined, freedom.scale.centre, freedom.limits
    stated = [imagined.sums, *([] if limits is None else [*limits.means, *limits.variances])]
    if all((each.reshape(states, -1) == each.reshape(states, -1)[0]).all() for each in stated):
        return None
    shares = np.repeat(np.eye(states), components, axis=1) / components
    [(name, sums)] = tally(linear_evidence(model, encoded, rules.anchor["centre"]), offsets, groups, shares).items()
    losses, index = np.empty((states, states)), np.arange(states)
    for shift in range(states):  # each state fits each group once
        own = np.roll(sums, shift * components, axis=0)
        fitted, total = fit.maximise(model, {name: own}, freedom), own + imagined.sums
        if model.is_independent:
            rows, scatter = own[..., 0] + imagined.noise_rows[:, None], cell_scatter(total, fitted.intercepts - centre)
            loss = rows * np.log(fitted.variances) + scatter / fitted.variances
        else:
            weights = fitted.residual_weights(centre)
            loss = noise_loss(
                fitted.matrices, weights @ total @ weights.swapaxes(1, 2), own[:, -1, -1] + imagined.noise_rows
            )
        losses[index - shift, index] = loss.reshape(states, -1).sum(axis=1)
    return np.asarray(linear_sum_assignment(losses)[1])
