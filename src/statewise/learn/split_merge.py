"""Split and merge, which leads out of local optima where one state covers two regimes and two states share another."""

from dataclasses import replace

import numpy as np

from statewise.chain import ChainArguments, build_chain
from statewise.emissions import Emission
from statewise.engine import tally
from statewise.engine.rowwise import log_densities
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Run, Stopping, run_em
from statewise.learn.initialise import Initialiser
from statewise.learn.problem import Problem
from statewise.priors import Prior

_SPLIT_KINDS = ("rows", "windows", "windows", "blocks")
_GROWN_STEPS = 5  # EM steps between the splits and the merges


class SplitMerge:
    """Splits some states of a path, lets EM settle them, and merges the cheapest pairs until the count is as it was."""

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

    def propose(self, path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Another path with as many states, in any order."""
        grown, path, batch = self.grown, path.copy(), self.grown.batch.fork()
        for new in range(self.states, self.states + self.splits):
            sizes = np.sqrt(np.bincount(path))
            rows = np.flatnonzero(path == (old := rng.choice(len(sizes), p=sizes / sizes.sum())))
            parts = self.initialiser.parts(rows, 2, str(rng.choice(_SPLIT_KINDS)), rng)
            path[rows[parts == 1]] = new
        run = run_em(batch, Run(grown.seeded(path, rng, batch)), grown.rules, Stopping(_GROWN_STEPS))
        path = batch.path(run.parameters)[1]
        parameters, alive = run.parameters, np.ones(self.states + self.splits, bool)
        may_merge = ~np.eye(len(alive), dtype=bool)
        # Else most proposals undo their own splits, which costs 0.01 nats a row on a bee dance and on mocap6.
        may_merge[old, new] = may_merge[new, old] = False
        for _ in range(self.splits):
            kept, dropped, parameters = self._merge(parameters, path, may_merge & np.outer(alive, alive), batch)
            may_merge[kept] = may_merge[:, kept] = may_merge[kept] & may_merge[dropped]
            path[path == dropped], alive[dropped] = kept, False
        return np.asarray((np.cumsum(alive) - 1)[path])

    def _merge(
        self, parameters: Parameters, path: np.ndarray, may_merge: np.ndarray, batch: Batch
    ) -> tuple[int, int, Parameters]:
        """The pair that loses least by becoming one state, and the parameters with the first fitted to both."""
        count, offsets, rules, (chain, emission) = len(may_merge), batch.data.offsets, self.grown.rules, parameters
        members = (path == np.arange(count)[:, None]).astype(float)

        def totals(emission: Emission) -> np.ndarray:
            """[i, j]: the log-density of the rows of state i under state j."""
            table = log_densities(emission.bind(batch.encoded), offsets, batch.n_jobs)
            return np.asarray(members @ np.maximum(table, -1e100))

        def fitted(first: np.ndarray, weights: np.ndarray) -> Emission:
            start = emission.take_states(first)
            return start.updated(tally(start.bind(batch.encoded, rules), offsets, path, weights), rules)

        crossed, sizes = totals(emission), members.sum(axis=1)
        own = np.diag(crossed)
        losses = np.maximum(own[:, None] - crossed, 1e-9)
        both = np.maximum(sizes[:, None] + sizes, 1)
        rough = both * np.log1p(2 / (1 / losses + 1 / losses.T) / both)  # the loss, if only the means differed
        # The pairs that this ranks best are then really fitted, which gains 0.1 nats a row on mocap6 and a little on bees.
        first, second = np.nonzero(np.triu(may_merge, 1))
        shortlist = np.resize(np.argsort(rough[first, second], kind="stable"), count)
        first, second = first[shortlist], second[shortlist]
        pairs = np.eye(count)[:, first] + np.eye(count)[:, second]
        costs = own[first] + own[second] - (totals(fitted(first, pairs)) * pairs).sum(axis=0)
        # The cost to the chain counts too, which gains up to 0.01 nats a row on mocap6 and on system calls.
        counts = chain.count_path(path, offsets)["moves"]
        costs -= [_chain_score(counts, *pair) for pair in zip(first.tolist(), second.tolist(), strict=True)]
        kept, dropped = int(first[costs.argmin()]), int(second[costs.argmin()])
        weights = np.eye(count)
        weights[dropped, kept] = 1.0
        return kept, dropped, Parameters(chain, fitted(np.arange(count), weights))


def _chain_score(counts: np.ndarray, kept: int, dropped: int) -> float:
    """The log-likelihood of counted transitions under their own frequencies, once two states are merged."""
    merge = np.eye(len(counts))
    merge[dropped] = merge[kept]
    counts = merge.T @ counts @ merge
    return float(np.vdot(counts, np.log(np.maximum(counts, 1) / np.maximum(counts.sum(axis=1, keepdims=True), 1))))
