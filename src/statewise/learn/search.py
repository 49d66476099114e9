"""The search for a good optimum."""

from dataclasses import dataclass, field

import numpy as np

from statewise.learn.batch import Parameters
from statewise.learn.em import Run, run_em
from statewise.learn.problem import Problem


@dataclass
class Outcome:
    """The final run, and plain facts about the search that a summary can use."""

    run: Run
    facts: dict[str, object] = field(default_factory=dict)


def find_start(problem: Problem, rng: np.random.Generator) -> Parameters:
    """The parameters that the final run starts from."""
    if problem.request.is_complete:
        return problem.neutral
    from sklearn.cluster import KMeans

    values, states = problem.batch.shown.values, len(problem.neutral.chain.owners)
    points = np.nan_to_num((values - np.nanmean(values, axis=0)) / (np.nanstd(values, axis=0) + 1e-300))
    path = KMeans(states, n_init=1, random_state=int(rng.integers(2**31))).fit_predict(points)
    return problem.seeded(path, rng)


def solve(problem: Problem, rng: np.random.Generator) -> Outcome:
    """Search, then run EM to the end on all the data."""
    request, progress = problem.request, problem.request.progress
    watch = None if progress is None else lambda run: progress("fitting", len(run.history), request.stopping.max_iter)
    return Outcome(run_em(problem.batch, Run(find_start(problem, rng)), problem.rules, request.stopping, watch))
