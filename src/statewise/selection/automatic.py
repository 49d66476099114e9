"""What a fit does with settings that were left open: climb from the simplest model while BIC improves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statewise.errors import InputError
from statewise.hmm.fitting import Training
from statewise.learn.em import Run, Stopping
from statewise.learn.problem import Problem
from statewise.learn.search import Outcome, run_final_em, solve
from statewise.selection.contest import Candidate, CandidateFits
from statewise.selection.lags import lags_to_try
from statewise.selection.steady import should_be_sticky, steadied, steady_stages

MOST_STATES = 10
MOST_COMPONENTS = 6
_PATIENCE = 2  # steps up that may fail before a climb ends
_ROWS_PER_STATE = 3


def choose(training: Training, rng: np.random.Generator) -> tuple[Problem, Outcome]:
    """Choose the states and the emission's open settings, and fit that model."""
    if training.posing is None and training.keeper is None:
        return _chosen_in_memory(training, rng)
    request = training.request  # choose and search in memory, but leave the final run to the problem on all the data
    found, outcome = _chosen_in_memory(replace(training, request=replace(request, stopping=Stopping(0))), rng)
    problem = training.posed(replace(found.request, stopping=request.stopping))
    for rules in steady_stages(problem) if outcome.facts.get("steadied") else [problem.rules]:
        outcome = run_final_em(replace(problem, rules=rules), replace(outcome, run=Run(outcome.run.parameters)))
    return problem, outcome


def _chosen_in_memory(training: Training, rng: np.random.Generator) -> tuple[Problem, Outcome]:
    request, contest = training.request, CandidateFits(training, rng)
    ladders = {name: _ladder(name, contest) for name in request.emission.open_choices}
    contest.skip = ladders["lags"][-1] if "lags" in ladders else 0
    most = max(1, min(MOST_STATES, contest.data.n_rows // _ROWS_PER_STATE))
    counts = [len(request.states)] if request.states else list(range(1, most + 1))
    best = Candidate(counts[0], tuple((name, ladder[0]) for name, ladder in ladders.items()))
    contest.skip = max(contest.skip, contest.emission_of(best).history)
    for done, states in enumerate(counts):
        if request.progress is not None:
            request.progress("choosing a model", done, len(counts))
        rival = best._replace(states=states)
        for name, ladder in ladders.items():
            rival = _climbed(contest, rival, name, ladder)
        best = min(best, rival, key=contest.cost)
        if states - best.states >= _PATIENCE + bool(ladders):
            break
    problem, outcome = contest.refit_best(best, solver=steadied if should_be_sticky(contest, best) else solve)
    chosen = dict(best.settings) | ({} if request.states else {"states": best.states})
    caps = {"states": MOST_STATES} | {name: ladder[-1] for name, ladder in ladders.items() if len(ladder) > 1}
    outcome.facts |= {"chosen": chosen, "capped": [name for name, value in chosen.items() if value == caps.get(name)]}
    return problem, outcome


def _ladder(name: str, contest: CandidateFits) -> Sequence[int]:
    if name == "lags":
        return lags_to_try(contest.data)
    if name == "components":
        return range(1, MOST_COMPONENTS + 1)
    raise InputError(f"the emission's {name} cannot be chosen from the data: give it a value")


def _climbed(contest: CandidateFits, start: Candidate, name: str, ladder: Sequence[int]) -> Candidate:
    """The best value of one setting, looking down and then up from where it is."""
    best = start
    for direction, patience in [(-1, 1), (1, _PATIENCE)]:
        place, failures = ladder.index(dict(start.settings)[name]) + direction, 0
        while 0 <= place < len(ladder) and failures < patience:
            rival = start._replace(settings=tuple((dict(start.settings) | {name: ladder[place]}).items()))
            best = min(best, rival, key=contest.cost)
            place, failures = place + direction, 0 if best is rival else failures + 1
    return best
