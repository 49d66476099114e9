"""The search for a good optimum: short EM runs from many starts, then split and merge, then one run to convergence."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from statewise.engine import Inference
from statewise.engine.threads import map_in_threads
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import LABELLED, Run, Stopping, run_em
from statewise.learn.filling import has_costly_gaps
from statewise.learn.initialise import Initialiser, kinds_for, sure_states
from statewise.learn.problem import Problem
from statewise.learn.record import FitRecord
from statewise.learn.sample import sampled, with_surprises
from statewise.learn.split_merge import SplitMerge, can_split
from statewise.learn.states import (
    EMPTY_ROWS,
    are_interchangeable,
    collapsed,
    count_distinct,
    expected_rows,
    standard_order,
)
from statewise.validation import is_automatic, whole_number

_SAME_OPTIMUM = 1e-3  # nats a row; fits that differ by less are taken for the same
_SHORT, _LONG = Stopping(8, 1e-4), Stopping(60, 3e-5)  # for every start or proposal, and for the promising ones
_QUICK = Stopping(20, 2e-4)  # in place of the long run, where models only need to be ranked
_FLAT_STEPS = 4  # of a "flat" start
_FEWEST_STARTS = 3
_EASY = 0.75  # if this share of starts reach the best optimum, split and merge ends early: up to half the EM steps
_MOST_SPLITS = 8
_WITHIN_REACH = 0.03  # nats a row; dropping proposals that lag further saves up to a quarter of the EM steps
_CLEAR_GAIN = 0.01  # nats a row by which to beat the start from labels; it adds 0.01 to 0.04 of accuracy on three bees
_GAIN_PER_PARAMETER = 0.005  # nats a step: a hundredth of what a useless parameter gains by chance
_AMPLE_WORK = 7e7  # multiply-adds in an EM step, above which the search makes fewer tries
_THREADED_WORK = 1e6  # below it a step is mostly Python, which threads only slow down


class _Effort(NamedTuple):
    """How hard a search tries, if its steps are cheap."""

    starts: int
    finalists: int  # starts that get the `long` run; they show the summary whether good starts agree
    rounds: int  # of split and merge
    patience: float  # rounds in a row that may bring nothing
    long: Stopping


_FULL = _Effort(12, 3, 36, np.inf, _LONG)
_ROUGH = _Effort(3, 1, 1, 1, _QUICK)  # for one of many fits
_FOLLOWING = _Effort(2, 2, 6, 2, _QUICK)  # for a chosen model, which splits and merges have led to


@dataclass
class Outcome:
    """The final EM run, and the record of the fit."""

    run: Run
    record: FitRecord = field(default_factory=FitRecord)
    sample: Batch | None = None  # the rows that the search ran on, if there was one


class _Trial(NamedTuple):
    run: Run
    score: float
    degenerate: int  # states that are empty or collapsed

    @property
    def merit(self) -> tuple[int, float]:
        """Higher is better. A degenerate state can reach any likelihood, so fewer of them comes first."""
        return -self.degenerate, float(np.nan_to_num(self.score, nan=-np.inf))


class _Search:
    """Finds good parameters for a problem that is small enough to run many times."""

    def __init__(self, problem: Problem, rng: np.random.Generator, effort: _Effort) -> None:
        self.problem, self.rng, self.initialiser = problem, rng, Initialiser(problem)
        self.states, self.rows = len(problem.neutral.chain.owners), problem.batch.rows
        graph, likelihood = problem.batch.bind(problem.neutral)
        work = self.rows * (3 * likelihood.cost + 3 * np.count_nonzero(graph.weights) + 30 * self.states)
        self.effort, self.share = effort, min(1.0, _AMPLE_WORK / work)
        self.n_jobs = problem.config.n_jobs if work > _THREADED_WORK else 1
        self.record = FitRecord()

    def run(self, hints: Sequence[Parameters]) -> Parameters:
        """The best parameters found."""
        problem, kinds, starts = self.problem, kinds_for(self.problem), self.problem.config.n_init
        if isinstance(starts, str):
            is_settled = self.states == 1 or (kinds == ["given"] and problem.config.emission.is_complete)
            usual = self.effort.starts
            starts = 1 if is_settled else max(min(usual, _FEWEST_STARTS), round(usual * self.share))
        if starts == 1 and kinds[0] != "flat":
            return self._seeded(self.initialiser.guess(kinds[0], problem.batch, self.rng), problem.batch, self.rng)
        usable = [hint for hint in hints if hint.chain.is_plain and self.states == self.initialiser.states]
        found = self._each("trying starts", self._start, usable + [kinds[i % len(kinds)] for i in range(starts)])
        labelled = found[len(usable)] if kinds[0] == "labels" else None
        found.sort(key=lambda each: each.merit, reverse=True)
        found[: self.effort.finalists] = self._each("comparing the best", self._finish, found[: self.effort.finalists])
        best = max(found, key=lambda each: each.merit)
        if starts > 1 and self.states > 1 and can_split(problem):
            is_easy = np.mean([each.merit[1] > best.merit[1] - _SAME_OPTIMUM * self.rows for each in found]) > _EASY
            rounds = max(1, round(self.effort.rounds * starts / self.effort.starts * self.share))
            patience = min(self.effort.patience, 2 if is_easy else starts // 2 + self.states)
            best = self._split_and_merge(best, rounds, patience)
        if labelled is not None:
            best = self._unless_clearly_beaten(self._finish(labelled, problem.batch, self.rng), best)
        self._note_agreement(best, found)
        return best.run.parameters

    def _unless_clearly_beaten(self, labelled: _Trial, rival: _Trial) -> _Trial:
        """Among many trials, some suit a few labels better by chance, so a rival must also fit the data better."""
        gain = rival.run.history[-1] - labelled.run.history[-1]
        is_clear = rival.merit[0] > labelled.merit[0] or gain > _CLEAR_GAIN * self.rows
        return rival if is_clear and rival.merit > labelled.merit else labelled

    def _each(self, stage: str | None, function: Callable[..., _Trial], items: Sequence[Any]) -> list[_Trial]:
        """`function` of each item, in threads. Each call gets its own batch and random numbers."""
        progress, done = self.problem.config.progress, list[None]()

        def call(job: tuple[Any, int]) -> _Trial:
            result = function(job[0], self.problem.batch.fork(), np.random.default_rng(job[1]))
            done.append(None)
            if stage and progress is not None:
                progress(stage, len(done), len(items))
            return result

        seeds = self.rng.integers(2**63, size=len(items)).tolist()
        return map_in_threads(call, list(zip(items, seeds, strict=True)), self.n_jobs)

    def _advance(self, run: Run, batch: Batch, stopping: Stopping) -> _Trial:
        run_em(batch, run, self.problem.rules, stopping)
        degenerate = count_degenerate(self.problem, run)
        return _Trial(run, run.history[-1] + self._label_bonus(run.parameters, batch), degenerate)

    def _label_bonus(self, parameters: Parameters, batch: Batch) -> float:
        """Weights log p(labels | data) as if every row had a label. Otherwise a few labels are cheap to contradict.

        With 2 to 5% of rows labelled, it adds 0.05 to 0.3 of accuracy on two bee dances and two motion captures.
        """
        share = 0.0 if batch.labels is None else np.mean(~batch.labels.allowed[batch.labels.codes].all(axis=1))
        if not 0 < share < 1:
            return 0.0
        unlabelled = Inference(batch.data.offsets, None, batch.n_jobs, skip=self.problem.config.skip)
        return float((1 / share - 1) * (batch.score(parameters) - unlabelled.score(*batch.bind(parameters)).sum()))

    def _seeded(self, path: np.ndarray, batch: Batch, rng: np.random.Generator) -> Parameters:
        """Parameters for a guess at the path. EM cannot part twin states, so given values that make twins give way."""
        problem, config = self.problem, self.problem.config
        chain, emission = problem.seeded(path, rng, batch)
        if config.emission.is_complete and config.stopping.max_iter and count_distinct(emission) < self.states:
            emission = emission.seeded(batch.encoded, batch.data.offsets, path, problem.rules, rng)
        return Parameters(chain, emission)

    def _start(self, kind: str | Parameters, batch: Batch, rng: np.random.Generator) -> _Trial:
        problem, rules = self.problem, self.problem.rules
        if isinstance(kind, str):
            path = self.initialiser.guess(kind, batch, rng)
        else:
            path = self.initialiser.filled(Batch(batch.data, kind, batch.labels, batch.n_jobs).path(kind)[1], rng)
        start = self._seeded(path, batch, rng)
        if kind == "flat":  # fit the emission first, under uniform transitions
            flat = rules.once("flat", lambda: replace(rules, frozen=rules.frozen | {"start", "transitions"}))
            run = run_em(batch, Run(start._replace(chain=problem.neutral.chain)), flat, Stopping(_FLAT_STEPS))
            start = run.parameters._replace(chain=start.chain)
        return self._advance(Run(start), batch, _SHORT)

    def _finish(self, trial: _Trial, batch: Batch, rng: np.random.Generator) -> _Trial:
        return self._advance(trial.run, batch, self.effort.long)

    def _split_and_merge(self, best: _Trial, rounds: int, patience: float) -> _Trial:
        """Split and merge until `patience` rounds in a row bring nothing."""
        # A large proposal beside a small one gains 0.01 nats a row on two motion captures. A model that has been grown
        # has had its small ones, and splitting every state gains most: 0.1 or more on a pump and a server.
        large = min(1 + self.states // 2, _MOST_SPLITS)
        sizes = (self.states, 2 * self.states) if self.effort is _FOLLOWING else (2, large)
        proposers = [SplitMerge(self.problem, self.initialiser, splits) for splits in sizes]
        progress, idle = self.problem.config.progress, 0

        def attempt(proposer: SplitMerge, batch: Batch, rng: np.random.Generator) -> _Trial:
            proposal = self.initialiser.matched(proposer.propose(path, rng, range(self.states, self.states + 1)), rng)
            start = self._seeded(self.initialiser.filled(proposal, rng), batch, rng)
            rival = -np.inf if best.degenerate or batch.labels is not None else best.score
            found = self._advance(Run(start), batch, replace(_SHORT, rival=rival))
            is_close = found.score > best.score - _WITHIN_REACH * self.rows
            return (
                self._advance(found.run, batch, replace(self.effort.long, rival=rival))
                if is_close or best.degenerate
                else found
            )

        for done in range(rounds):
            path = self.problem.batch.path(best.run.parameters)[1]
            rival = max(self._each(None, attempt, proposers), key=lambda each: each.merit)
            idle = 0 if rival.merit > (best.merit[0], best.merit[1] + _SAME_OPTIMUM * self.rows) else idle + 1
            best = max(best, rival, key=lambda each: each.merit)
            if progress is not None:
                progress("splitting and merging", done + 1, rounds)
            if idle >= patience:
                break
        return best

    def _note_agreement(self, best: _Trial, found: list[_Trial]) -> None:
        """Record how far the other finalists' Viterbi paths agree with the winner's."""
        batch, count = self.problem.batch, self.initialiser.states
        path, shares = batch.path(best.run.parameters)[1], []
        for rival in [each for each in found if each.run is not best.run][: self.effort.finalists - 1]:
            table = np.bincount(path * count + batch.path(rival.run.parameters)[1], minlength=count**2)
            table = table.reshape(count, count)
            shares.append(float(min(table.max(axis=0).sum(), table.max(axis=1).sum()) / self.rows))
        self.record = FitRecord(starts=len(found), agreement=shares)


def count_degenerate(problem: Problem, run: Run, fewest_rows: float = EMPTY_ROWS) -> int:
    """How many of the emission's states are empty or collapsed after this run."""
    chain = run.parameters.chain
    rows = run.expected and expected_rows(chain.graph(problem.batch.inputs), run.expected, len(chain.owners))
    return int((collapsed(run.parameters, problem.rules) | (rows is not None and rows < fewest_rows)).sum())


