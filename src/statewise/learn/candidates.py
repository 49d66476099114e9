"""Model selection: candidate models, each fitted quickly and scored on the same rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statewise.chain.build import shown_columns
from statewise.data import Sequences
from statewise.emissions import Emission
from statewise.engine import EmissionLikelihood, Graph, Labels
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Run, Stopping, run_em
from statewise.learn.features import Features
from statewise.learn.filling import affordable
from statewise.learn.initialise import Initialiser
from statewise.learn.pinned import count_pinned
from statewise.learn.problem import FitConfig, Problem, Training, build_problem
from statewise.learn.sample import SAMPLE_ROWS, cut_blocks, sample_blocks, take_blocks
from statewise.learn.search import Outcome, count_degenerate, follow_up, solve
from statewise.learn.split_merge import SplitMerge, can_split
from statewise.validation import is_automatic

Solver = Callable[[Problem, np.random.Generator, list[Parameters]], Outcome]

CRITERIA = ("bic", "aic", "icl", "held-out")
_QUICK = Stopping(30, 1e-4)  # candidates only need to be ranked
_MOST_STEPS, _SETTLED = 12, 0.05  # of EM from a neighbour's path; it ends at a gain of this share of a state's price
_FEWEST_SPLITS = 3  # so that even one state is split in several ways
_FAILURES = (InputError, np.linalg.LinAlgError)
_LARGEST_COST = float(np.finfo(float).max)  # held-out rows can be impossible, which still beats a failure
_FOLDS = 4  # of cross-validation
_BLOCKS = 48  # a regime that lasts a twentieth of the rows then falls in several folds
_SHORTEST_BLOCK, _BLOCK_PER_LAG = 20, 8  # rows; a block's first rows say little of the chain, or serve only as lags
_MOST_LAGS = 6
_ALWAYS_TRIED = 3  # lags; states with opposite dynamics can cancel out in one autoregression
_ROWS_PER_PREDICTOR = 10
_RIDGE = 1e-8  # in standard units, so that constant and duplicated columns are harmless


class Candidate(NamedTuple):
    """A number of states, and values for the emission's settings."""

    states: int
    settings: tuple[tuple[str, int | str], ...] = ()


@dataclass
class CandidateFit:
    """A candidate's fitted parameters, and its figures under the names of `select`'s columns."""

    problem: Problem
    parameters: Parameters
    figures: dict[str, float]
    is_sound: bool  # whether no state is empty or collapsed

    @cached_property
    def viterbi(self) -> tuple[np.ndarray, np.ndarray]:
        """The Viterbi path's scores, and the emission's states along it."""
        graph, likelihood = _bound(self.problem, self.parameters)
        return self.problem.batch.inference.viterbi(graph, likelihood, graph.shown)

    @property
    def price(self) -> float:
        """The nats that BIC charges for one more state."""
        return _price(self.problem)

    def with_icl(self) -> dict[str, float]:
        """All the figures, in the order of `select`'s columns."""
        overlap = self.figures["log_likelihood"] - float(self.viterbi[0].sum())
        held_out = {name: value for name, value in self.figures.items() if name == "held_out"}
        others = {name: value for name, value in self.figures.items() if name != "held_out"}
        return others | {"icl": self.figures["bic"] + 2 * overlap} | held_out


def _bound(problem: Problem, parameters: Parameters) -> tuple[Graph, EmissionLikelihood]:
    """Missing lags are imputed as the fit imputed them."""
    return problem.batch.bind(parameters, None if parameters.emission.takes_symbols else problem.rules)


def _price(problem: Problem) -> float:
    states = len(problem.config.states)
    return float((problem.neutral.count(problem.rules.frozen) / states + states) * np.log(problem.batch.rows) / 2)


