"""Split and merge: the changes to a fit that EM's small steps cannot make."""

from dataclasses import replace

import numpy as np

from statewise.chain import ChainArguments, build_chain
from statewise.emissions import Emission
from statewise.engine import tally
from statewise.engine.rowwise import log_densities
from statewise.learn.batch import Batch, Parameters
from statewise.learn.em import Run, Stopping, run_em
from statewise.learn.initialise import Initialiser
from statewise.learn.problem import Problem
from statewise.priors import Prior

_SPLIT_KINDS = ("rows", "windows", "windows", "blocks")
_GROWN_STEPS = 5


class SplitMerge:
    """Splits some states of a path, lets EM settle them, and merges the cheapest pairs until the count is as it was."""

    def __init__(self, problem: Problem, guesser: Initialiser, splits: int) -> None:
        self.guesser, self.states = guesser, guesser.states
        self.splits = splits
        count, request = self.states + self.splits, problem.request
        # The extra states have no names, so nothing that the user said of single states can apply.
        emission = problem.neutral.emission.take_states(np.zeros(count, int))
        neutral = Parameters(build_chain(ChainArguments(), count), emission)
        stays = problem.rules.stays if np.isscalar(problem.rules.stays) else None
        names, nothing = list(range(count)), frozenset[str]()
        rules = replace(problem.rules, states=names, prior=Prior(), frozen=nothing, bounds=None, stays=stays)
        unknown = request.emission.replace(**dict.fromkeys(request.emission.parameters))
        batch = Batch(problem.batch.shown, neutral, None, request.n_jobs, skip=request.skip)
        self.grown = Problem(replace(request, chain=ChainArguments(), emission=unknown), batch, rules, neutral)

    def propose(self, path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Another path with as many states, in any order."""
        grown, path, batch = self.grown, path.copy(), self.grown.batch.fork()
        for new in range(self.states, self.states + self.splits):
            sizes = np.sqrt(np.bincount(path))
            rows = np.flatnonzero(path == (old := rng.choice(len(sizes), p=sizes / sizes.sum())))
            parts = self.guesser.parts(rows, 2, str(rng.choice(_SPLIT_KINDS)), rng)
            path[rows[parts == 1]] = new
        run = run_em(batch, Run(grown.seeded(path, rng, batch)), grown.rules, Stopping(_GROWN_STEPS))
        path = batch.path(run.parameters)[1]
        parameters, alive = run.parameters, np.ones(self.states + self.splits, bool)
        may_merge = ~np.eye(len(alive), dtype=bool)
        may_merge[old, new] = may_merge[new, old] = False  # else most proposals would only undo their own splits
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
            table = log_densities(emission.evidence(batch.encoded), offsets, batch.n_jobs)
            return np.asarray(members @ np.maximum(table, -1e100))

        def fitted(first: np.ndarray, weights: np.ndarray) -> Emission:
            start = emission.take_states(first)
            return start.updated(tally(start.evidence(batch.encoded, rules), offsets, path, weights), rules)

        crossed, sizes = totals(emission), members.sum(axis=1)
        own = np.diag(crossed)
        losses = np.maximum(own[:, None] - crossed, 1e-9)
        both = np.maximum(sizes[:, None] + sizes, 1)
        rough = both * np.log1p(2 / (1 / losses + 1 / losses.T) / both)  # exact for Gaussians that differ in mean alone
        first, second = np.nonzero(np.triu(may_merge, 1))
        shortlist = np.resize(np.argsort(rough[first, second], kind="stable"), count)
        first, second = first[shortlist], second[shortlist]
        pairs = np.eye(count)[:, first] + np.eye(count)[:, second]
        costs = own[first] + own[second] - (totals(fitted(first, pairs)) * pairs).sum(axis=0)
        moves = chain.count_path(path, offsets)["moves"]
        costs -= [_move_score(_joined(moves, *pair)) for pair in zip(first.tolist(), second.tolist(), strict=True)]
        kept, dropped = int(first[costs.argmin()]), int(second[costs.argmin()])
        weights = np.eye(count)
        weights[dropped, kept] = 1.0
        return kept, dropped, Parameters(chain, fitted(np.arange(count), weights))


def _joined(moves: np.ndarray, kept: int, dropped: int) -> np.ndarray:
    moves = moves.copy()
    moves[kept] += moves[dropped]
    moves[:, kept] += moves[:, dropped]
    moves[dropped] = moves[:, dropped] = 0.0
    return moves


def _move_score(moves: np.ndarray) -> float:
    """The log-likelihood of counted moves under their own frequencies."""
    return float(np.vdot(moves, np.log(np.maximum(moves, 1) / np.maximum(moves.sum(axis=1, keepdims=True), 1))))
