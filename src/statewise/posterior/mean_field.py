"""Mean-field variational Bayes (Beal, 2003): Baum-Welch's E-step, run on expected log-probabilities.

The posterior of the parameters is the prior plus an E-step's counts and statistics, so an `Expectation` stands for it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from statewise.emissions import HasConjugate
from statewise.engine import Expectation, Graph
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters, as_expectation, flattened
from statewise.learn.baum_welch import Stopping
from statewise.learn.problem import Problem
from statewise.learn.sample import cut_blocks, take_blocks
from statewise.learn.states import EMPTY_ROWS
from statewise.priors.dirichlet import dirichlet_divergence, geometric_means

_TRIAL_STEPS = 15  # in which the other states must make up for one that was emptied
_FORGETTING = 0.6  # stochastic step t has the size (t + 2)^-0.6; convergence needs an exponent above 0.5, and at most 1
_BLOCK_ROWS, _BLOCK_PER_LAG = 200, 20  # long enough that a block's first rows matter little


class Fit(NamedTuple):
    """A posterior, and the bounds that led to it."""

    expected: Expectation
    history: list[float]


def occupancy(expected: Expectation) -> np.ndarray:
    """Each state's expected rows."""
    return np.asarray(expected.counts["start"] + expected.counts["moves"].sum(axis=0))


class Ascent:
    """Raises the evidence lower bound of a problem with a first-order chain and a conjugate emission."""

    def __init__(self, problem: Problem, stopping: Stopping) -> None:
        (chain, emission), rules = problem.neutral, problem.rules
        if not isinstance(emission, HasConjugate):
            raise InputError(f"variational Bayes cannot learn {type(emission).__name__} states")
        self.problem, self.stopping, self.conjugate = problem, stopping, emission.conjugate(rules)
        # One count shared among the states favours using few of them.
        given, share = replace(rules, prior=replace(rules.prior, weak=False)), 1 / len(rules.states)
        self.priors = {
            "start": chain.prior_start_counts(given) + share * chain.can_start,
            "moves": chain.prior_transition_counts(given) + share * chain.can_move,
        }

    def _shapes(self, expected: Expectation) -> list[np.ndarray]:
        return [prior + expected.counts[name] for name, prior in self.priors.items()]

    def means(self, expected: Expectation) -> Parameters:
        """The posterior means."""
        start, moves = (shape / shape.sum(axis=-1, keepdims=True) for shape in self._shapes(expected))
        chain = replace(self.problem.neutral.chain, start=start, transitions=moves)
        return Parameters(chain, self.conjugate.mean_field(expected.statistics).mean)

    def step(self, batch: Batch, expected: Expectation, is_cut: bool = False) -> tuple[Expectation, float]:
        """The E-step under a posterior, and its divergence from the prior. Rows that `is_cut` begin mid-sequence."""
        shapes, emission = self._shapes(expected), self.conjugate.mean_field(expected.statistics)
        start, moves = map(geometric_means, shapes)
        if is_cut:
            start = occupancy(expected) / occupancy(expected).sum()
        divergence = emission.divergence + sum(map(dirichlet_divergence, shapes, self.priors.values()))
        return batch.inference.e_step(Graph(start, moves), emission.bind(batch.encoded)), divergence

    def climb(self, batch: Batch, expected: Expectation, stopping: Stopping | None = None, goal: float = np.inf) -> Fit:
        """Batch steps, until the bound settles or passes `goal`."""
        stopping, history = stopping or self.stopping, list[float]()
        while len(history) < stopping.max_iter and not stopping.is_met(history, batch.rows):
            expected, divergence = self.step(batch, expected)
            history.append(float(expected.scores.sum()) - divergence)
            if history[-1] > goal:
                break
        return Fit(expected, history)

    def pruned(self, batch: Batch, fit: Fit) -> Fit:
        """Try emptying each state, smallest first, and keep what raises the bound. Steps alone can leave duplicates."""
        trial, states = replace(self.stopping, max_iter=_TRIAL_STEPS), len(self.priors["start"])
        while True:
            before = fit
            for done, state in enumerate(np.argsort(occupancy(fit.expected)), 1):
                used = occupancy(fit.expected) >= EMPTY_ROWS
                if used[state] and used.sum() > 1:
                    rival = self.climb(batch, self._without(fit.expected, state), trial, fit.history[-1])
                    if rival.history[-1] > fit.history[-1] and occupancy(rival.expected)[state] < EMPTY_ROWS:
                        fit = Fit(rival.expected, fit.history + rival.history[-1:])
                self._report("emptying states", done, states)
            if fit is before:
                return fit
            settled = self.climb(batch, fit.expected)
            fit = Fit(settled.expected, fit.history + settled.history)

    def _without(self, expected: Expectation, state: int) -> Expectation:
        kept = np.arange(self.conjugate.states) != state
        counts = {"start": expected.counts["start"] * kept, "moves": expected.counts["moves"] * np.outer(kept, kept)}
        return Expectation(expected.scores, counts, self.conjugate.without(expected.statistics, state))

    def stochastic(self, expected: Expectation, seen: int, batch_rows: int, rng: np.random.Generator) -> Fit:
        """Natural-gradient steps on random blocks (Hoffman and others, 2013), from a posterior after `seen` rows.

        The last step reads all the rows, so that its bound is exact.
        """
        whole, lags = self.problem.batch, self.conjugate.emission.history
        begins, lengths = cut_blocks(whole.data, max(_BLOCK_ROWS, _BLOCK_PER_LAG * lags))
        is_cut, blocks = len(begins) > len(whole.data), len(begins)
        count = int(np.clip(round(batch_rows / lengths.mean()), 1, blocks))
        scale = blocks / count * np.maximum(whole.data.lengths - lags, 0).sum() / np.maximum(lengths - lags, 0).sum()
        sums, history = {name: value * whole.rows / seen for name, value in flattened(expected).items()}, []
        for done in range(self.stopping.max_iter):
            chosen = rng.choice(blocks, count, replace=False)
            rows = take_blocks(whole.data, None, begins[chosen], lengths[chosen])[0]
            batch = Batch(rows, self.problem.neutral, None, whole.n_jobs)
            found, divergence = self.step(batch, as_expectation(sums), is_cut)
            if is_cut:  # only so many blocks really start a sequence
                found.counts["start"][:] *= len(whole.data) / blocks
            size = (done + 2) ** -_FORGETTING
            sums = {name: (1 - size) * sums[name] + size * scale * value for name, value in flattened(found).items()}
            history.append(float(scale * found.scores.sum()) - divergence)
            self._report("fitting", done + 1, self.stopping.max_iter)
        last = self.climb(whole, as_expectation(sums), Stopping(1))
        return Fit(last.expected, history + last.history)

    def _report(self, stage: str, done: int, total: int) -> None:
        if self.problem.config.progress is not None:
            self.problem.config.progress(stage, done, total)