class CandidateFits:
    """Fits candidates to one sample of the training data. Later ones start from the paths of earlier ones."""

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        self.training, self.rng = training, rng
        self.skip = 0  # leading rows of each sequence that no candidate is scored on
        chain = training.config.chain
        is_ergodic = isinstance(chain.topology, str) and chain.topology == "ergodic"
        self.keeps_whole = whole = not is_ergodic or "start" in chain.given  # the chain cannot begin mid-sequence
        self.data, self.labels = sample_blocks(training.data, training.labels, SAMPLE_ROWS, _MOST_LAGS, whole, rng)
        self.fitted: dict[Candidate, CandidateFit] = {}
        self.failed: dict[Candidate, Exception] = {}

    def compare_after(self, skip: int) -> bool:
        """Leave so many leading rows unscored, the most lags of any candidate. Returns whether costly gaps were filled."""
        given, self.skip = self.data, skip
        self.data = affordable(given, self.training.config.emission, skip, self.rng)
        return self.data is not given

    def emission_of(self, candidate: Candidate) -> Emission:
        """The candidate's emission, before any fit."""
        return self.training.config.emission.replace(**dict(candidate.settings)).checked()

    def config_of(self, candidate: Candidate) -> FitConfig:
        """The user's settings with the candidate's choices filled in."""
        config = self.training.config
        states = config.states if len(config.states) == candidate.states else list(range(candidate.states))
        return replace(config, states=states, emission=self.emission_of(candidate))

    def evaluate(self, candidate: Candidate) -> CandidateFit:
        """Fit and score a candidate, unless that has been done."""
        if candidate not in self.fitted:
            near = self._neighbours(candidate)
            if near and self._can_lead(near[0]):
                self._follow(candidate, self._path_from(near[0], range(candidate.states, candidate.states + 1)))
            else:
                self._search(candidate)
        return self.fitted[candidate]

    def searched(self, candidate: Candidate) -> Candidate:
        """The candidate, after a search of its own if it has only followed others so far."""
        if self._can_lead(candidate):
            with suppress(*_FAILURES):
                self._search(candidate)
        return candidate

    def grown(self, parent: Candidate, most: int) -> Candidate:
        """A candidate with more states than `parent`: one more, or as many up to `most` as splitting them justifies."""
        return self._child(parent, range(parent.states + 1, most + 1))

    def shrunk(self, parent: Candidate) -> Candidate:
        """The candidate with a state fewer, fitted anew from `parent` if it can lead."""
        return self._child(parent, range(parent.states - 1, parent.states))

    def _child(self, parent: Candidate, counts: range) -> Candidate:
        child = parent._replace(states=counts[0])
        if self._can_lead(parent):
            with suppress(*_FAILURES):  # `cost` then tries it another way, and keeps the error
                path = self._path_from(parent, counts)
                self._follow(child := child._replace(states=max(int(path.max()) + 1, counts[0])), path)
        return child

    def _can_lead(self, parent: Candidate) -> bool:
        """Whether other candidates can start from this one's path, with no search of their own."""
        config, fit = self.training.config, self.fitted.get(parent)
        if fit is None or self.keeps_whole or self.labels is not None or not fit.parameters.chain.is_plain:
            return False
        return is_automatic(config.n_init) and is_automatic(config.init) and can_split(fit.problem)

    def _path_from(self, parent: Candidate, counts: range) -> np.ndarray:
        """A candidate's Viterbi path, split and merged until its number of states is in `counts`."""
        fit = self.fitted[parent]
        if parent.states in counts:
            return fit.viterbi[1].copy()
        splits = max(parent.states, _FEWEST_SPLITS) if parent.states < counts[0] else 0
        proposer = SplitMerge(fit.problem, Initialiser(fit.problem, self.features), splits)
        return proposer.propose(fit.viterbi[1], self.rng, counts, fit.price)

    def _follow(self, candidate: Candidate, path: np.ndarray) -> None:
        """Fit a candidate from a path."""
        problem = self._problem(self.config_of(candidate), self.data, self.labels)
        initialiser, batch = Initialiser(problem, self.features), problem.batch
        start = problem.seeded(initialiser.filled(initialiser.matched(path, self.rng), self.rng), self.rng)
        stopping = Stopping(_MOST_STEPS, _SETTLED * _price(problem) / batch.rows)
        self._keep(candidate, problem, run_em(batch, Run(start), problem.rules, stopping))

    def _search(self, candidate: Candidate) -> None:
        hints = [self.fitted[each].parameters for each in self._neighbours(candidate)]
        problem, outcome = self.fit(self.config_of(candidate), self.data, self.labels, hints)
        self._keep(candidate, problem, outcome.run)

    def _keep(self, candidate: Candidate, problem: Problem, run: Run) -> None:
        """Score a run, and keep it unless an earlier fit of the candidate was better."""
        parameters, batch = run.parameters, problem.batch
        score = float(batch.inference.score(*_bound(problem, parameters)).sum())
        count = parameters.count_free(problem.rules) - count_pinned(*parameters, problem.rules)
        bic = float(count * np.log(max(batch.count_informative_rows(self.skip), 1)) - 2 * score)
        figures = {"parameters": count, "log_likelihood": score, "bic": bic, "aic": 2 * (count - score)}
        found = CandidateFit(problem, parameters, figures, not count_degenerate(problem, run, fewest_rows=1))
        earlier = self.fitted.get(candidate, found)
        self.fitted[candidate] = min(found, earlier, key=lambda fit: (not fit.is_sound, fit.figures["bic"]))

    @cached_property
    def features(self) -> Features:
        """Those of the rows that the candidates see."""
        problem = next(iter(self.fitted.values())).problem
        return Features(problem.batch.shown, problem.neutral.emission.takes_symbols)

    def cost(self, candidate: Candidate, criterion: str = "bic") -> tuple[bool, float]:
        """A key to sort by, best first. A degenerate state can reach any likelihood, so it loses to every sound fit.

        A candidate that cannot be fitted comes last, and its error is kept in `failed`.
        """
        if candidate not in self.failed:
            try:
                fit = self.evaluate(candidate)
                figure = (
                    -self.cross_validate(candidate)
                    if criterion == "held-out"
                    else (fit.with_icl() if criterion == "icl" else fit.figures)[criterion]
                )
                return not fit.is_sound, min(figure, _LARGEST_COST)
            except _FAILURES as error:
                self.failed[candidate] = error
                self.fitted.pop(candidate, None)
        return True, np.inf

    def require_fitted(self, best: Candidate) -> None:
        """If even the best candidate failed, so did all, and the first one's error says why."""
        if best in self.failed:
            raise next(iter(self.failed.values()))

    def cross_validate(self, candidate: Candidate) -> float:
        """The log-likelihood a row when each sequence, or block, is scored by a fit that has not seen it."""
        figures = self.evaluate(candidate).figures
        if "held_out" not in figures:
            (begins, lengths), score, rows = self._parts(), 0.0, 0
            for fold in range(min(_FOLDS, len(begins))):
                held = np.arange(len(begins)) % _FOLDS == fold
                seen = take_blocks(self.data, self.labels, begins[~held], lengths[~held])
                parameters = self.fit(self.config_of(candidate), *seen, [])[1].run.parameters
                unseen = take_blocks(self.data, None, begins[held], lengths[held])[0]
                batch = Batch(unseen, parameters, None, self.training.config.n_jobs, skip=self.skip)
                score += batch.score(parameters)
                rows += batch.count_informative_rows(self.skip)
            figures["held_out"] = score / max(rows, 1)
        return figures["held_out"]

    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        """The first rows and lengths of what is dealt to the folds. Short blocks put every regime in every fold."""
        data = self.data
        shortest = min(max(_SHORTEST_BLOCK, _BLOCK_PER_LAG * self.skip), data.n_rows // (2 * _FOLDS))
        has_sequences = len(data) >= _FOLDS and (self.keeps_whole or data.lengths.max() <= data.n_rows / _FOLDS)
        begins, lengths = cut_blocks(data, data.n_rows if has_sequences else max(data.n_rows // _BLOCKS, shortest, 1))
        useful = np.add.reduceat(~np.isnan(data.values).all(axis=1), begins, dtype=np.int64) > self.skip
        if useful.sum() < 2:
            raise InputError(f"{data.part_lengths.sum():,} rows are too few to hold some out")
        return begins[useful], lengths[useful]

    def _neighbours(self, candidate: Candidate) -> list[Candidate]:
        """The best candidate so far with as many states, and with one fewer."""
        groups = ([each for each in self.fitted if each.states == candidate.states - less] for less in (0, 1))
        return [min(group, key=self.cost) for group in groups if group]

    def _problem(self, config: FitConfig, data: Sequences, labels: Labels | None) -> Problem:
        if (emission := config.emission).takes_symbols:  # a sample may lack some of the symbols
            emission = emission.adapted(shown_columns(config.chain, len(config.states), self.training.data))
        config = replace(config, emission=emission, stopping=_QUICK, skip=self.skip, progress=None)
        return build_problem(config, data, labels)

    def fit(
        self, config: FitConfig, data: Sequences, labels: Labels | None, hints: list[Parameters]
    ) -> tuple[Problem, Outcome]:
        """A quick search and a short final run, on the rows that every candidate is scored on."""
        problem = self._problem(config, data, labels)
        return problem, solve(problem, self.rng, hints, quick=True)

    def solver_for(self, best: Candidate) -> Solver:
        """The search that the chosen candidate still needs. One that was grown from others has had much of it."""
        return follow_up if not self.training.config.states and self._can_lead(best) else solve

    def refit_best(
        self, best: Candidate, emission: Emission | None = None, solver: Solver | None = None
    ) -> tuple[Problem, Outcome]:
        """Fit the chosen candidate to all the data."""
        config = self.config_of(best)
        config = replace(config, emission=emission or config.emission)
        problem = build_problem(config, self.training.data, self.training.labels)
        return problem, (solver or self.solver_for(best))(problem, self.rng, [self.fitted[best].parameters])


def lags_to_try(data: Sequences) -> range:
    """From none up to the order that BIC gives one autoregression of all rows, as far as the sequences' lengths allow."""
    points = Features(data, symbols=False).points
    columns, typical = points.shape[1], int(np.median(np.repeat(data.lengths, data.lengths)))
    most = min(_MOST_LAGS, typical // 4, data.n_rows // (_ROWS_PER_PREDICTOR * columns))
    if most <= _ALWAYS_TRIED:
        return range(most + 1)
    rows = np.flatnonzero(np.arange(data.n_rows) - np.repeat(data.offsets[:-1], data.lengths) >= most)
    design = np.hstack([points[rows - lag] for lag in range(most + 1)])
    moments = np.cov(design.T) + _RIDGE * np.eye(design.shape[1])

    def bic(lags: int) -> float:
        end = (lags + 1) * columns
        noise = np.linalg.slogdet(moments[:end, :end])[1] - np.linalg.slogdet(moments[columns:end, columns:end])[1]
        return float(len(rows) * noise + lags * columns**2 * np.log(len(rows)))

    return range(max(min(range(most + 1), key=bic), _ALWAYS_TRIED) + 1)
