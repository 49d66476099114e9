"""The answers at one time scale: add states until there are too many, then merge them one pair at a time."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from statewise.segment.kernels import sticky_viterbi, sum_by_state
from statewise.segment.noise import NoiseFit, Octaves

_SHORTEST_STAY = 3  # rows; anything shorter is a spike
_PASSAGE = 2  # windows
_EAGERNESS = 0.8  # of the cost of a switch, while states are being added
_SEEDS = 5  # tried for each new state
_RIDGE = 0.3  # of a window's noise, on the covariance within states
_CONTRADICTION = 1e9  # the cost of going against a label


@dataclass(frozen=True)
class Answer:
    """One way to divide the hops into states."""

    path: np.ndarray
    states: int
    switches: int
    misfit: float  # the log of the mean squared distance from the state's mean
    noise: NoiseFit


def switch_cost(directions: int) -> float:
    """In nats: what a stretch of noise gains by chance, in so many directions, must not pay for a switch."""
    return (4 + directions) / 2


def state_means(y: np.ndarray, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of the states that `path` visits, and the path with those numbered from 0."""
    counts = np.bincount(path)
    sums, used = np.zeros((len(counts), y.shape[1])), counts > 0
    sum_by_state(y, path, sums)
    return sums[used] / counts[used, None], path if used.all() else (np.cumsum(used) - 1)[path]


def discriminants(y: np.ndarray, path: np.ndarray, means: np.ndarray) -> np.ndarray:
    """(directions, states): the weights of a Gaussian's log-density with the covariance that is left within states."""
    residuals = y - means[path]
    return np.linalg.solve(residuals.T @ residuals / len(y) + _RIDGE * np.eye(y.shape[1]), means.T)


def stay_edges(path: np.ndarray) -> np.ndarray:
    """Where each stay begins, and then the end."""
    return np.concatenate([[0], np.flatnonzero(path[1:] != path[:-1]) + 1, [len(path)]])


