"""Starting points for EM: guesses at each row's state that agree with the labels and the chain's structure."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from statewise.chain import ChainArguments
from statewise.emissions import Emission, Gaussian, HasStateMatching
from statewise.engine import Labels
from statewise.engine.rowwise import log_densities
from statewise.errors import InputError
from statewise.learn.batch import Batch
from statewise.learn.baum_welch import Run, Stopping, run_em
from statewise.learn.features import Features, cluster
from statewise.learn.problem import FitConfig, Problem, build_problem
from statewise.learn.states import count_distinct, tells_states_apart
from statewise.priors import Prior
from statewise.validation import is_automatic, require_choice

KINDS = ("rows", "windows", "blocks", "slices", "flat", "plain", "labels", "given")
_UNPLACED = ("covariances", "weights")  # parameters that do not say where a state lies
_MOST_ALIGNED = 16  # states; trying every swap takes time that grows with the fourth power
_PLAIN_STEPS = 8  # EM steps for the Gaussian HMM of a "plain" start
_WINDOWS_OVERLAPPING, _WINDOWS_PER_PART = 3, 20  # windows that share more of their rows say the same
_IMPOSSIBLE = -100.0  # nats; stands for the log of zero, so that sums still compare


def kinds_for(problem: Problem) -> list[str]:
    """The kinds of start to try in turn."""
    init, emission = problem.config.init, problem.config.emission
    if not is_automatic(init):
        return _checked_kinds(init, problem)
    leads = _places_states(emission) and count_distinct(emission) == emission.n_states
    if leads and emission.is_complete:
        return ["given"]
    graph = problem.batch.bind(problem.neutral)[0]
    kinds = ["rows", "windows", "windows", "plain" if emission.history else "flat", "windows", "blocks"]
    if not graph.may_forget:
        kinds = ["slices", "windows", "blocks", "rows"]
    return ["given"] * leads + ["labels"] * (problem.batch.labels is not None) + kinds


def _places_states(emission: Emission) -> bool:
    """Whether given values say where each state lies."""
    own = emission.given().keys() - set(emission.shared)
    return bool({name.rpartition(".")[2] for name in own} - set(_UNPLACED))


def _checked_kinds(init: str | Sequence[str], problem: Problem) -> list[str]:
    kinds: list = list(init) if isinstance(init, list | tuple) and init else [init]
    for kind in kinds:
        require_choice("init, unless it is 'auto',", kind, KINDS)
    if "labels" in kinds and problem.batch.labels is None:
        raise InputError("init asks for a start from labels, but y labels no row")
    if "given" in kinds and not problem.config.emission.given():
        raise InputError("init asks for a start from given values, but the emission has none")
    return kinds


def sure_states(labels: Labels) -> np.ndarray:
    """Each row's named state where its label allows just one, else -1."""
    return np.asarray(np.where(labels.allowed.sum(axis=1) == 1, labels.allowed.argmax(axis=1), -1)[labels.codes])


