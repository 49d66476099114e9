"""Readings carried over gaps, and trailing windows, for the rows of any machines."""

from typing import NamedTuple

import numpy as np

from statewise.health.monitor import kernels

WINDOW = 20  # rows: averages noise down 4.5 times, yet leaves a few hundred rows enough windows to calibrate
VARIANCE_FLOOR = 1e-6  # of a standardised column; keeps exactly related sensors invertible
_LARGEST = np.finfo(float).max / 2  # so that every step is a number


class Tracks(NamedTuple):
    """(rows, sensors) each, then (rows,) each."""

    held: np.ndarray  # the last reading; NaN before the first
    steps: np.ndarray
    repeats: np.ndarray  # readings since the value changed
    gap: np.ndarray  # rows since the last reading
    streak: np.ndarray  # readings since the last gap
    slots: np.ndarray
    ages: np.ndarray  # rows that the machine has run since its healthy data

    def means(self, values: np.ndarray, rings: np.ndarray) -> np.ndarray:
        """The mean of each row's trailing window, which is as long as the rings."""
        out = np.zeros(values.shape)
        kernels.trailing_means(np.ascontiguousarray(values), self.slots, self.ages, rings, out)
        return out

    def before(self, values: np.ndarray, last: np.ndarray | None = None) -> np.ndarray:
        """The row before each; at the start of a machine, its row of `last`, or NaN."""
        out = np.empty(values.shape)
        last = np.full((self.slots.max() + 1, values.shape[1]), np.nan) if last is None else last
        kernels.delay(np.ascontiguousarray(values), self.slots, last, out)
        return out

    def whole_windows(self, values: np.ndarray) -> np.ndarray:
        """For sequences that were tracked from their start, the means of the windows that are complete."""
        rings = np.zeros((self.slots.max() + 1, WINDOW, values.shape[1]))
        return np.asarray(self.means(values, rings)[self.ages >= WINDOW - 1])


def unseen(machines: int, sensors: int) -> np.ndarray:
    """What `track` remembers of machines that have not reported."""
    last = np.zeros((machines, sensors, kernels.STREAK + 1))
    last[:, :, kernels.HELD] = np.nan
    return last


def track(readings: np.ndarray, slots: np.ndarray, last: np.ndarray, age: np.ndarray) -> Tracks:
    """Follow new rows, and move `last` and `age` past them."""
    out, ages = np.empty((last.shape[2], *readings.shape)), np.empty(len(slots), np.int64)
    kernels.follow(np.ascontiguousarray(readings.clip(-_LARGEST, _LARGEST)), slots, last, age, out, ages)
    return Tracks._make([*out, slots, ages])


def precision_of(values: np.ndarray) -> np.ndarray:
    """The inverse of the mean outer product of standardised rows."""
    return np.linalg.inv(values.T @ values / len(values) + VARIANCE_FLOOR * np.eye(values.shape[1]))
