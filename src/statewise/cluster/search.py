"""A mixture of HMMs as one HMM whose states form separate blocks, and the search for a good optimum of it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import vq
from scipy.linalg import block_diag

from statewise.chain import ChainArguments, build_chain
from statewise.chain.build import shown_columns
from statewise.chain.membership import Membership
from statewise.data import Sequences
from statewise.engine import Labels
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Run, Stopping, run_em
from statewise.learn.problem import FitConfig, Problem, build_problem
from statewise.learn.search import solve
from statewise.learn.states import collapsed
from statewise.model import StateName

_SHORT, _LONG = Stopping(12, 1e-4), Stopping(100, 1e-5)  # for every start, and for the best ones
_FINALISTS = 3
_SAMPLE_ROWS, _SAMPLE_SEQUENCES, _PER_LABEL = 40_000, 100, 10  # the least that a sample holds
_MOST_WAITS = 4  # real data always has a slightly better optimum, so the tries end at so many times the patience
_K_MEANS_STEPS = 5  # a rough partition will do, since EM follows
_TO_THE_WORST = 3  # the power of a uniform number that picks a rank: half the picks are among the worst eighth
_NEAR = 1e-3  # nats a row
_CLEAR_GAIN = 1e-4  # nats a row; less is the same optimum


def joined(
    configs: Sequence[FitConfig], names: Sequence[StateName], data: Sequences, inputs: object
) -> tuple[FitConfig, np.ndarray]:
    """The settings of the one HMM that holds these clusters' models, and the cluster of each of its states."""
    first, sizes = configs[0], [len(config.states) for config in configs]
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    chains = [build_chain(config.chain, size, data) for config, size in zip(configs, sizes, strict=True)]
    start = np.concatenate([chain.start for chain in chains]) / len(chains)
    topology = block_diag(*[chain.can_move for chain in chains]) > 0
    arguments = replace(first.chain, start=start, transitions=None, topology=topology, start_inputs=inputs)
    if inputs is not None:
        arguments = replace(arguments, chain=Membership(clusters=clusters, names=[f"cluster {name}" for name in names]))
    emission = first.emission
    if emission.n_states is not None:
        emission = emission.take_states(np.tile(np.arange(emission.n_states), len(configs)))
    states = [f"{name}/{state}" for name, config in zip(names, configs, strict=True) for state in config.states]
    return replace(first, states=states, named=True, chain=arguments, emission=emission), clusters


def memberships(batch: Batch, parameters: Parameters, clusters: np.ndarray) -> np.ndarray:
    """(sequences, clusters). No path leaves its cluster, so the first row's state tells it."""
    shares = batch.smoothed(parameters)[batch.data.offsets[:-1]] @ np.eye(clusters[-1] + 1)[clusters]
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def allowed_clusters(labels: Labels, data: Sequences) -> np.ndarray:
    """(sequences, clusters): those that the labels of all a sequence's rows allow."""
    allowed = np.logical_and.reduceat(labels.allowed[labels.codes], data.offsets[:-1])
    if not allowed.any(axis=1).all():
        raise InputError(f"y puts sequence {allowed.any(axis=1).argmin()} in two clusters: a sequence takes one")
    return np.asarray(allowed)


def describe(batch: Batch, parameters: Parameters) -> np.ndarray:
    """For each sequence, the square roots of its shares of each pair of consecutive states under a model of them all."""
    data, path = batch.data, batch.emission_path(parameters)
    states, following = path.max() + 1, np.roll(path, -1)
    following[data.offsets[1:] - 1] = path[data.offsets[1:] - 1]
    pairs = np.unique(path * states + following, return_inverse=True)[1]
    width = pairs.max() + 1
    counts = np.bincount(np.repeat(np.arange(len(data)), data.lengths) * width + pairs, minlength=len(data) * width)
    return np.asarray(np.sqrt(counts.reshape(-1, width) / data.lengths[:, None]))