def _labelled_path(problem: Problem) -> np.ndarray | None:
    """Each row's state, if the labels leave nothing hidden."""
    if problem.batch.labels is None or len(problem.neutral.chain.owners) > len(problem.config.states):
        return None
    return path if (path := sure_states(problem.batch.labels)).min() >= 0 else None


def _searched(problem: Problem, rng: np.random.Generator, hints: Sequence[Parameters], effort: _Effort) -> Outcome:
    """The outcome of the search alone: its run has the best parameters found, and no steps yet."""
    config = problem.config
    if not is_automatic(config.n_init):
        whole_number("n_init, unless it is 'auto',", config.n_init, 1)
    kinds_for(problem)  # refuses a wrong `init` even if there is no search
    if config.is_complete:
        return Outcome(Run(problem.neutral))
    if (path := _labelled_path(problem)) is not None:
        return Outcome(Run(problem.seeded(path, rng)))
    small = sampled(problem, rng)
    search = _Search(small, rng, effort)
    found = search.run(hints)
    if small.batch.rows < problem.batch.rows and small.neutral.chain.graph().may_forget and len(config.states) > 1:
        small, found = _with_rare_states(problem, small, found, rng)
    if (
        small.config.chain.transitions is not config.chain.transitions
        and small.batch.labels is None
        and can_split(small)
    ):
        # The search's chain only hints at the allowed jumps, so EM is free to end with the states in any order.
        found = found.take_states(np.argsort(Initialiser(small).best_order(small.batch.emission_path(found))))
    if small is not problem:
        path = small.batch.emission_path(found)
        chain = problem.neutral.chain.seeded(path, small.batch.data.offsets, problem.seeding_rules)
        emission = found.emission
        if small.batch.rows < problem.batch.rows and not config.prior.weak:  # leave room for what the sample lacks
            emission = emission.updated(small.batch.e_step(found, small.rules).statistics, problem.seeding_rules)
        found = Parameters(chain, emission)
        if are_interchangeable(problem):  # ordering them only after the final run would take one more E-step
            found = found.take_states(standard_order(found))
    return Outcome(Run(found), search.record, small.batch)


