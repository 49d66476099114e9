"""A health tool that would run out of memory says so first, and one that would not is let through."""

import tracemalloc

import numpy as np
import pytest

import statewise as sw
from statewise import limits


def readings(rows, columns):
    return np.random.default_rng(0).normal(size=(rows, columns))


def lives(units, rows, columns):
    wear = np.linspace(0, 3, rows)[:, None]
    return [unit + wear for unit in np.split(readings(units * rows, columns), units)]


JOBS = {
    "monitor": lambda: sw.Monitor().fit(readings(60_000, 8)),
    "accept": lambda: sw.Monitor().fit(readings(500, 8)).accept(readings(60_000, 8) + 20),
    "short lives": lambda: sw.Prognoser().fit(lives(500, 12, 5)),
    "long lives": lambda: sw.Prognoser().fit(lives(8, 20_000, 10)),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_the_memory_asked_for_is_near_the_peak(job, monkeypatch):
    job()  # compiles
    tracemalloc.start()
    try:
        job()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    monkeypatch.setattr(limits, "_free_memory", lambda: 3 * peak)
    job()
    monkeypatch.setattr(limits, "_free_memory", lambda: 0.9 * peak)
    with pytest.raises(sw.InputError, match=r"learning from .* GB of memory"):
        job()