def without_short_stays(path: np.ndarray, window: int, fixed: np.ndarray | None = None) -> np.ndarray:
    """Share each stay that is too short to be a regime between its neighbours, unless it holds a `fixed` step.

    A stay needs a window. On the way from one state to another it needs several, since windows that straddle a boundary
    look like neither side.
    """
    edges = stay_edges(path)
    states, shortest = path[edges[:-1]], np.full(len(edges) - 1, max(window, _SHORTEST_STAY), float)
    shortest[1:-1][states[:-2] != states[2:]] = max(_PASSAGE * window, _SHORTEST_STAY)
    kept = np.diff(edges) >= shortest
    if fixed is not None:
        kept |= np.logical_or.reduceat(fixed, edges[:-1])
    if kept.all() or not kept.any():
        return path
    starts, ends = edges[:-1][kept], edges[1:][kept]
    return np.repeat(path[starts], np.diff(np.r_[0, (ends[:-1] + starts[1:]) // 2, len(path)]))


class Search:
    """Viterbi training on slow features `y` (hops, directions), with `hops` in a window.

    `labels` has each hop's known state or -1. The known states are numbered from 0, and keep their numbers throughout.
    """

    def __init__(self, y: np.ndarray, hops: int, labels: np.ndarray | None) -> None:
        self.y, self.hops, self.labels = y, hops, labels
        self.known = 0 if labels is None else int(labels.max()) + 1

    def answers(self, most: int, rng: np.random.Generator) -> list[Answer]:
        """From the fewest states to at most `most`."""
        y, octaves, found = self.y, Octaves(self.y, self.hops, most), []
        if self.labels is not None:
            self.labels = _extended(self.labels, Search(y, self.hops, None)._oversegmented(most, rng))
        path = self._oversegmented(most, rng)
        while True:
            means, path = state_means(y, self._retrained(path))
            noise = NoiseFit.of(octaves, octaves.moments(path, len(means)), means)
            misfit = float(np.log(np.mean((y - means[path]) ** 2) + 1e-3))
            found.append(Answer(path, len(means), int(np.count_nonzero(path[1:] != path[:-1])), misfit, noise))
            if len(means) == 1:
                return found[::-1]
            contrasts = noise.contrasts.copy()
            if len(means) > self.known:
                contrasts[: self.known, : self.known] = np.inf
            kept, merged = sorted(np.unravel_index(contrasts.argmin(), contrasts.shape))
            path = np.where(path == merged, kept, path)

    def _retrained(self, path: np.ndarray) -> np.ndarray:
        """One step of Viterbi training of a sticky Gaussian HMM with a tied covariance."""
        means, path = state_means(self.y, path)
        if len(means) == 1 or len(means) < self.known:
            return path
        weights = discriminants(self.y, path, means) / self.hops
        costs = np.einsum("kd,dk->k", means, weights) / 2 - self.y @ weights
        path = self._decoded(costs, switch_cost(min(self.y.shape[1], len(means) - 1)))[1]
        return without_short_stays(path, self.hops, None if self.labels is None else self.labels >= 0)

    def _decoded(self, costs: np.ndarray, switch: float) -> tuple[float, np.ndarray]:
        if self.labels is not None:
            costs += _CONTRADICTION * (
                (self.labels[:, None] >= 0) & (self.labels[:, None] != np.arange(costs.shape[1]))
            )
        return viterbi(costs, switch)

    def _oversegmented(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """Add the state that gains most, of a few seeded where the fit is poor, while any gains. Noise counts as white."""
        y, switch = self.y, _EAGERNESS * self.hops * switch_cost(self.y.shape[1])
        smooth = uniform_filter1d(y, 3 * self.hops, axis=0)
        if self.labels is None:
            means = y.mean(axis=0, keepdims=True)
        else:
            means = state_means(y[self.labels >= 0], self.labels[self.labels >= 0])[0]
        for _ in range(most):
            for _ in range(2):
                means, path = state_means(y, self._decoded(_half_distances(y, means), switch)[1])
            if len(means) >= most:
                break
            fitted = means[path]
            misfits = np.cumsum(np.einsum("hd,hd->h", *[smooth - fitted] * 2))
            seeds = [
                np.diff(misfits, prepend=0).argmax(),
                *np.searchsorted(misfits, misfits[-1] * rng.random(_SEEDS - 1)),
            ]
            staying = np.einsum("hd,hd->h", fitted, fitted / 2 - y)
            gain, mean = max((self._tried(smooth[seed], staying, switch) for seed in seeds), key=lambda pair: pair[0])
            if gain <= 0:
                break
            means = np.vstack([means, mean])
        return path

    def _tried(self, mean: np.ndarray, staying: np.ndarray, switch: float) -> tuple[float, np.ndarray]:
        """What a new state would gain against the present costs of `staying`, and its mean after two steps."""
        for _ in range(2):
            costs = np.zeros((len(staying), 2))
            costs[:, 1] = mean @ mean / 2 - self.y @ mean - staying
            cost, taken = viterbi(costs, switch / 2)
            if not (count := np.count_nonzero(taken)):
                break
            mean = taken @ self.y / count
        return -cost, mean


def _extended(labels: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Each label extended to its stay of `path`, and then to its state, unless the labels there differ."""
    for groups in np.cumsum(np.diff(path, prepend=-1) != 0), path:
        seen = np.zeros((groups.max() + 1, labels.max() + 2), bool)
        seen[groups, labels] = True  # no label, -1, marks the last column
        labels = np.maximum(labels, np.where(seen[:, :-1].sum(axis=1) == 1, seen.argmax(axis=1), -1)[groups])
    return labels


def _half_distances(y: np.ndarray, means: np.ndarray) -> np.ndarray:
    """(hops, states), less a term that all states share."""
    return np.asarray(np.einsum("kd,kd->k", means, means) / 2 - y @ means.T)


def viterbi(costs: np.ndarray, switch: float) -> tuple[float, np.ndarray]:
    """The cheapest path's cost, and that path. It overwrites `costs`."""
    leaders, path = np.empty((2, len(costs)), np.int64)
    return sticky_viterbi(costs, switch, leaders, path), path
