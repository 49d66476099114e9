"""Row-by-row recursions. Row r belongs to the machine `slots[r]`, whose memory is changed in place."""

import numpy as np

from statewise.engine.compiler import kernel

HELD, STEP, REPEATS, GAP, STREAK = range(5)
LARGEST_RESIDUAL = 1e6  # deviations; keeps every score finite
_DEGREES = 4.0  # of the filter's Student-t noise, so that one faulty sensor does not outvote the rest
_RESTART = 1e-100  # the chance of a jump to any phase: it takes about 100 phases of misfit to be believed
_NEGLIGIBLE = 1e-4  # a phase's probability
_SATURATION = 1e3  # limits; a wilder value would only make its alarm last longer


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
def filter_states(
    readings: np.ndarray,
    slots: np.ndarray,
    turns: np.ndarray,
    filtered: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    settings: tuple[float, float, float],
    joint: np.ndarray,
    out: np.ndarray,
) -> None:
    """Forward filter over regime and phase; `out` gets each row's means and variances in its likeliest regime.

    `filtered` is (machines, regimes, offsets), and at offset k a row is in the phase k + turns[row]. `means` and `scales`
    are (regimes, phases, sensors). The `settings` are the chances of a new regime and of gaining or losing a phase, and the
    weight of a row's evidence. `joint` is scratch in the shape of one machine's.
    """
    switching, slip, weight = settings
    regimes, phases, _ = means.shape
    for row in range(len(slots)):
        chances, top = filtered[slots[row]], -np.inf
        for offset in range(phases):
            anywhere, phase = 0.0, (offset + turns[row]) % phases
            for regime in range(regimes):
                anywhere += chances[regime, offset] / regimes
            for regime in range(regimes):
                own = chances[regime]
                slipped = own[offset] + slip * (own[offset - 1] + own[(offset + 1) % phases] - 2 * own[offset])
                evidence = weight * _student(readings[row], means[regime, phase], scales[regime, phase])
                joint[regime, offset] = np.log((1 - switching) * slipped + switching * anywhere + _RESTART) + evidence
                top = max(top, joint[regime, offset])
        total, most, best = 0.0, -1.0, 0
        for regime in range(regimes):
            mass = 0.0
            for offset in range(phases):
                chances[regime, offset] = np.exp(joint[regime, offset] - top)
                mass += chances[regime, offset]
            total += mass
            if mass > most:
                most, best = mass, regime
        for regime in range(regimes):
            for offset in range(phases):
                chances[regime, offset] /= total
        _mix(chances[best], _NEGLIGIBLE * most / total, turns[row], means[best], scales[best], out[0, row], out[1, row])


@kernel
def _student(values: np.ndarray, means: np.ndarray, scales: np.ndarray) -> float:
    """The log-density, up to a constant, of the readings that have a scale, each with its own Student-t noise."""
    total, product = 0.0, 1.0  # one logarithm serves many sensors
    for sensor in range(len(values)):
        if scales[sensor] > 0 and not np.isnan(values[sensor]):
            misfit = 1 + min(abs(values[sensor] - means[sensor]) / scales[sensor], LARGEST_RESIDUAL) ** 2 / _DEGREES
            product *= misfit**2 * np.sqrt(misfit) * scales[sensor]  # the power is (degrees + 1) / 2
            if not 1e-100 < product < 1e100:
                total, product = total + np.log(product), 1.0
    return float(-total - np.log(product))


@kernel
def _mix(
    shares: np.ndarray,
    least: float,
    turn: int,
    means: np.ndarray,
    scales: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Add the moments of a mixture of phases to zeros, by West's weighted update."""
    total = 0.0
    for offset in range(len(shares)):
        if shares[offset] >= least:
            total += shares[offset]
            phase, weight = (offset + turn) % len(shares), shares[offset] / total
            for sensor in range(len(mean)):
                step = means[phase, sensor] - mean[sensor]
                mean[sensor] += weight * step
                variance[sensor] += weight * (scales[phase, sensor] ** 2 + (1 - weight) * step**2 - variance[sensor])


@kernel
def smooth(
    values: np.ndarray,
    slots: np.ndarray,
    ages: np.ndarray,
    weights: np.ndarray,
    limits: np.ndarray,
    room: np.ndarray,
    pace: float,
    state: np.ndarray,
) -> None:
    """Replace each column by the exponentially weighted moving average of it less its drift, which holds still at NaN.

    The drift follows at `pace`, within `room`, and only while the average is inside its limit, so a step is never
    absorbed. So that an alarm ends soon after its cause, the average may pass its limit only by as much as the last few
    rows bear out. `state` is (machines, 3, columns): the average, that of the last few rows, and the drift.
    """
    for row in range(len(slots)):
        slow, fast, drift = state[slots[row], 0], state[slots[row], 1], state[slots[row], 2]
        for column in range(values.shape[1]):
            value, limit = values[row, column], limits[column]
            if not np.isnan(value):
                if np.isnan(drift[column]):  # the first value: as far as it could have followed in the rows unseen
                    drift[column] = np.sign(value) * min(abs(value), limit * pace * ages[row]) if ages[row] else 0.0
                drift[column] = min(max(drift[column], room[0, column]), room[1, column])
                value = min(max(value - drift[column], -_SATURATION * limit), _SATURATION * limit)
                fast[column] += (value - fast[column]) / 2
                reach = max(limit, 2 * abs(fast[column]))
                slow[column] = min(max(slow[column] + weights[column] * (value - slow[column]), -reach), reach)
                drift[column] += pace * slow[column] * (abs(slow[column]) < limit)
            values[row, column] = slow[column]


@kernel
def latch(
    scores: np.ndarray, slots: np.ndarray, counts: np.ndarray, on_delay: int, release: float, out: np.ndarray
) -> None:
    """An alarm begins at the `on_delay`th score in a row above 1, and lasts until a score is down to `release`."""
    for row in range(len(slots)):
        slot = slots[row]
        if counts[slot] < on_delay:
            counts[slot] = counts[slot] + 1 if scores[row] > 1 else 0
        elif scores[row] <= release:
            counts[slot] = 0
        out[row] = counts[slot] >= on_delay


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
