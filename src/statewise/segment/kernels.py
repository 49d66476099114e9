"""The compiled loops of the search for regimes.

Its chains weigh every switch alike, so a step costs as much as there are states, not their square. It decodes thousands
of short series, on which the engine's set-up would be most of the work, and the engine takes longer to compile.
"""

import numpy as np

from statewise.engine.compiler import kernel


@kernel
def pool_filters(
    x: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
    ramps: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each filter's output through each of its ramps, averaged over each hop; NaN where a hop has no output.

    `x` is (columns, rows in a hop, hops), so that every loop runs along the hops. `taps` is (filters, taps, 2): a column
    and a row offset. `ramps` is (filters, ramps, 2): the outputs that give 0 and 1. `out` is (filters, ramps, hops).
    """
    hop, hops = x.shape[1], out.shape[2]
    output, counts, zero, one = scratch[0], scratch[1], np.float32(0), np.float32(1)
    for each in range(len(taps)):
        for step in range(hops):
            counts[step] = zero
        for ramp in range(ramps.shape[1]):
            for step in range(hops):
                out[each, ramp, step] = zero
        for phase in range(hop):
            for step in range(hops):
                output[step] = zero
            for tap in range(taps.shape[1]):
                weight = weights[each, tap]
                if weight != 0:
                    row = phase + taps[each, tap, 1]
                    source = x[taps[each, tap, 0], row % hop, row // hop :]
                    for step in range(hops):
                        output[step] += weight * source[step]
            for step in range(hops):
                counts[step] += np.float32(output[step] == output[step])
            for ramp in range(ramps.shape[1]):
                low, total = ramps[each, ramp, 0], out[each, ramp]
                slope = one / (ramps[each, ramp, 1] - low)
                for step in range(hops):
                    share = (output[step] - low) * slope
                    share = share if share > zero else zero  # also for NaN
                    total[step] += min(share, one)
        for ramp in range(ramps.shape[1]):
            total = out[each, ramp]
            for step in range(hops):
                total[step] /= counts[step]


@kernel
def sticky_viterbi(costs: np.ndarray, switch: float, leaders: np.ndarray, path: np.ndarray) -> float:
    """The cheapest path when every switch costs the same, and its cost. `costs` (steps, states) is overwritten."""
    steps, states = costs.shape
    entry = np.inf
    for step in range(steps):
        leader, least = 0, np.inf
        for state in range(states):
            cost = costs[step, state]
            if step:
                cost += min(costs[step - 1, state], entry)
            costs[step, state] = cost
            if cost < least:
                leader, least = state, cost
        leaders[step], entry = leader, least + switch
    path[steps - 1] = leaders[steps - 1]
    for step in range(steps - 2, -1, -1):
        later, leader = path[step + 1], leaders[step]
        path[step] = later if costs[step, later] <= costs[step, leader] + switch else leader
    return costs[steps - 1, path[steps - 1]]  # type: ignore[no-any-return]


@kernel
def sticky_forward_backward(rows: np.ndarray, switch: float) -> None:
    """Turn densities (steps, states) into smoothed probabilities, when a switch weighs `switch` and a stay 1."""
    steps, states = rows.shape
    for step in range(steps):
        total = 0.0
        for state in range(states):
            if step:
                rows[step, state] *= switch + (1 - switch) * rows[step - 1, state]
            total += rows[step, state]
        for state in range(states):
            rows[step, state] /= total
    for step in range(steps - 2, -1, -1):
        switched = 0.0
        for state in range(states):
            switched += switch * rows[step + 1, state] / (switch + (1 - switch) * rows[step, state])
        for state in range(states):
            kept = (1 - switch) * rows[step, state]
            rows[step, state] = min(rows[step, state] * switched + rows[step + 1, state] * kept / (switch + kept), 1.0)


@kernel
def sum_by_state(y: np.ndarray, path: np.ndarray, sums: np.ndarray) -> None:
    """Add each row of `y` to the row of `sums` that `path` names."""
    for step in range(len(y)):
        row, total = y[step], sums[path[step]]
        for column in range(len(row)):
            total[column] += row[column]


@kernel
def haar(y: np.ndarray, spans: np.ndarray, sums: np.ndarray, out: np.ndarray, column: int) -> None:
    """For each span (first step, block), the sum of `y` over the next block less that over the first, from `column` on."""
    for step in range(len(y)):
        for place in range(y.shape[1]):
            sums[step + 1, place] = sums[step, place] + y[step, place]
    for span in range(len(spans)):
        start, block = spans[span, 0], spans[span, 1]
        first, middle, last, row = sums[start], sums[start + block], sums[start + 2 * block], out[span, column:]
        for place in range(len(first)):
            row[place] = last[place] - 2 * middle[place] + first[place]


@kernel
def place_boundaries(
    scores: np.ndarray, zones: np.ndarray, scratch: np.ndarray, path: np.ndarray, probabilities: np.ndarray
) -> None:
    """Move each boundary to its likeliest row, given that its zone holds exactly one (the CUSUM estimate).

    `zones` is (boundaries, 3): the first row, the boundary so far, and the end. The two states' joint probability in each
    row is shared anew by the boundary's posterior, unless `probabilities` is empty.
    """
    for zone in zones:
        first, best, end = zone[0], zone[1], zone[2]
        before, after = path[best - 1], path[best]
        scratch[0] = 0.0
        for row in range(first, end):
            scratch[row - first + 1] = scratch[row - first] + scores[row, before] - scores[row, after]
        for row in range(first, end + 1):
            if scratch[row - first] > scratch[best - first]:
                best = row
        peak, total = scratch[best - first], 0.0
        for row in range(first, end + 1):
            total += np.exp(scratch[row - first] - peak)
            scratch[row - first] = total
        for row in range(first, end):
            path[row] = before if row < best else after
            if len(probabilities):
                both, passed = probabilities[row, before] + probabilities[row, after], scratch[row - first] / total
                probabilities[row, before], probabilities[row, after] = both * (1 - passed), both * passed