def sample_sequences(data: Sequences, labels: Labels | None, rng: np.random.Generator) -> np.ndarray:
    """The sequences that the search runs on: all of them, or a sample with some of every label."""
    count = max(_SAMPLE_SEQUENCES, _SAMPLE_ROWS * len(data) // data.n_rows)
    if count >= len(data):
        return np.arange(len(data))
    order = rng.permutation(len(data))
    allowed = np.ones((len(data), 1), bool) if labels is None else allowed_clusters(labels, data)
    known = (allowed & (allowed.sum(axis=1, keepdims=True) == 1))[order]
    return np.union1d(order[:count], order[(known & (known.cumsum(axis=0) <= _PER_LABEL)).any(axis=1)])


class Trial(NamedTuple):
    """An EM run, and its merit: fewer collapsed states first, since one can reach any likelihood, then the objective."""

    merit: tuple[int, float]
    run: Run


class Search:
    """Starts from partitions of the sequences, with each part's states found by the usual search on it alone."""

    def __init__(
        self,
        configs: Sequence[FitConfig],
        names: Sequence[StateName],
        data: Sequences,
        inputs: object,
        labels: Labels | None,
        rng: np.random.Generator,
    ) -> None:
        self.configs, self.names, self.rng = configs, names, rng
        self.shown = without_inputs(data, inputs)
        config, self.clusters = joined(configs, names, self.shown, inputs)
        self.allowed = np.ones((len(data), len(names)), bool) if labels is None else allowed_clusters(labels, data)
        by_state = None if labels is None else Labels(labels.codes, labels.allowed[:, self.clusters])
        self.problem: Problem = build_problem(config, data, by_state)
        self.firsts = np.searchsorted(self.clusters[self.problem.neutral.chain.owners], np.arange(len(names) + 1))
        self.trials: list[Trial] = []

    @property
    def best(self) -> Trial:
        """The best so far."""
        return max(self.trials, key=lambda trial: trial.merit)

    @property
    def bic(self) -> float:
        """That of the best run; infinite if a state has collapsed."""
        (sound, _), run = self.best
        batch = self.problem.batch
        penalty = run.parameters.count_free(self.problem.rules) * np.log(max(batch.count_informative_rows(0), 1))
        return np.inf if sound < 0 else float(penalty - 2 * batch.score(run.parameters))

    def explore(self, features: np.ndarray, starts: int) -> float:
        """Try so many more starts, and take the best few further. Returns the share of them that came near the best."""
        found = [self._started(self._partition(features)) for _ in range(starts)]
        found.sort(key=lambda trial: trial.merit, reverse=True)
        self.trials += [self._advanced(trial.run, _LONG) for trial in found[: min(_FINALISTS, (starts + 1) // 2)]]
        near = self.best.merit[1] - _NEAR * self.problem.batch.rows
        return float(np.mean([trial.merit[1] > near for trial in found]))

    def refine(self, features: np.ndarray, patience: int) -> None:
        """Move sequences between clusters and find the states afresh, until so many tries in a row bring nothing.

        EM seldom moves a kind of sequence to a cluster that has no states for it yet. So each try takes a badly
        explained sequence, and gives it and those like it to another cluster, beside or in place of that one's members.
        Only one of the two gets new states, since two quick searches are seldom both as good as what they replace.
        """
        batch, rng, idle, count = self.problem.batch, self.rng, 0, len(self.names)
        for _ in range(_MOST_WAITS * patience):
            best = self.best
            parts = memberships(batch, best.run.parameters, self.clusters).argmax(axis=1)
            fits = batch.inference.score(*batch.bind(best.run.parameters)) / batch.data.lengths
            seed = np.argsort(fits)[int(len(fits) * rng.random() ** _TO_THE_WORST)]
            target, distances = (
                (parts[seed] + rng.integers(1, count)) % count,
                np.square(features - features[seed]).sum(axis=1),
            )
            moved = parts.copy()
            if rng.random() < 0.5:
                moved[parts == target] = parts[seed]
            moved[distances <= np.quantile(distances, rng.random() / count / 2)] = target
            moved = np.where(self.allowed[np.arange(len(moved)), moved], moved, parts)
            path = batch.emission_path(best.run.parameters)
            path[np.repeat(moved != parts, batch.data.lengths)] = -1
            cluster = (parts[seed], target)[rng.integers(2)]
            self._fill(path, moved == cluster, cluster)
            self.trials = [best, self._advanced(Run(self.problem.seeded(path, rng)), _LONG)]
            idle = 0 if self.best.merit > (best.merit[0], best.merit[1] + _CLEAR_GAIN * batch.rows) else idle + 1
            if idle >= patience:
                break

    def _partition(self, features: np.ndarray) -> np.ndarray:
        """k-means, seeded as in k-means++, in which labelled sequences keep their clusters."""
        rng, allowed = self.rng, self.allowed
        is_known, centres = allowed.sum(axis=1) == 1, np.empty((len(self.names), features.shape[1]))
        distances = np.ones(len(features))
        for done, cluster in enumerate(np.argsort(~allowed[is_known].any(axis=0), kind="stable")):
            known, odds = is_known & allowed[:, cluster], distances + np.finfo(float).eps
            drawn = rng.choice(len(odds), p=odds / odds.sum())
            centres[cluster] = features[known].mean(axis=0) if known.any() else features[drawn]
            own = np.square(features - centres[cluster]).sum(axis=1)
            distances = np.minimum(distances, own) if done else own
        for _ in range(rng.integers(_K_MEANS_STEPS) + 1):
            parts = np.where(is_known, allowed.argmax(axis=1), vq(features, centres)[0])
            for cluster in np.unique(parts):
                centres[cluster] = features[parts == cluster].mean(axis=0)
        return parts

    def _started(self, parts: np.ndarray) -> Trial:
        path = np.full(self.shown.n_rows, -1)
        for cluster in range(len(self.names)):
            self._fill(path, parts == cluster, cluster)
        return self._advanced(Run(self.problem.seeded(path, self.rng)), _SHORT)

    def _fill(self, path: np.ndarray, members: np.ndarray, cluster: int) -> None:
        """Write in `path` the states that the cluster's model finds in these sequences.

        EM cannot reorder the states of a chain that only moves forward, so those are found in any order, then sorted.
        """
        config = replace(self.configs[cluster], stopping=Stopping(0))
        own = self.clusters == cluster
        is_forward = not np.tril(self.problem.neutral.chain.can_move[np.ix_(own, own)], -1).any()
        if is_sorted := is_forward and config.chain.kind is None and config.emission.n_states is None:
            config = replace(config, chain=ChainArguments(), stays=None)
        with suppress(InputError):  # too few rows to fit: they stay as they are
            if members.any():
                problem = build_problem(config, data := self.shown.take(np.flatnonzero(members)), None)
                found = problem.batch.emission_path(solve(problem, self.rng, quick=True).run.parameters)
                found = _in_order_of_time(found, data) if is_sorted else found
                path[np.repeat(members, self.shown.lengths)] = self.firsts[cluster] + found

    def _advanced(self, run: Run, stopping: Stopping) -> Trial:
        run_em(self.problem.batch, run, self.problem.rules, stopping)
        return Trial((-int(collapsed(run.parameters, self.problem.rules).sum()), run.history[-1]), run)


def without_inputs(data: Sequences, inputs: object) -> Sequences:
    """The data without the columns that the membership depends on."""
    return shown_columns(ChainArguments(start_inputs=inputs), 1, data)


def _in_order_of_time(path: np.ndarray, data: Sequences) -> np.ndarray:
    """The path with its states numbered so that few transitions lead back: next comes the one that is entered least."""
    states, within = path.max() + 1, np.delete(np.arange(len(path) - 1), data.offsets[1:-1] - 1)
    moves = np.bincount(path[within] * states + path[within + 1], minlength=states**2).reshape(states, states)
    moves, left, ranks = moves - np.diag(np.diag(moves)), list(range(states)), np.empty(states, int)
    for rank in range(states):
        among = moves[np.ix_(left, left)]
        ranks[left.pop(np.argmin((among.sum(axis=0) + 1) / (among.sum(axis=1) + 1)))] = rank
    return ranks[path]
