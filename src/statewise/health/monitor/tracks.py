"""Readings carried over gaps, with their steps and runs, for the rows of any machines."""

from typing import NamedTuple

import numpy as np

from statewise.health.monitor import kernels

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

    def before(self, values: np.ndarray, last: np.ndarray | None = None) -> np.ndarray:
        """The row before each; at the start of a machine, its row of `last`, or NaN."""
        out = np.empty(values.shape)
        last = np.full((self.slots.max() + 1, values.shape[1]), np.nan) if last is None else last
        kernels.delay(np.ascontiguousarray(values), self.slots, last, out)
        return out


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


def track_whole(readings: np.ndarray, slots: np.ndarray) -> Tracks:
    """Follow sequences from their first rows."""
    machines = int(slots.max()) + 1
    return track(readings, slots, unseen(machines, readings.shape[1]), np.zeros(machines, np.int64))
