"""The Baum-Welch algorithm: expectation-maximisation (EM) over any source of expected statistics."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Protocol

from statewise.engine import Expectation
from statewise.learn.batch import Parameters
from statewise.priors import Rules

CONVERGED, CAPPED, LABELLED = "converged", "max_iter reached", "every row is labelled"
_LOOSENS_FROM, _LOOSEST = 10_000, 100  # the rows above which `tol` grows, and the largest factor
_REACH = 20  # times its last gain; EM's gains shrink, so a run seldom climbs further


class Source(Protocol):
    """Data in memory, on disk or on a cluster."""

    rows: int

    def e_step(self, parameters: Parameters, rules: Rules) -> Expectation:
        """One E-step over all of it."""


@dataclass(frozen=True)
class Stopping:
    """A run ends when `patience` steps in a row each gain less than `tol` nats a row, or after `max_iter` steps."""

    max_iter: int
    tol: float = 0.0
    patience: int = 1
    loosens: bool = False  # whether `tol` grows with the rows: on large data the last steps cost much and change little
    rival: float = -math.inf  # an objective to beat: the run is given up once that is out of reach

    def is_met(self, history: list[float], rows: int) -> bool:
        """Whether the run has converged."""
        gains = [later - earlier for earlier, later in pairwise(history[-self.patience - 1 :])]
        tol = self.tol * (min(max(rows / _LOOSENS_FROM, 1), _LOOSEST) if self.loosens else 1)
        if gains and self.rival - history[-1] > _REACH * max(gains[-1], 0):
            return True
        return tol > 0 and len(gains) == self.patience and max(gains) < tol * rows


@dataclass
class Run:
    """An EM run so far. `history` has the objective that each step found before it updated the parameters."""

    parameters: Parameters
    history: list[float] = field(default_factory=list)
    reason: str = CAPPED
    expected: Expectation | None = None  # of the last step


def run_em(
    source: Source, run: Run, rules: Rules, stopping: Stopping, watch: Callable[[Run], None] | None = None
) -> Run:
    """Continue `run` in place until `stopping` ends it. `watch` is called after each step."""
    while len(run.history) < stopping.max_iter and not stopping.is_met(run.history, source.rows):
        run.expected = source.e_step(run.parameters, rules)
        run.history.append(float(run.expected.scores.sum()) + run.parameters.log_prior(rules))
        run.parameters = run.parameters.updated(run.expected, rules)
        if watch is not None:
            watch(run)
    run.reason = CONVERGED if stopping.is_met(run.history, source.rows) else CAPPED
    return run
