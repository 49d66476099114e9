"""The search for a good optimum: short runs from many starts, then split and merge, then one run to the end."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from statewise.chain import Chain
from statewise.emissions import Autoregressive, Categorical, Gaussian
from statewise.engine import Inference
from statewise.engine.threads import map_in_threads
from statewise.learn.batch import Batch, Parameters
from statewise.learn.em import LABELLED, Run, Stopping, run_em
from statewise.learn.initialise import Initialiser, kinds_for, sure_states
from statewise.learn.problem import Problem
from statewise.learn.record import FitRecord
from statewise.learn.sample import sampled, with_surprises
from statewise.learn.split_merge import SplitMerge
from statewise.learn.states import EMPTY_ROWS, are_interchangeable, collapsed, expected_rows, standard_order
from statewise.validation import is_automatic, whole_number

SAME_OPTIMUM = 1e-3  # nats a row
_SHORT = Stopping(8, 1e-4)
_LONG = Stopping(60, 3e-5)
_QUICK, _QUICK_EFFORT = Stopping(20, 2e-4), 0.1  # for the candidates of a selection, which are many
_FLAT_STEPS = 4
_STARTS, _FEWEST_STARTS, _FINALISTS = 12, 3, 3
_EASY = 0.75  # of the starts; if so many reach the best optimum, few moves are tried
_MOST_SPLITS = 8
_ROUNDS_PER_START = 3
_WITHIN_REACH = 0.03  # nats a row; a proposal that is further behind after a short run is dropped
_CLEAR_GAIN = 0.01  # nats a row, by which a fit must beat the one that began from the labels
_AMPLE_WORK = 2e8  # multiply-adds in a step, above which the search tries less
_THREADED_WORK = 1e6  # below it a step is mostly Python, which threads only slow down


@dataclass
class Outcome:
    """The final run, and plain facts about the search that a summary can use."""

    run: Run
    record: FitRecord = field(default_factory=FitRecord)
    sample: Batch | None = None  # the rows that the search ran on, if there was one


class _Candidate(NamedTuple):
    run: Run
    score: float
    faulty: np.ndarray  # the states that are empty or collapsed

    @property
    def merit(self) -> tuple[int, float]:
        """A degenerate state can buy any likelihood, so it counts against a run before the likelihood does."""
        return -int(self.faulty.sum()), float(np.nan_to_num(self.score, nan=-np.inf))


class _Search:
    """Finds good parameters for a problem that is small enough to run many times."""

    def __init__(self, problem: Problem, rng: np.random.Generator, quick: bool) -> None:
        self.problem, self.rng, self.guesser = problem, rng, Initialiser(problem)
        self.states, self.rows = len(problem.neutral.chain.owners), problem.batch.rows
        graph, evidence = problem.batch.bind(problem.neutral)
        work = self.rows * (3 * evidence.cost + 3 * np.count_nonzero(graph.weights) + 30 * self.states)
        self.effort = min(_QUICK_EFFORT if quick else 1.0, _AMPLE_WORK / work)
        self.finalists, self.long = (1, _QUICK) if quick else (_FINALISTS, _LONG)
        self.n_jobs = problem.request.n_jobs if work > _THREADED_WORK else 1
        self.record = FitRecord()

    def run(self, hints: Sequence[Parameters]) -> Parameters:
        """The best parameters found."""
        problem, kinds, starts = self.problem, kinds_for(self.problem), self.problem.request.n_init
        if isinstance(starts, str):
            is_settled = self.states == 1 or (kinds == ["given"] and problem.request.emission.is_complete)
            starts = 1 if is_settled else max(_FEWEST_STARTS, round(_STARTS * self.effort))
        if starts == 1 and kinds[0] != "flat":
            return problem.seeded(self.guesser.guess(kinds[0], problem.batch, self.rng), self.rng)
        usable = [hint for hint in hints if type(hint.chain) is Chain and self.states == self.guesser.states]
        found = self._each("trying starts", self._start, usable + [kinds[i % len(kinds)] for i in range(starts)])
        labelled = found[len(usable)] if kinds[0] == "labels" else None
        found.sort(key=lambda each: each.merit, reverse=True)
        found[: self.finalists] = self._each("comparing the best", self._finish, found[: self.finalists])
        best = max(found, key=lambda each: each.merit)
        if starts > 1 and self._can_move():
            is_easy = sum(each.merit[1] > best.merit[1] - SAME_OPTIMUM * self.rows for each in found) > _EASY * len(
                found
            )
            best = self._improved(best, _ROUNDS_PER_START * starts, 2 if is_easy else starts // 2 + self.states)
        if labelled is not None:
            best = self._unless_clearly_beaten(self._finish(labelled, problem.batch, self.rng), best)
        self._note_agreement(best, found)
        return best.run.parameters

    def _unless_clearly_beaten(self, labelled: _Candidate, rival: _Candidate) -> _Candidate:
        """Among many candidates, some suit a few labels better by chance, so a rival must also fit the data better."""
        gain = rival.run.history[-1] - labelled.run.history[-1]
        is_clear = rival.merit[0] > labelled.merit[0] or gain > _CLEAR_GAIN * self.rows
        return rival if is_clear and rival.merit > labelled.merit else labelled

    def _each(self, stage: str | None, function: Callable[..., _Candidate], items: Sequence[Any]) -> list[_Candidate]:
        """`function` of each item, with a batch and random numbers of its own."""
        progress, done = self.problem.request.progress, list[None]()

        def call(job: tuple[Any, int]) -> _Candidate:
            result = function(job[0], self.problem.batch.fork(), np.random.default_rng(job[1]))
            done.append(None)
            if stage and progress is not None:
                progress(stage, len(done), len(items))
            return result

        seeds = self.rng.integers(2**63, size=len(items)).tolist()
        return map_in_threads(call, list(zip(items, seeds, strict=True)), self.n_jobs)

    def _advance(self, run: Run, batch: Batch, stopping: Stopping) -> _Candidate:
        run_em(batch, run, self.problem.rules, stopping)
        assert run.expected is not None
        rows = expected_rows(run.parameters.chain.graph(batch.inputs), run.expected, self.states)
        faulty = collapsed(run.parameters, self.problem.rules) | (rows is not None and rows < EMPTY_ROWS)
        return _Candidate(run, run.history[-1] + self._label_bonus(run.parameters, batch), faulty)

    def _label_bonus(self, parameters: Parameters, batch: Batch) -> float:
        """Makes log p(labels given data) count as if every row had a label; else a few are cheap to contradict."""
        if (
            batch.labels is None
            or not 0 < (share := np.mean(~batch.labels.allowed[batch.labels.codes].all(axis=1))) < 1
        ):
            return 0.0
        bound, free = (
            batch.bind(parameters),
            Inference(batch.data.offsets, None, batch.n_jobs, skip=self.problem.request.skip),
        )
        return float((1 / share - 1) * (batch.inference.score(*bound).sum() - free.score(*bound).sum()))

    def _start(self, kind: str | Parameters, batch: Batch, rng: np.random.Generator) -> _Candidate:
        problem, rules = self.problem, self.problem.rules
        if isinstance(kind, str):
            path = self.guesser.guess(kind, batch, rng)
        else:
            path = self.guesser.filled(Batch(batch.data, kind, batch.labels, batch.n_jobs).path(kind)[1], rng)
        start = problem.seeded(path, rng, batch)
        if kind == "flat":  # the states find their places before the chain commits to any order of them
            flat = rules.once("flat", lambda: replace(rules, frozen=rules.frozen | {"start", "transitions"}))
            run = run_em(batch, Run(start._replace(chain=problem.neutral.chain)), flat, Stopping(_FLAT_STEPS))
            start = run.parameters._replace(chain=start.chain)
        return self._advance(Run(start), batch, _SHORT)

    def _finish(self, candidate: _Candidate, batch: Batch, rng: np.random.Generator) -> _Candidate:
        return self._advance(candidate.run, batch, self.long)

    def _can_move(self) -> bool:
        request, labels = self.problem.request, self.problem.batch.labels
        return (
            self.states == self.guesser.states > 1
            and self.rows > 4 * self.states
            and not request.emission.given().keys() - set(request.emission.shared)
            and np.ndim(getattr(request.emission, "lags", 0)) == 0
            and (labels is None or sure_states(labels).min() < 0)
        )

    def _improved(self, best: _Candidate, rounds: int, patience: int) -> _Candidate:
        """Split and merge until `patience` rounds in a row bring nothing."""
        movers = [
            SplitMerge(self.problem, self.guesser, splits) for splits in (2, min(1 + self.states // 2, _MOST_SPLITS))
        ]
        rounds, progress, idle = max(1, round(rounds * self.effort)), self.problem.request.progress, 0

        def attempt(mover: SplitMerge, batch: Batch, rng: np.random.Generator) -> _Candidate:
            if best.faulty.any() and not best.faulty.all() and rng.random() < 0.5:
                proposal = np.where(best.faulty[path], rng.choice(np.flatnonzero(~best.faulty)), path)
            else:
                proposal = self.guesser.placed(mover.propose(path, rng), rng)
            start = self.problem.seeded(self.guesser.filled(proposal, rng), rng, batch)
            found = self._advance(Run(start), batch, _SHORT)
            is_close = found.score > best.score - _WITHIN_REACH * self.rows
            return self._advance(found.run, batch, self.long) if is_close or best.faulty.any() else found

        for done in range(rounds):
            path = self.problem.batch.path(best.run.parameters)[1]
            rival = max(self._each(None, attempt, movers), key=lambda each: each.merit)
            idle = 0 if rival.merit > (best.merit[0], best.merit[1] + SAME_OPTIMUM * self.rows) else idle + 1
            best = max(best, rival, key=lambda each: each.merit)
            if progress is not None:
                progress("splitting and merging", done + 1, rounds)
            if idle >= patience:
                break
        return best

    def _note_agreement(self, best: _Candidate, found: list[_Candidate]) -> None:
        """How the starts that were run to the end compare with the winner."""
        batch, count = self.problem.batch, self.guesser.states
        path, shares = batch.path(best.run.parameters)[1], []
        rivals = [each for each in found[: self.finalists] if each.run is not best.run]
        for rival in rivals:
            table = np.bincount(path * count + batch.path(rival.run.parameters)[1], minlength=count**2)
            table = table.reshape(count, count)
            shares.append(float(min(table.max(axis=0).sum(), table.max(axis=1).sum()) / self.rows))
        self.record = FitRecord(starts=len(found), agreement=shares)


def _is_fully_labelled(problem: Problem) -> bool:
    labels = problem.batch.labels
    plain = len(problem.neutral.chain.owners) == len(problem.request.states)
    return labels is not None and plain and bool(sure_states(labels).min() >= 0)


def _searched(
    problem: Problem, rng: np.random.Generator, hints: Sequence[Parameters] = (), quick: bool = False
) -> Outcome:
    """The final run, not yet begun."""
    request = problem.request
    if not is_automatic(request.n_init):
        whole_number("n_init, unless it is 'auto',", request.n_init, 1)
    kinds_for(problem)
    if request.is_complete:
        return Outcome(Run(problem.neutral))
    if problem.batch.labels is not None and _is_fully_labelled(problem):
        return Outcome(Run(problem.seeded(sure_states(problem.batch.labels), rng)))
    small = sampled(problem, rng)
    search = _Search(small, rng, quick)
    found = search.run(hints)
    if small.batch.rows < problem.batch.rows and small.neutral.chain.graph().may_forget and len(request.states) > 1:
        small, found = _with_rare_states(problem, small, found, rng)
    if small is not problem:
        graph, evidence = small.batch.bind(found)
        path = small.batch.inference.viterbi(graph, evidence, graph.shown)[1]
        chain = problem.neutral.chain.seeded(path, small.batch.data.offsets, problem.seeding_rules)
        emission = found.emission
        if small.batch.rows < problem.batch.rows and not request.prior.weak:  # leave room for what the sample lacks
            emission = emission.updated(small.batch.e_step(found, small.rules).statistics, problem.seeding_rules)
        found = Parameters(chain, emission)
    return Outcome(Run(found), search.record, small.batch)


def _with_rare_states(
    problem: Problem, small: Problem, found: Parameters, rng: np.random.Generator
) -> tuple[Problem, Parameters]:
    """Search again if the sample missed something. That overweights it, so all the rows judge between the two results."""
    whole = Batch(problem.batch.shown, found, problem.batch.labels, problem.request.n_jobs, skip=problem.request.skip)
    if not found.emission.takes_symbols and (wider := with_surprises(small, whole, found)) is not None:
        rival = _Search(wider, rng, quick=True).run([found])
        before, after = (whole.inference.score(*whole.bind(each)).sum() for each in (found, rival))
        if after > before:
            return wider, rival
    return small, found


def solve(problem: Problem, rng: np.random.Generator, hints: Sequence[Parameters] = (), quick: bool = False) -> Outcome:
    """Search, then run EM to the end on all the data. The paths of `hints`, with no more states, join the starts."""
    return run_final_em(problem, _searched(problem, rng, hints, quick))


def run_final_em(problem: Problem, outcome: Outcome) -> Outcome:
    """Carry the outcome's run to its end, note what became of the states, and put them in order."""
    request, progress, run, batch = problem.request, problem.request.progress, outcome.run, problem.batch
    with nullcontext() if problem.keeper is None else problem.keeper.keeping(run) as keep:

        def watch(run: Run) -> None:
            if keep is not None:
                keep(run)
            if progress is not None:
                progress("fitting", len(run.history), request.stopping.max_iter)

        if request.stopping.tol > 0 and request.stopping.max_iter > 0 and _one_step_is_enough(problem):
            run_em(batch, run, problem.rules, Stopping(1), watch).reason = LABELLED
        else:
            run_em(problem.source or batch, run, problem.rules, request.stopping, watch)
    owners, order, record = run.parameters.chain.owners, np.arange(len(request.states)), outcome.record
    shrunk = np.bincount(owners, collapsed(run.parameters, problem.rules)) > 0
    rows = run.expected and expected_rows(run.parameters.chain.graph(batch.inputs), run.expected, len(owners))
    if are_interchangeable(problem) and (np.diff(order := standard_order(run.parameters)) < 0).any():
        run.parameters = run.parameters.take_states(order)
        run.expected = (problem.source or batch).e_step(run.parameters, problem.rules)
    record.rows, record.sequences, record.collapsed = int(problem.rules.rows), len(batch.data), shrunk[order].tolist()
    record.state_rows = None if rows is None else np.bincount(owners, rows)[order].tolist()
    return outcome


def _one_step_is_enough(problem: Problem) -> bool:
    """Whether nothing is hidden, and each M-step has a closed form."""
    request = problem.request
    return (
        problem.source is None
        and type(problem.neutral.emission) in (Gaussian, Autoregressive, Categorical)
        and type(problem.neutral.chain) is Chain
        and not problem.neutral.chain.stationary
        and request.bounds is None
        and all(isinstance(value, bool | None) for value in vars(request.prior).values())
        and not getattr(request.emission, "stable", False)
        and _is_fully_labelled(problem)
        and (problem.neutral.emission.takes_symbols or not np.isnan(problem.batch.shown.values).any())
    )
