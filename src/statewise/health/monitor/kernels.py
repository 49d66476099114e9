"""Row-by-row recursions. Row r belongs to the machine `slots[r]`, whose memory is changed in place."""

import numpy as np

from statewise.engine.compiler import kernel

HELD, STEP, REPEATS, GAP, STREAK = range(5)


@kernel
def follow(
    readings: np.ndarray, slots: np.ndarray, last: np.ndarray, age: np.ndarray, out: np.ndarray, ages: np.ndarray
) -> None:
    """Each sensor's last reading, its step, and the rows since it changed, since it reported and since it did not."""
    for row in range(len(slots)):
        slot = slots[row]
        ages[row] = age[slot]
        age[slot] += 1
        for sensor in range(readings.shape[1]):
            value, own = readings[row, sensor], last[slot, sensor]
            if np.isnan(value):
                own[STEP], own[GAP], own[STREAK] = 0.0, own[GAP] + 1, 0.0
            else:
                own[STEP] = 0.0 if np.isnan(own[HELD]) else value - own[HELD]
                own[REPEATS] = own[REPEATS] + 1 if value == own[HELD] else 0.0
                own[HELD], own[GAP], own[STREAK] = value, 0.0, own[STREAK] + 1
            for field in range(len(own)):
                out[field, row, sensor] = own[field]


@kernel
def delay(values: np.ndarray, slots: np.ndarray, last: np.ndarray, out: np.ndarray) -> None:
    """The row before each."""
    for row in range(len(slots)):
        for column in range(values.shape[1]):
            out[row, column] = last[slots[row], column]
            last[slots[row], column] = values[row, column]


@kernel
def trailing_means(values: np.ndarray, slots: np.ndarray, ages: np.ndarray, rings: np.ndarray, out: np.ndarray) -> None:
    """Add the means of each row's ring. They are summed afresh, so that a wild value leaves no rounding behind."""
    width = rings.shape[1]
    for row in range(len(slots)):
        ring = rings[slots[row]]
        for column in range(values.shape[1]):
            ring[ages[row] % width, column] = values[row, column] / width
        for place in range(width):
            for column in range(values.shape[1]):
                out[row, column] += ring[place, column]


@kernel
def surges(means: np.ndarray, slots: np.ndarray, baselines: np.ndarray, rows: float, out: np.ndarray) -> None:
    """Each mean's distance from its own exponential average over so many rows."""
    for row in range(len(slots)):
        baseline = baselines[slots[row]]
        for column in range(means.shape[1]):
            baseline[column] += (means[row, column] - baseline[column]) / rows
            out[row, column] = abs(means[row, column] - baseline[column])


@kernel
def latch(scores: np.ndarray, slots: np.ndarray, raised: np.ndarray, release: float, held: float) -> None:
    """Keep a score that has passed 1 at `held` or more, until it falls to `release`."""
    for row in range(len(slots)):
        own = raised[slots[row]]
        for column in range(scores.shape[1]):
            own[column] = 1.0 if scores[row, column] > (release if own[column] else 1.0) else 0.0
            if own[column]:
                scores[row, column] = max(scores[row, column], held)


@kernel
def best_path_gains(
    densities: np.ndarray,
    slots: np.ndarray,
    messages: np.ndarray,
    shown: np.ndarray,
    moves: tuple[np.ndarray, np.ndarray, np.ndarray],
    nodes: np.ndarray,
    out: np.ndarray,
) -> None:
    """What each row adds to the log-probability of the best path so far. Moves into junctions are listed first."""
    (sources, targets, weights), states = moves, len(shown)
    for row in range(len(slots)):
        message, best = messages[slots[row]], -np.inf
        nodes[:] = -np.inf
        for state in range(states):
            nodes[state] = message[state] + densities[row, shown[state]]
            best = max(best, nodes[state])
        out[row] = best
        if best == -np.inf:  # the row is impossible, and the next starts from where this one did
            continue
        message[:] = -np.inf
        for move in range(len(sources)):
            target, value = targets[move], nodes[sources[move]] + weights[move]
            if target >= states:
                nodes[target] = max(nodes[target], value)
            else:
                message[target] = max(message[target], value - best)