def _with_rare_states(
    problem: Problem, small: Problem, found: Parameters, rng: np.random.Generator
) -> tuple[Problem, Parameters]:
    """Search again with the blocks that `found` explains worst, and keep the result that scores better on all rows.

    This finds a state that is too rare to be in the sample. On most data it changes nothing, for 6% more EM steps.
    """
    whole = Batch(problem.batch.shown, found, problem.batch.labels, problem.config.n_jobs, skip=problem.config.skip)
    if not found.emission.takes_symbols and (wider := with_surprises(small, whole, found)) is not None:
        rival = _Search(wider, rng, _ROUGH).run([found])
        if whole.score(rival) > whole.score(found):
            return wider, rival
    return small, found


def solve(problem: Problem, rng: np.random.Generator, hints: Sequence[Parameters] = (), quick: bool = False) -> Outcome:
    """Search, then run EM to the end on all the data. `hints` are earlier fits, with no more states, to start from too."""
    return run_final_em(problem, _searched(problem, rng, hints, _ROUGH if quick else _FULL))


def follow_up(problem: Problem, rng: np.random.Generator, hints: Sequence[Parameters]) -> Outcome:
    """`solve`, with a shorter search, for `hints` that were themselves searched for."""
    return run_final_em(problem, _searched(problem, rng, hints, _FOLLOWING))


