"""The loops over rows. Unit u owns the rows from offsets[u] to offsets[u + 1], and its state is in slot slots[u].

The filter is not the engine's, whose results are per row and emission: every one of some 10,000 stages has an emission
of its own, and what is wanted is only the filtered probabilities times the stages' survival curves, at a few rows.
"""

import numpy as np

from statewise.engine.compiler import kernel
from statewise.health.life.chains import Stages

_NEGLIGIBLE = 1e-200  # the filter drops states less likely than this; any sooner and a wrong turn is for good
_IN_THE_RUNNING = 0.02  # the chance of a late start that keeps the question open
_FAINT = 1e-9  # a state less likely than this is left out of the survival curve


@kernel
def filter_stages(
    stages: Stages,
    states: np.ndarray,
    slots: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    wanted: np.ndarray,
    deciding: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
    curves: np.ndarray,
    surprise: np.ndarray,
    used: np.ndarray,
) -> None:
    """Advance the predicted `states`, given survival. At wanted rows, add survival to `curves` and late chains to `used`.

    After a `deciding` row, the late chains are closed unless they are in the running.
    """
    (live, belief), done = scratch, 0
    for unit in range(len(slots)):
        predicted = states[slots[unit]]
        for row in range(offsets[unit], offsets[unit + 1]):
            count, least, total = 0, np.inf, 0.0
            for state in range(len(predicted)):
                if predicted[state] > _NEGLIGIBLE:
                    cost = stages.constants[state]
                    for direction in range(rows.shape[1]):
                        error = rows[row, direction] - stages.means[state, direction]
                        cost += error * error * stages.precisions[state, direction]
                    live[count], belief[count] = state, 0.0 if np.isnan(cost) else cost
                    least = min(least, belief[count])
                    count += 1
            for index in range(count):
                belief[index] = predicted[live[index]] * np.exp(least - belief[index])
                total += belief[index]
            surprise[row], scale = least - np.log(total), 1 / total
            for state in range(len(predicted)):
                predicted[state] = 0.0
            for index in range(count):
                state, chance = live[index], belief[index] * scale
                predicted[state] += chance * (1 - stages.leave[state])
                if stages.onward[state] > 0:
                    predicted[state + 1] += chance * stages.onward[state]
                if wanted[row] and stages.skipped[state] > 0:
                    used[done] += chance
                if wanted[row] and chance > _FAINT:
                    for point in range(curves.shape[1]):
                        curves[done, point] += chance * stages.survival[state, point]
            done += wanted[row]
            if deciding[row]:
                late = 0.0
                for state in range(len(predicted)):
                    late += predicted[state] * (stages.skipped[state] > 0)
                for state in range(len(predicted) if late < _IN_THE_RUNNING else 0):
                    predicted[state] *= stages.skipped[state] == 0


@kernel
def decayed_sums(
    sums: np.ndarray,
    slots: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    wanted: np.ndarray,
    decays: np.ndarray,
    out: np.ndarray,
) -> None:
    """Carry on (slots, decays, columns) `sums`, which shrink by their decay at each row, and report the wanted ones."""
    done = 0
    for unit in range(len(slots)):
        own = sums[slots[unit]]
        for row in range(offsets[unit], offsets[unit + 1]):
            for span in range(len(decays)):
                for column in range(rows.shape[1]):
                    own[span, column] = decays[span] * own[span, column] + rows[row, column]
                    if wanted[row]:
                        out[done, span, column] = own[span, column]
            done += wanted[row]


@kernel
def interpolate_rows(at: np.ndarray, knots: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """`np.interp` for each row, where `at` rises along it."""
    last = knots.shape[1] - 1
    for row in range(len(out)):
        low = 0
        for place in range(at.shape[1]):
            while low < last and knots[row, low + 1] <= at[row, place]:
                low += 1
            out[row, place] = values[row, low]
            if low < last and at[row, place] > knots[row, low]:
                part = (at[row, place] - knots[row, low]) / (knots[row, low + 1] - knots[row, low])
                out[row, place] += part * (values[row, low + 1] - values[row, low])
