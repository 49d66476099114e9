"""Model selection: candidate models, each fitted quickly and scored on the same rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statewise.chain.build import shown_columns
from statewise.data import Sequences
from statewise.emissions import Emission
from statewise.engine import Labels
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Stopping
from statewise.learn.features import Features
from statewise.learn.filling import affordable
from statewise.learn.pinned import count_pinned
from statewise.learn.problem import FitConfig, Problem, Training, build_problem
from statewise.learn.sample import SAMPLE_ROWS, cut_blocks, sample_blocks, take_blocks
from statewise.learn.search import Outcome, solve

Solver = Callable[[Problem, np.random.Generator, list[Parameters]], Outcome]

CRITERIA = ("bic", "aic", "icl", "held-out")
_QUICK = Stopping(30, 1e-4)  # candidates only need to be ranked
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

    parameters: Parameters
    figures: dict[str, float]
    is_sound: bool  # whether no state is empty or collapsed


class CandidateFits:
    """Fits candidates to one sample of the training data. Earlier fits serve as extra starting points for later ones."""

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
            problem, outcome = self.fit(self.config_of(candidate), self.data, self.labels, self._neighbours(candidate))
            parameters, batch, record = outcome.run.parameters, problem.batch, outcome.record
            # Missing lags are imputed as the fit imputed them.
            bound = batch.bind(parameters, None if parameters.emission.takes_symbols else problem.rules)
            score = float(batch.inference.score(*bound).sum())
            count = parameters.count_free(problem.rules) - count_pinned(*parameters, problem.rules)
            rows = max(batch.count_informative_rows(self.skip), 1)
            bic = float(count * np.log(rows) - 2 * score)
            figures = {"parameters": count, "log_likelihood": score, "bic": bic, "aic": 2 * (count - score)}
            figures["icl"] = float(bic + 2 * (score - batch.inference.viterbi(*bound, bound[0].shown)[0].sum()))
            is_sound = min(record.state_rows or [1]) >= 1 and not any(record.collapsed)
            self.fitted[candidate] = CandidateFit(parameters, figures, is_sound)
        return self.fitted[candidate]

    def cost(self, candidate: Candidate, criterion: str = "bic") -> tuple[bool, float]:
        """A key to sort by, best first. A degenerate state can reach any likelihood, so it loses to every sound fit.

        A candidate that cannot be fitted comes last, and its error is kept in `failed`.
        """
        if candidate not in self.failed:
            try:
                fit = self.evaluate(candidate)
                figure = -self.cross_validate(candidate) if criterion == "held-out" else fit.figures[criterion]
                return not fit.is_sound, min(figure, _LARGEST_COST)
            except (InputError, np.linalg.LinAlgError) as error:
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

    def _neighbours(self, candidate: Candidate) -> list[Parameters]:
        """The best fit so far with as many states, and with one fewer. They lower the best BIC on bees and motion capture."""
        groups = ([each for each in self.fitted if each.states == candidate.states - less] for less in (0, 1))
        return [self.fitted[min(group, key=self.cost)].parameters for group in groups if group]

    def fit(
        self, config: FitConfig, data: Sequences, labels: Labels | None, hints: list[Parameters]
    ) -> tuple[Problem, Outcome]:
        """A quick search and a short final run, on the rows that every candidate is scored on."""
        if (emission := config.emission).takes_symbols:  # a sample may lack some of the symbols
            emission = emission.adapted(shown_columns(config.chain, len(config.states), self.training.data))
        config = replace(config, emission=emission, stopping=_QUICK, skip=self.skip, progress=None)
        problem = build_problem(config, data, labels)
        return problem, solve(problem, self.rng, hints, quick=True)

    def refit_best(
        self, best: Candidate, emission: Emission | None = None, solver: Solver = solve
    ) -> tuple[Problem, Outcome]:
        """Fit the chosen candidate to all the data, with a full search."""
        config = self.config_of(best)
        config = replace(config, emission=emission or config.emission)
        problem = build_problem(config, self.training.data, self.training.labels)
        return problem, solver(problem, self.rng, [self.fitted[best].parameters])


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
