"""Runs a sampler's chains side by side."""

import threading
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from statewise.engine.threads import map_in_threads, single_threaded_blas
from statewise.learn.problem import Progress
from statewise.validation import Seed, generator, whole_number

Result = TypeVar("Result")

_FEWEST_DRAWS = 4  # R-hat needs two halves that can each vary


class Schedule:
    """How many chains make how many sweeps. Each has its own random numbers, so threads do not change the result."""

    def __init__(self, draws: int, warmup: int | None, chains: int, random_state: Seed, progress: Progress | None):
        self.draws, self.chains = whole_number("draws", draws, _FEWEST_DRAWS), whole_number("chains", chains, 1)
        self.warmup = self.draws // 2 if warmup is None else whole_number("warmup", warmup, 0)
        self._rng, self._progress, self._done, self._lock = generator(random_state), progress, 0, threading.Lock()

    def run(self, chain: Callable[[int, np.random.Generator], Result], n_jobs: int | None) -> list[Result]:
        """What `chain` returns for each chain's number and generator."""
        generators = self._rng.spawn(self.chains)
        with single_threaded_blas():
            return map_in_threads(lambda index: chain(index, generators[index]), range(self.chains), n_jobs)

    def report_sweep(self) -> None:
        """Report one more sweep."""
        if self._progress is not None:
            with self._lock:
                self._done += 1
                self._progress("sampling", self._done, self.chains * (self.warmup + self.draws))
