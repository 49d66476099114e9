"""The forward, backward and Viterbi recursions for a full transition matrix.

Shared arguments: `spans` is (steps, own, total). Group g takes the steps from steps[g] to steps[g + 1]; in each lane the
first own[g] of them count, and those up to total[g] are look-ahead. `message[g]` holds the log of the predicted
probabilities at the group's first step, and on return after its last; `exits[g]`, unless empty, after its last own step.

With `across`, the lanes hold the states of one chunk instead: WIDTH of them count as one, the last being padded with
impossible ones, and the matrix is as `multiply_across` takes it.
"""

from typing import Any

import numpy as np

from statewise.engine.compiler import inline, kernel
from statewise.engine.kernels import lanes
from statewise.engine.kernels.functions import LN2, exp, log, split
from statewise.engine.kernels.lanes import any_lane, filled_like, load, maximum, minimum, store, where
from statewise.engine.kernels.products import multiply, multiply_across, multiply_max
from statewise.engine.kernels.transpose import pick_rows

_FEW_STATES = 4  # up to here, choosing among the rows of a matrix is quicker than fetching one for each lane


@inline
def _advance(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray, across: bool) -> None:
    if across:
        multiply_across(matrix, vector, out, False)
    else:
        multiply(matrix, vector, out)


@kernel
def forward(
    block: np.ndarray,
    spans: Any,
    into: np.ndarray,
    message: np.ndarray,
    exits: np.ndarray,
    scores: np.ndarray,
    row_scores: np.ndarray,
    predicted: np.ndarray,
    in_logs: bool,
    across: bool,
) -> None:
    """Turn densities or their logs into filtered probabilities in place, in scaled arithmetic, and add to `scores`.

    predicted[t] is for the step after t; with a single row it is scratch. `row_scores` is filled unless empty.
    """
    steps, own, _ = spans
    states, keep = block.shape[1], int(len(predicted) > 1)
    for group in range(len(own)):
        begin, end, length = steps[group], steps[group + 1], load(own, (group,))
        product, peaks, powers = filled_like(length, 1.0), filled_like(length, 0.0), filled_like(length, 0.0)
        prior = predicted[begin * keep]
        for k in range(states):  # in logs, so that the peak is over the states that are possible
            first = load(block, (begin, k))
            store(block, (begin, k), (first if in_logs else log(first)) + load(message, (group, k)))
            store(prior, (k,), 1.0)
        for t in range(begin, end):
            row = block[t]
            peak = total = filled_like(length, 0.0)
            if in_logs or t == begin:
                peak = filled_like(length, -np.inf)
                for k in range(states):
                    peak = maximum(load(row, (k,)), peak)
                peak = filled_like(peak, lanes.max_lanes(peak)) if across else peak
            for k in range(states):
                joint = load(prior, (k,)) * (exp(load(row, (k,)) - peak) if in_logs or t == begin else load(row, (k,)))
                store(row, (k,), joint)
                total += joint
            total = filled_like(total, lanes.sum_lanes(total)) if across else total
            scale = where(total > 0.0, 1.0 / total, 0.0)
            for k in range(states):
                store(row, (k,), load(row, (k,)) * scale)
            prior = predicted[t * keep]
            _advance(into, row, prior, across)

            counts = length > t - begin
            product, power = split(where(counts, product * total, product))
            powers += power
            peaks += where(counts, peak, 0.0)
            if len(row_scores):
                store(row_scores, (t,), peak + log(total))
            if len(exits) and (t == end - 1 or any_lane(length == t - begin + 1)):
                for k in range(states):
                    value = log(load(prior, (k,)))
                    store(message, (group, k), value)
                    store(exits, (group, k), where(length == t - begin + 1, value, load(exits, (group, k))))
        store(scores, (group,), load(scores, (group,)) + (peaks + powers * LN2 + log(product)))


