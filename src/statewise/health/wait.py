"""The first-passage time of a Markov chain: the exact wait until a stage of wear is reached."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import shortest_path

from statewise.errors import InputError
from statewise.health.given import checked_chance
from statewise.limits import check_memory
from statewise.validation import whole_number

_DOUBLINGS = 53  # a wait beyond 2^53 rows cannot be counted in a float, and is taken as endless
_ROUNDING = 1e-12  # by which a chance may fall short of a level that it meets exactly


@dataclass(frozen=True, eq=False)
class Wait:
    """The exact distribution of the rows until a stage is first reached, from each of several starting points.

    The wait is 0 for a unit that is in the stage already, and infinite for one that never reaches it.
    """

    starts: np.ndarray  # (n, stages) probabilities
    transitions: np.ndarray
    stage: int

    @cached_property
    def _elsewhere(self) -> np.ndarray:
        return np.asarray(np.delete(self.starts, self.stage, axis=1))

    @cached_property
    def _transient(self) -> np.ndarray:
        """The transitions among the other stages."""
        return np.asarray(np.delete(np.delete(self.transitions, self.stage, axis=0), self.stage, axis=1))

    @cached_property
    def _arrivals(self) -> np.ndarray:
        return np.asarray(np.delete(self.transitions[:, self.stage], self.stage))

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        leads_to = np.isfinite(shortest_path((self._transient > 0).astype(float), unweighted=True))
        is_sure = ~(leads_to @ ~(leads_to @ (self._arrivals > 0)))  # it leads to no stage that is a dead end
        system = np.eye(is_sure.sum()) - self._transient[np.ix_(is_sure, is_sure)]
        means = np.linalg.solve(system, np.ones(len(system)))
        squares = np.linalg.solve(system, 2 * means - 1)
        endless, starts = self._elsewhere[:, ~is_sure].any(axis=1), self._elsewhere[:, is_sure]
        mean = starts @ means
        return np.where(endless, np.inf, mean), np.where(endless, np.inf, np.maximum(starts @ squares - mean**2, 0))

    @property
    def mean(self) -> np.ndarray:
        """The expected wait."""
        return self._moments[0]

    @property
    def variance(self) -> np.ndarray:
        """The variance of the wait."""
        return self._moments[1]

    def probabilities(self, rows: int) -> np.ndarray:
        """The chance of each wait from 0 to `rows`, as (n, rows + 1)."""
        check_memory(16 * whole_number("rows", rows, 0) * sum(self.starts.shape), f"the chances of {rows:,} waits")
        arrivals, power = self._arrivals[:, None], self._transient
        while arrivals.shape[1] < rows:
            arrivals, power = np.hstack([arrivals, power @ arrivals]), power @ power
        return np.column_stack([self.starts[:, self.stage], self._elsewhere @ arrivals[:, :rows]])

    def chance_within(self, rows: int) -> np.ndarray:
        """The chance that the wait is at most `rows`."""
        held = self.transitions.copy()
        held[self.stage] = np.eye(len(held))[self.stage]
        return np.asarray(self.starts @ np.linalg.matrix_power(held, whole_number("rows", rows, 0))[:, self.stage])

    def quantile(self, level: float) -> np.ndarray:
        """The shortest wait that has at least this chance of being enough."""
        allowed = 1 - checked_chance("level", level) + _ROUNDING  # the chance of still waiting
        powers = [self._transient]
        while len(powers) < _DOUBLINGS and powers[-1].sum(axis=1).max() > allowed:
            powers.append(powers[-1] @ powers[-1])
        waiting, rows = self._elsewhere, np.zeros(len(self.starts))
        for exponent in reversed(range(len(powers))):
            later = waiting @ powers[exponent]
            too_soon = later.sum(axis=1) > allowed
            waiting, rows = np.where(too_soon[:, None], later, waiting), rows + too_soon * 2.0**exponent
        rows += waiting.sum(axis=1) > allowed
        return np.where(rows >= 2.0**_DOUBLINGS, np.inf, rows)

    def given_not_yet(self) -> "Wait":
        """The wait of units that are known not to be in the stage."""
        rest = self._elsewhere.sum(axis=1, keepdims=True)
        if not rest.all():
            raise InputError(f"unit or row {rest.argmin()} is certain to be in that stage")
        return Wait(np.insert(self._elsewhere / rest, self.stage, 0, axis=1), self.transitions, self.stage)
