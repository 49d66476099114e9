"""Split and merge, which leads out of local optima where one state covers two regimes and two states share another."""

from dataclasses import replace

import numpy as np

from statewise.chain import ChainArguments, build_chain
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Run, Stopping, run_em
from statewise.learn.initialise import Initialiser, sure_states
from statewise.learn.merge import merged, scorer
from statewise.learn.problem import Problem
from statewise.priors import Prior

_SPLIT_KINDS = ("rows", "windows", "windows", "blocks")
_GROWN_STEPS = 5  # EM steps between the splits and the merges


class SplitMerge:
    """Splits some states of a path, lets EM settle them, and merges the cheapest pairs until few enough are left."""

    def __init__(self, problem: Problem, initialiser: Initialiser, splits: int) -> None:
        self.initialiser, self.states, self.splits = initialiser, initialiser.states, splits
        count, config = self.states + self.splits, problem.config
        # The extra states have no names, so nothing that the user said of single states can apply.
        emission = problem.neutral.emission.take_states(np.zeros(count, int))
        neutral = Parameters(build_chain(ChainArguments(), count), emission)
        stays = problem.rules.stays if np.isscalar(problem.rules.stays) else None
        names, nothing = list(range(count)), frozenset[str]()
        rules = replace(problem.rules, states=names, prior=Prior(), frozen=nothing, bounds=None, stays=stays)
        unknown = config.emission.replace(**dict.fromkeys(config.emission.parameters))
        batch = Batch(problem.batch.shown, neutral, None, config.n_jobs, skip=config.skip)
        self.grown = Problem(replace(config, chain=ChainArguments(), emission=unknown), batch, rules, neutral)

    def propose(self, path: np.ndarray, rng: np.random.Generator, counts: range, price: float = 0.0) -> np.ndarray:
        """Another path, in any order, whose number of states is in `counts`. A state that gains `price` nats is kept."""
        grown, path, batch = self.grown, path.copy(), self.grown.batch.fork()
        may_merge, sizes = ~np.eye(self.states + self.splits, dtype=bool), np.bincount(path, minlength=self.states)
        chances = np.sqrt(sizes + 1) / np.sqrt(sizes + 1).sum()
        olds = np.resize(rng.choice(self.states, self.states, replace=False, p=chances), self.splits)
        for new, old in enumerate(olds, self.states):
            rows = np.flatnonzero(path == old)
            path[rows[self.initialiser.parts(rows, 2, str(rng.choice(_SPLIT_KINDS)), rng) == 1]] = new
        if self.states in counts:
            # Else most proposals undo their own splits, which costs 0.01 nats a row on a bee dance and on mocap6.
            may_merge[olds[-1], -1] = may_merge[-1, olds[-1]] = False
        parameters = grown.seeded(path, rng, batch)
        if self.splits:
            parameters = run_em(batch, Run(parameters), grown.rules, Stopping(_GROWN_STEPS)).parameters
            path = batch.path(parameters)[1]
        moves = parameters.chain.count_path(path, batch.data.offsets)["moves"]
        score = scorer(parameters.emission, path, batch, grown.rules)
        return np.asarray(merged(score, moves, may_merge, counts, price)[path])


def can_split(problem: Problem) -> bool:
    """Whether states may be split and merged freely."""
    emission, labels, owners = problem.config.emission, problem.batch.labels, problem.neutral.chain.owners
    return (
        len(owners) == len(problem.config.states)
        and problem.batch.rows > 4 * len(owners)
        and not emission.given().keys() - set(emission.shared)
        and not emission.has_state_settings
        and not emission.state_history  # each extra state would multiply the runs of states
        and (labels is None or sure_states(labels).min() < 0)
    )