@kernel
def backward(
    filtered: np.ndarray,
    predicted: np.ndarray,
    spans: Any,
    transitions: np.ndarray,
    later: np.ndarray,
    passed: np.ndarray,
    weights: np.ndarray,
    pulled: np.ndarray,
    across: bool,
) -> None:
    """Run backward from `later`, the smoothed probabilities after the last step, and leave those of the first there.

    `weights` gets the smoothed probabilities of own steps, and `passed`, unless empty, those of the step after them.
    `predicted` becomes the ratio that, times filtered and transitions, gives the probability of each transition.
    """
    steps, own, total = spans
    states = filtered.shape[1]
    for group in range(len(own)):
        length, last, smoothed = load(own, (group,)), load(total, (group,)) - 1.0, later[group]
        for t in range(steps[group + 1] - 1, steps[group] - 1, -1):
            step = t - steps[group]
            counts, ending = length > step, where(last == step, 1.0, 0.0)
            for k in range(states):
                prior = load(predicted, (t, k))
                ratio = where(prior > 0.0, load(smoothed, (k,)) / prior, 0.0)
                store(smoothed, (k,), ratio)
                store(predicted, (t, k), where(counts, ratio, 0.0))
            _advance(transitions, smoothed, pulled, across)
            for k in range(states):
                value = minimum(load(filtered, (t, k)) * (load(pulled, (k,)) + ending), 1.0)
                store(smoothed, (k,), value)
                store(weights, (t, k), where(counts, value, 0.0))
            if len(passed) and any_lane(length == step):
                for k in range(states):
                    store(passed, (group, k), where(length == step, load(smoothed, (k,)), load(passed, (group, k))))


@kernel
def viterbi(
    block: np.ndarray,
    spans: Any,
    log_into: np.ndarray,
    message: np.ndarray,
    exits: np.ndarray,
    scores: np.ndarray,
    across: bool,
) -> None:
    """Turn log-densities into each state's best score, less the step's best, in place, and add to `scores`."""
    steps, own, _ = spans
    states = block.shape[1]
    for group in range(len(own)):
        length, prior = load(own, (group,)), message[group]
        peaks = filled_like(length, 0.0)
        for t in range(steps[group], steps[group + 1]):
            row, step = block[t], t - steps[group]
            peak = filled_like(length, -np.inf)
            for k in range(states):
                value = load(row, (k,)) + load(prior, (k,))
                store(row, (k,), value)
                peak = maximum(value, peak)
            peak = filled_like(peak, lanes.max_lanes(peak)) if across else peak
            peaks += where(length > step, peak, 0.0)
            for k in range(states):
                store(row, (k,), load(row, (k,)) - peak)
            if across:
                multiply_across(log_into, row, prior, True)
            else:
                multiply_max(log_into, row, prior)
            if len(exits) and any_lane(length == step + 1):
                for k in range(states):
                    store(exits, (group, k), where(length == step + 1, load(prior, (k,)), load(exits, (group, k))))
        store(scores, (group,), load(scores, (group,)) + peaks)


@kernel
def backtrack(
    block: np.ndarray,
    spans: Any,
    into: np.ndarray,
    uniforms: np.ndarray,
    later: np.ndarray,
    path: np.ndarray,
    column: np.ndarray,
) -> None:
    """Backtrack from `later`, the state after the last step, and leave the first step's state there.

    With `uniforms`, draw from filtered probabilities; without, take the best of Viterbi scores, with `into` in logs.
    `into` is flat. `later` is (groups, lanes) even for scalars.
    """
    steps, _, total = spans
    states = block.shape[1]
    for group in range(len(total)):
        last, following = load(total, (group,)) - 1.0, later[group]
        for t in range(steps[group + 1] - 1, steps[group] - 1, -1):
            if states > _FEW_STATES or path.ndim == 1:
                pick_rows(into, following, 0, column)
            else:
                for k in range(states):
                    weight = filled_like(last, into[k])
                    for j in range(1, states):
                        weight = where(load(later, (group,)) == j, load(into, (j * states + k,)), weight)
                    store(column, (k,), weight)
            continues = last > t - steps[group]
            state, best = filled_like(last, 0.0), filled_like(last, 0.0 if len(uniforms) else -np.inf)
            if len(uniforms):
                for k in range(states):
                    best += load(block, (t, k)) * where(continues, load(column, (k,)), 1.0)
                    store(column, (k,), best)
                threshold = best * load(uniforms, (t,))
                for k in range(states - 1):
                    state += where(load(column, (k,)) > threshold, 0.0, 1.0)
            else:
                for k in range(states):
                    value = load(block, (t, k)) + where(continues, load(column, (k,)), 0.0)
                    state, best = where(value > best, k, state), maximum(value, best)
            store(path, (t,), state)
            if path.ndim == 1:
                following[0] = state
            else:
                store(later, (group,), state)