class Initialiser:
    """Makes the guesses for one problem. Threads may share it."""

    def __init__(self, problem: Problem, features: Features | None = None) -> None:
        self.problem, self.labels = problem, problem.batch.labels
        self.features = features or Features(problem.batch.shown, problem.neutral.emission.takes_symbols)
        self.owners = problem.neutral.chain.owners
        self.states = int(self.owners.max()) + 1

    def guess(self, kind: str, batch: Batch, rng: np.random.Generator) -> np.ndarray:
        """A path of the emission's states, with -1 where there is no guess."""
        if kind == "given":
            return batch.emission_path(self.problem.neutral)
        if self.labels is not None and (kind == "labels" or sure_states(self.labels).min() >= 0):
            path = self._nearest_labels(self.labels)
        else:
            path = self.matched(self._unlabelled(kind, rng), rng)
        return self._divided(self.filled(path, rng), kind, rng)

    def _unlabelled(self, kind: str, rng: np.random.Generator) -> np.ndarray:
        features, states = self.features, self.states
        if kind == "slices":
            return (features.progress * states).astype(int)
        if kind == "blocks" and not self.problem.batch.bind(self.problem.neutral)[0].may_forget:
            return np.searchsorted(np.sort(rng.random(states - 1)), features.progress)
        if kind == "plain":
            return self._plain_path(rng)
        return self.parts(np.arange(features.rows), states, kind, rng)

    def parts(self, rows: np.ndarray, count: int, kind: str, rng: np.random.Generator) -> np.ndarray:
        """These rows in `count` parts: by their values, by the windows around them, or in blocks of time."""
        features = self.features
        width = features.draw_width(self.states, rng)
        if kind == "blocks":
            blocks = np.arange(len(rows)) // max(min(2 * width, len(rows) // count), 1)
            return np.asarray(rng.permutation(len(rows) and blocks[-1] + 1)[blocks] % count)
        if kind == "windows" and len(rows):
            stride = max(min(width // _WINDOWS_OVERLAPPING, len(rows) // (_WINDOWS_PER_PART * count)), 1)
            return cluster(features.windows(rows[::stride], width, rng), count, rng).repeat(stride)[: len(rows)]
        return cluster(features.points[rows], count, rng)

    def _plain_path(self, rng: np.random.Generator) -> np.ndarray:
        """The path of Gaussian states without lags."""
        features, stopping = self.features, Stopping(_PLAIN_STEPS)
        names = list(range(self.states))
        config = FitConfig(names, False, ChainArguments(), Gaussian("diag"), Prior(), frozenset(), stopping, n_jobs=1)
        plain = build_problem(config, features.data.with_values(features.points), None)
        start = plain.seeded(self.parts(np.arange(features.rows), self.states, "windows", rng), rng)
        return plain.batch.path(run_em(plain.batch, Run(start), plain.rules, stopping).parameters)[1]

    def _nearest_labels(self, labels: Labels) -> np.ndarray:
        sure, rows, (begins, ends) = sure_states(labels), np.arange(self.features.rows), self.features.bounds
        before = np.maximum.accumulate(np.where(sure >= 0, rows, -1))
        after = np.minimum.accumulate(np.where(sure >= 0, rows, len(rows))[::-1])[::-1]
        back = np.where(before >= begins, rows - before, np.inf)
        ahead = np.where(after < ends, after - rows, np.inf)
        path = np.append(sure, -1)[np.where(back <= ahead, before, after)]
        return np.where(np.isfinite(np.minimum(back, ahead)) & labels.allowed[labels.codes, path], path, -1)

    def matched(self, parts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Clusters renumbered as the states that they match best: by the labels, else by what the user gave."""
        if self.labels is None:
            return np.asarray(self.best_order(parts)[parts])
        from scipy.optimize import linear_sum_assignment

        allowed, codes = self.labels.allowed, self.labels.codes
        counts = np.bincount(parts * len(allowed) + codes, minlength=self.states * len(allowed))
        path = linear_sum_assignment(counts.reshape(self.states, -1) @ allowed, maximize=True)[1][parts]
        fallback = (allowed * rng.uniform(1, 2, allowed.shape)).argmax(axis=1)
        return np.where(allowed[codes, path], path, fallback[codes])

    def best_order(self, parts: np.ndarray) -> np.ndarray:
        """The state for each cluster that best suits the given emission, else the chain."""
        (chain, emission), batch, order = self.problem.neutral, self.problem.batch, np.arange(self.states)
        if len(self.owners) == self.states:
            suited = self._suited_to_emission(parts)
            if suited is None and isinstance(emission, HasStateMatching):
                suited = emission.match_states(batch.encoded, batch.data.offsets, parts, self.problem.seeding_rules)
            if suited is not None:
                return suited
        if len(self.owners) > self.states or (chain.is_symmetric and not self.problem.config.chain.given):
            return order
        sizes = np.maximum(np.bincount(parts, minlength=self.states), 1)
        order = np.argsort(np.argsort(np.bincount(parts, self.features.progress, self.states) / sizes, kind="stable"))
        counts = chain.count_path(parts, self.features.data.offsets)
        log_start, log_transitions = (np.log(each + 1e-4) for each in (chain.start, chain.transitions))
        if "transitions" not in self.problem.config.chain.given:  # else the largest cluster goes where it cannot leave
            np.fill_diagonal(log_transitions, 0.0)

        def score(order: np.ndarray) -> float:
            return float(
                counts["start"] @ log_start[order] + np.vdot(counts["moves"], log_transitions[np.ix_(order, order)])
            )

        # Swapping two states gains 0.01 nats a row on two bee dances under a cyclic chain. Reversing the states between
        # them (2-opt) untangles a chain that moves only between neighbours.
        for low, high in list(combinations(range(self.states), 2)) * 3 if self.states <= _MOST_ALIGNED else ():
            moved = [(order == low) | (order == high), (order >= low) & (order <= high)]
            order = max([order, *(np.where(each, low + high - order, order) for each in moved)], key=score)
        return order

    def _suited_to_emission(self, parts: np.ndarray) -> np.ndarray | None:
        """The state whose given values, or prior on symbols, explain each part best; None if all states are alike."""
        from scipy.optimize import linear_sum_assignment

        emission, batch, rules = self.problem.neutral.emission, self.problem.batch, self.problem.seeding_rules
        given, offsets = self.problem.config.emission, batch.data.offsets
        if not (_places_states(given) and count_distinct(given) > 1):
            if not (emission.takes_symbols and tells_states_apart(rules.prior)):
                return None
            emission = emission.seeded(batch.encoded, offsets, np.full(len(parts), -1), rules, np.random.default_rng(0))
        densities = np.nan_to_num(log_densities(emission.bind(batch.encoded), offsets, 1), neginf=_IMPOSSIBLE)
        lasting = np.linspace(0, densities.shape[1] - 1, self.states, dtype=int)  # of runs of states, those that stay
        fits = np.eye(self.states)[parts].T @ densities[:, lasting]
        return None if np.allclose(fits, fits[:, :1]) else np.asarray(linear_sum_assignment(fits, maximize=True)[1])

    def filled(self, path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The path, where each state without rows has taken part of the largest state that the labels let it take from."""
        for state in np.flatnonzero(np.bincount(path + 1, minlength=self.states + 1)[1:] == 0):
            rows = np.arange(len(path))
            if self.labels is not None:
                rows = rows[self.labels.allowed[self.labels.codes, state]]
            if len(rows):
                rows = rows[path[rows] == np.bincount(path[rows] + 1).argmax() - 1]
                parts = self.parts(rows, 2, "rows", rng)
                path[rows[parts == np.bincount(parts).argmin()]] = state
        return path

    def _divided(self, path: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
        """Each named state's rows shared among its sub-states."""
        if len(self.owners) == self.states:
            return path
        divided = np.full(len(path), -1)
        for state in range(self.states):
            rows, owned = np.flatnonzero(path == state), np.flatnonzero(self.owners == state)
            if len(rows) and kind == "slices":
                stays = np.cumsum((np.diff(rows, prepend=-2) > 1) | (self.features.bounds[0][rows] == rows)) - 1
                elapsed = np.arange(len(rows)) - np.searchsorted(stays, stays)
                divided[rows] = owned[elapsed * len(owned) // np.bincount(stays)[stays]]
            elif len(rows):
                divided[rows] = owned[self.parts(rows, len(owned), kind, rng)]
        return divided