def run_final_em(problem: Problem, outcome: Outcome) -> Outcome:
    """Run EM to the end, put the states in their standard order, and record what became of them."""
    config, progress, run, batch = problem.config, problem.config.progress, outcome.run, problem.batch
    with nullcontext() if problem.checkpoint_writer is None else problem.checkpoint_writer.tracking(run) as keep:

        def watch(run: Run) -> None:
            if keep is not None:
                keep(run)
            if progress is not None:
                progress("fitting", len(run.history), config.stopping.max_iter)

        if config.stopping.tol > 0 and config.stopping.max_iter > 0 and _one_step_is_enough(problem):
            run_em(batch, run, problem.rules, Stopping(1), watch).reason = LABELLED
        else:
            run_em(problem.source or batch, run, problem.rules, _final_stopping(problem), watch)
    owners, order, record = run.parameters.chain.owners, np.arange(len(config.states)), outcome.record
    shrunk = np.bincount(owners, collapsed(run.parameters, problem.rules)) > 0
    rows = run.expected and expected_rows(run.parameters.chain.graph(batch.inputs), run.expected, len(owners))
    if are_interchangeable(problem) and (np.diff(order := standard_order(run.parameters)) < 0).any():
        run.parameters = run.parameters.take_states(order)
        run.expected = (problem.source or batch).e_step(run.parameters, problem.rules)
    made_up = batch.rows - batch.data.part_lengths.sum()  # for gaps in time
    record.rows, record.sequences, record.collapsed = (
        int(problem.rules.rows - made_up),
        len(batch.data),
        shrunk[order].tolist(),
    )
    record.state_rows = None if rows is None else np.bincount(owners, rows)[order].tolist()
    return outcome


def _final_stopping(problem: Problem) -> Stopping:
    """With costly gaps, the default tolerance grows with the parameters: EM then crawls, and gains only by overfitting."""
    stopping, emission = problem.config.stopping, problem.neutral.emission
    if not (stopping.loosens and has_costly_gaps(problem.batch.shown, emission, emission.history)):
        return stopping
    tol = _GAIN_PER_PARAMETER * problem.neutral.count() / problem.rules.rows
    return replace(stopping, tol=max(tol, _SHORT.tol), loosens=False)


def _one_step_is_enough(problem: Problem) -> bool:
    """Whether nothing is hidden, and each M-step has a closed form."""
    config = problem.config
    return (
        problem.source is None
        and problem.neutral.emission.has_closed_form
        and problem.neutral.chain.is_plain
        and not problem.neutral.chain.stationary
        and config.bounds is None
        and all(isinstance(value, bool | None) for value in vars(config.prior).values())
        and _labelled_path(problem) is not None
        and (problem.neutral.emission.takes_symbols or not np.isnan(problem.batch.shown.values).any())
    )
