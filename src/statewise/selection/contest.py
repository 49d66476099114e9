"""Candidate models, each fitted quickly and scored on the same rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from statewise.chain.build import shown_columns
from statewise.data import Sequences
from statewise.emissions import Emission
from statewise.engine import Labels
from statewise.errors import InputError
from statewise.hmm.fitting import Training
from statewise.learn.batch import Batch, Parameters
from statewise.learn.em import Stopping
from statewise.learn.problem import FitConfig, Problem, build_problem
from statewise.learn.sample import SAMPLE_ROWS, cut_blocks, sample_blocks, take_blocks
from statewise.learn.search import Outcome, solve
from statewise.selection.lags import MOST_LAGS

Solver = Callable[[Problem, np.random.Generator, list[Parameters]], Outcome]

CRITERIA = ("bic", "aic", "icl", "held-out")
_QUICK = Stopping(30, 1e-4)
_FOLDS = 4  # sequences or blocks are dealt to so many, and each is held out in turn
_BLOCKS = 48  # a regime that lasts a twentieth of the rows then falls in several folds
_SHORTEST_BLOCK, _BLOCK_PER_LAG = 20, 8  # rows; a block's first rows say little of the chain, or go to the lags


class Candidate(NamedTuple):
    """A number of states, and values for the emission's settings."""

    states: int
    settings: tuple[tuple[str, Any], ...] = ()


@dataclass
class Entry:
    """A fitted candidate."""

    parameters: Parameters
    figures: dict[str, Any]
    is_sound: bool  # whether no state is empty or collapsed


class CandidateFits:
    """Fits candidates to one sample of the training data, each with a start from those fitted before."""

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        self.training, self.rng, self.skip = training, rng, 0
        whole = not (isinstance(topology := training.request.chain.topology, str) and topology == "ergodic")
        self.keeps_whole = whole = whole or training.request.chain.start is not None
        self.data, self.labels = sample_blocks(training.data, training.labels, SAMPLE_ROWS, MOST_LAGS, whole, rng)
        self.entries: dict[Candidate, Entry] = {}

    def emission_of(self, candidate: Candidate) -> Emission:
        """The candidate's emission, before any fit."""
        return self.training.request.emission.replace(**dict(candidate.settings)).checked()

    def request_of(self, candidate: Candidate) -> FitConfig:
        """The user's request with the candidate's choices filled in."""
        request = self.training.request
        states = request.states if len(request.states) == candidate.states else list(range(candidate.states))
        return replace(request, states=states, emission=self.emission_of(candidate))

    def enter(self, candidate: Candidate) -> Entry:
        """Fit and score a candidate, once."""
        if candidate not in self.entries:
            problem, outcome = self.fit(self.request_of(candidate), self.data, self.labels, self._neighbours(candidate))
            parameters, batch = outcome.run.parameters, problem.batch
            score = float(batch.inference.score(*batch.bind(parameters)).sum())
            count, rows = parameters.count(problem.request.frozen), max(batch.count_informative_rows(self.skip), 1)
            bic = count * np.log(rows) - 2 * score
            figures = {"parameters": count, "log_likelihood": score, "bic": float(bic), "aic": 2 * (count - score)}
            figures["icl"] = float(bic + 2 * (score - batch.path(parameters)[0].sum()))
            is_sound = min(outcome.facts.get("state rows", [1])) >= 1 and not any(outcome.facts["collapsed"])
            self.entries[candidate] = Entry(parameters, figures, is_sound)
        return self.entries[candidate]

    def cost(self, candidate: Candidate, criterion: str = "bic") -> tuple[bool, float]:
        """Lower is better. A degenerate state can buy any likelihood, so it loses to every sound fit."""
        entry = self.enter(candidate)
        return not entry.is_sound, -self.hold_out(candidate) if criterion == "held-out" else entry.figures[criterion]

    def hold_out(self, candidate: Candidate) -> float:
        """The log-likelihood a row when each sequence, or block, is scored by a fresh fit that has not seen it."""
        figures = self.enter(candidate).figures
        if "held_out" not in figures:
            (begins, lengths), score, rows = self._parts(), 0.0, 0
            for fold in range(min(_FOLDS, len(begins))):
                held = np.arange(len(begins)) % _FOLDS == fold
                seen = take_blocks(self.data, self.labels, begins[~held], lengths[~held])
                problem, outcome = self.fit(self.request_of(candidate), *seen, [])
                unseen, parameters = (
                    take_blocks(self.data, None, begins[held], lengths[held])[0],
                    outcome.run.parameters,
                )
                batch = Batch(unseen, parameters, None, problem.request.n_jobs, skip=self.skip)
                score += batch.inference.score(*batch.bind(parameters)).sum()
                rows += batch.count_informative_rows(self.skip)
            figures["held_out"] = float(score / max(rows, 1))
        return float(figures["held_out"])

    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The first rows and lengths of what is dealt to the folds. Short blocks show every fold every regime."""
        data = self.data
        shortest = min(max(_SHORTEST_BLOCK, _BLOCK_PER_LAG * self.skip), data.n_rows // (2 * _FOLDS))
        has_sequences = len(data) >= _FOLDS and (self.keeps_whole or data.lengths.max() <= data.n_rows / _FOLDS)
        begins, lengths = cut_blocks(data, data.n_rows if has_sequences else max(data.n_rows // _BLOCKS, shortest, 1))
        useful = np.add.reduceat(~np.isnan(data.values).all(axis=1), begins, dtype=np.int64) > self.skip
        if useful.sum() < 2:
            raise InputError(f"{data.n_rows:,} rows are too few to hold some out")
        return begins[useful], lengths[useful]

    def rows(self) -> list[dict[str, Any]]:
        """Every entry as plain values."""
        return [{"states": each.states, **dict(each.settings), **entry.figures} for each, entry in self.entries.items()]

    def _neighbours(self, candidate: Candidate) -> list[Parameters]:
        """The best entry so far with as many states, and with one fewer."""
        groups = ([each for each in self.entries if each.states == candidate.states - less] for less in (0, 1))
        return [self.entries[min(group, key=self.cost)].parameters for group in groups if group]

    def fit(
        self, request: FitConfig, data: Sequences, labels: Labels | None, hints: list[Parameters]
    ) -> tuple[Problem, Outcome]:
        """A quick search, scored like every other."""
        if (emission := request.emission).takes_symbols:  # a sample may lack some of the symbols
            emission = emission.adapted(shown_columns(request.chain, len(request.states), self.training.data))
        request = replace(request, emission=emission, stopping=_QUICK, skip=self.skip, progress=None)
        problem = build_problem(request, data, labels)
        return problem, solve(problem, self.rng, hints, quick=True)

    def refit_best(
        self, winner: Candidate, emission: Emission | None = None, solver: Solver = solve
    ) -> tuple[Problem, Outcome]:
        """The winner, searched for in earnest and fitted to all the data."""
        request = self.request_of(winner)
        problem = build_problem(
            replace(request, emission=emission or request.emission), self.training.data, self.training.labels
        )
        outcome = solver(problem, self.rng, [self.entries[winner].parameters])
        outcome.facts["candidates"] = self.rows()
        return problem, outcome
